package window

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/resample"
)

const (
	// segmentElements is about how much of one outer slice a unit of work reads or writes.
	segmentElements = 1 << 13
	// When slices are transposed, these many go side by side, and a segment is that much shorter.
	mostTransposed = 32
	// cyclesPerElement only decides how many threads are worth starting.
	cyclesPerElement = 0.5
)

func (b backEnd) PrepareResampling(p resample.Problem) (driver.ResamplingPlan, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	prepared := &plan{problem: p, needs: driver.ResamplingNeeds(p, nil)}
	if p.Type == conv.Float32 {
		prepared.run = newResampling(b.isa.Float32, p).run
	} else {
		prepared.run = newResampling(b.isa.Float64, p).run
	}
	return prepared, nil
}

// Table is empty, since the CPU's plans keep their own.
func (p *plan) Table() []byte { return nil }

// resampling sums whole vectors of inner elements. If those are too few, as they are along a tensor's
// last axis, it transposes a group of outer slices, so that the vectors run across the group.
type resampling[T conv.Float] struct {
	resample.Problem
	kernels        *simd.Kernels[T]
	groups, strips cut // of the outer slices, and of the inner elements
	segments       []segment[T]
	job            work.Job

	// The offsets of a group's slices in x and in y, and of the rows of its transpose.
	xRows, yRows, tileRows []int
}

// segment is some of the table's rows, in the form that the kernel takes.
type segment[T conv.Float] struct {
	rows, inputs span
	counts       []int
	terms        []simd.Term[T] // from the first of the inputs
	transposed   bool
}

func newResampling[T conv.Float](k *simd.Kernels[T], p resample.Problem) *resampling[T] {
	in, out := p.Table.In(), p.Table.Out()
	r := &resampling[T]{Problem: p, kernels: k, strips: newCut(p.Inner, segmentElements/8)}
	r.groups = newCut(p.Outer, segmentElements/(max(in, out)*p.Inner))
	width := r.strips.size
	transposes := p.Inner < k.Lanes && p.Outer >= k.Lanes
	if transposes {
		r.groups = newCut(p.Outer, min(mostTransposed, p.Outer/k.Lanes*k.Lanes))
		width *= r.groups.size
	}
	rows := newCut(out, segmentElements/width/conv.CeilDiv(in, out))
	var mostRead, mostWritten int // of a slice, in a transposed segment
	for i := range rows.pieces() {
		s := segment[T]{rows: rows.piece(i), inputs: inputsOf(p.Table, rows.piece(i))}
		// All the inputs from the first to the last are transposed, so they must lie close together.
		s.transposed = transposes && s.inputs.len()*width <= 8*segmentElements
		if s.transposed {
			mostRead, mostWritten = max(mostRead, s.inputs.len()*p.Inner), max(mostWritten, s.rows.len()*p.Inner)
			s.listTerms(p.Table, width)
		} else {
			s.listTerms(p.Table, p.Inner)
		}
		r.segments = append(r.segments, s)
	}
	r.xRows, r.yRows = multiples(r.groups.size, in*p.Inner), multiples(r.groups.size, out*p.Inner)
	r.tileRows = multiples(max(mostRead, mostWritten), r.groups.size)
	r.job = work.Job{
		Units:  r.groups.pieces() * r.strips.pieces() * len(r.segments),
		Cycles: cyclesPerElement * float64(p.InLen()+p.OutLen()),
		Tiles:  []int{mostRead * r.groups.size, mostWritten * r.groups.size},
	}
	return r
}

// inputsOf returns the range that some rows read, which is never empty.
func inputsOf(table *resample.Table, rows span) span {
	inputs := span{table.In() - 1, 0}
	for i := rows.lo; i < rows.hi; i++ {
		for _, tap := range table.Row(i) {
			inputs = span{min(inputs.lo, tap.Index), max(inputs.hi, tap.Index+1)}
		}
	}
	return span{inputs.lo, max(inputs.hi, inputs.lo+1)}
}

// listTerms fills in a segment for inputs that are a stride apart.
func (s *segment[T]) listTerms(table *resample.Table, stride int) {
	for i := s.rows.lo; i < s.rows.hi; i++ {
		row := table.Row(i)
		count := len(row)
		if count == 1 && row[0].Weight == 1 {
			count = simd.CopyOne
		}
		s.counts = append(s.counts, count)
		for _, tap := range row {
			s.terms = append(s.terms, simd.Term[T]{Offset: (tap.Index - s.inputs.lo) * stride, Weight: T(tap.Weight)})
		}
	}
	s.terms = slices.Clip(append(s.terms, simd.Term[T]{})) // so that there is a first to point at
}

func multiples(count, of int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i * of
	}
	return numbers
}

func (r *resampling[T]) run(a call) error {
	x, y := driver.Elements[T](a.Inputs[0]), driver.Elements[T](a.Outputs[0])
	return work.Run[T](a.limit, r.job, resampler[T]{r, x, y})
}

type resampler[T conv.Float] struct {
	*resampling[T]
	x, y []T
}

func (r resampler[T]) Work(tiles work.Tiles[T], thread *work.Thread) {
	xSlice, ySlice := r.Table.In()*r.Inner, r.Table.Out()*r.Inner
	for unit := range thread.Units {
		s, rest := &r.segments[unit%len(r.segments)], unit/len(r.segments)
		strip, group := r.strips.piece(rest%r.strips.pieces()), r.groups.piece(rest/r.strips.pieces())
		x, y := r.x[group.lo*xSlice+s.inputs.lo*r.Inner+strip.lo:], r.y[group.lo*ySlice+s.rows.lo*r.Inner+strip.lo:]
		sums := simd.WeightedSums[T]{Counts: s.counts, Terms: s.terms, Width: strip.len(), DstStride: r.Inner}
		if !s.transposed {
			for i := range group.len() {
				sums.Dst, sums.Src = y[i*ySlice:], x[i*xSlice:]
				r.kernels.Sum(sums)
			}
			continue
		}
		// A last group that is not full computes on whatever the rest of the tile holds, and drops that.
		sums.Src, sums.Dst = tiles[0], tiles[1]
		sums.Width, sums.DstStride = r.Inner*r.groups.size, r.Inner*r.groups.size
		r.kernels.Transpose(sums.Src, r.tileRows[:s.inputs.len()*r.Inner], x, r.xRows[:group.len()])
		r.kernels.Sum(sums)
		r.kernels.Transpose(y, r.yRows[:group.len()], sums.Dst, r.tileRows[:s.rows.len()*r.Inner])
	}
}
