package expression

import (
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/expr"
)

// layout cuts a kernel's points into blocks, each of which is rows of columns.
//
// The rows are a piece of one axis. The columns are a piece of the axis first, with the whole of the
// axes after it up to last: so they can span many short planes. A reduction goes along the columns,
// or across the rows, and leaves the other reduced axes to a later pass.
type layout struct {
	first, last int
	rowAxis     int // or noRows
	along       bool
	block       []int   // its size on each axis
	cycles      float64 // estimated for the whole kernel
}

const noRows = -1

// access is how a pass reaches a tensor.
type access int

const (
	inPlace   access = iota // its columns are contiguous
	broadcast               // it has one element for each row
	staged                  // each block is copied to or from packed scratch memory
	folded                  // it gets one result for each row
	totalled                // it gets one result for each column
)

// Limits of a block.
const (
	// The longest sums keep the rounding of one running total far below the tolerance.
	mostColumns, mostRowsSummed = 8192, 256
	mostCycles                  = 60_000 // about 20 µs
	// A kernel has this many blocks for threads to share, unless they would be shorter than a task.
	leastBlocks = 32
	// These keep scratch memory in the first-level cache, and in the second.
	mostRowScratch, mostBlockScratch = 4096, 16384
)

// Rough costs in cycles, from the timings of this package's benchmarks on a Zen 3.
const (
	stepCycles   = 5   // of the interpreter, on a strip
	rowCycles    = 12  // to start a row
	foldCycles   = 12  // to end a row's reduction
	tailCycles   = 15  // more for a row that ends in part of a strip
	streamCycles = 60  // to start reading or writing at a new place in memory
	blockCycles  = 200 // to start a block
	stageCycles  = 100 // to start a copy to or from scratch memory
	passCycles   = 400 // to start a pass
	// For each element:
	memoryCycles    = 0.15
	transposeCycles = 0.5
	scalarCycles    = 1.5
)

func (l *layout) rows() int {
	if l.rowAxis == noRows {
		return 1
	}
	return l.block[l.rowAxis]
}

func (l *layout) columns() int { return product(l.block[l.first : l.last+1]) }

func (l *layout) rowStride(t tensor) int {
	if l.rowAxis == noRows {
		return 0
	}
	return t.Strides[l.rowAxis]
}

func (l *layout) inputAccess(t tensor, shape []int) access {
	contiguous, constant, next := true, true, 1
	for axis := l.last; axis >= l.first; axis-- {
		contiguous = contiguous && t.Strides[axis] == next
		constant = constant && t.Strides[axis] == 0
		next *= shape[axis]
	}
	switch {
	case t.random || !contiguous && !constant:
		return staged
	case constant:
		return broadcast
	}
	return inPlace
}

func (l *layout) outputAccess(out output, shape []int) access {
	switch {
	case out.reduction != expr.None && l.along:
		return folded
	case out.reduction != expr.None:
		return totalled
	case l.inputAccess(out.tensor, shape) == staged:
		return staged
	}
	return inPlace
}

// summedAxis returns the axis on which a block's points are combined, if the kernel has reductions.
func (l *layout) summedAxis() int {
	if l.along {
		return l.first
	}
	return l.rowAxis
}

// partialShape returns the shape of what the blocks leave of a reduction.
func (l *layout) partialShape(k *kernel) []int {
	shape := slices.Clone(k.shape)
	axis := l.summedAxis()
	if k.reduced() != 0 {
		shape[axis] = conv.CeilDiv(shape[axis], l.block[axis])
	}
	return shape
}

// layoutSearch keeps the cheapest layout so far.
type layoutSearch struct {
	*kernel
	strip       int
	stripCycles float64
	best        layout

	// These describe the axes being tried.
	direct, staged []tensor
	reductions     int
}

// chooseLayout takes the length of a strip, and the cycles of the kernel's code on one.
func chooseLayout(k *kernel, strip, stripCycles int) layout {
	s := layoutSearch{kernel: k, strip: strip, stripCycles: float64(stripCycles), best: layout{cycles: math.Inf(1)}}
	rank, reduced := len(k.shape), k.reduced()
	l := layout{block: make([]int, rank)}
	for l.last = rank - 1; l.last >= max(rank-2, 0); l.last-- {
		for l.first = l.last; l.first >= 0 && product(k.shape[l.first+1:l.last+1]) <= mostColumns; l.first-- {
			for l.rowAxis = rank - 1; l.rowAxis >= noRows; l.rowAxis-- {
				if l.first <= l.rowAxis && l.rowAxis <= l.last {
					continue
				}
				l.along = false
				if reduced == 0 || l.rowAxis != noRows && reduced.has(l.rowAxis) {
					s.try(l)
				}
				l.along = true
				if l.first == l.last && reduced.has(l.first) {
					s.try(l)
				}
			}
		}
	}
	return s.best
}

// try looks for the best size of block on given axes.
func (s *layoutSearch) try(l layout) {
	s.direct, s.staged, s.reductions = s.direct[:0], s.staged[:0], 0
	sort := func(t tensor, a access) {
		switch a {
		case inPlace:
			s.direct = append(s.direct, t)
		case staged:
			s.staged = append(s.staged, t)
		case folded, totalled:
			s.reductions++
		}
	}
	for _, in := range s.inputs {
		sort(in, l.inputAccess(in, s.shape))
	}
	for _, out := range s.outputs {
		sort(out.tensor, l.outputAccess(out, s.shape))
	}

	scratchRows, scratchBlocks := 0, 0
	if !l.along {
		scratchRows = s.reductions
	}
	for _, t := range s.staged {
		if l.rowStride(t) == 0 {
			scratchRows++
		} else {
			scratchBlocks++
		}
	}
	pointCycles := s.stripCycles/float64(s.strip) + memoryCycles*float64(len(s.direct))
	points := min(int(mostCycles/pointCycles), max(product(s.shape)/leastBlocks, int(2*taskCycles/pointCycles)))
	if scratchBlocks > 0 {
		points = min(points, mostBlockScratch/scratchBlocks)
	}
	widest := min(mostColumns, points)
	if scratchRows > 0 {
		widest = min(widest, mostRowScratch/scratchRows)
	}
	widest = max(widest, s.strip)
	if product(s.shape[l.first+1:l.last+1]) > widest {
		return
	}
	for columns := widest; columns >= s.strip; columns = l.columns() / 2 {
		s.cut(&l, columns, points)
		if l.cycles = s.estimate(&l); l.cycles < s.best.cycles {
			s.best = l
			s.best.block = slices.Clone(l.block)
		}
		if l.block[l.first] == 1 {
			break
		}
	}
}

// cut sets the size of a block, given about how many columns and points it may have.
func (s *layoutSearch) cut(l *layout, columns, points int) {
	for axis, size := range s.shape {
		l.block[axis] = 1
		if l.first < axis && axis <= l.last {
			l.block[axis] = size
		}
	}
	inner := l.columns()
	unit := s.strip / min(inner&-inner, s.strip) // so many fill whole strips
	l.block[l.first] = evenPiece(s.shape[l.first], max(columns/inner, 1), unit)
	if l.rowAxis != noRows {
		rows := max(points/l.columns(), 2)
		if s.reductions > 0 && !l.along {
			rows = min(rows, mostRowsSummed)
		}
		l.block[l.rowAxis] = evenPiece(s.shape[l.rowAxis], rows, 1)
	}
}

// evenPiece returns a size that cuts a total into pieces about alike: at most the limit, and if it can be, whole units.
func evenPiece(total, limit, unit int) int {
	if limit >= total {
		return total
	}
	if unit > limit {
		unit = 1
	}
	return roundUp(conv.CeilDiv(total, conv.CeilDiv(total, limit/unit*unit)), unit)
}

func (s *layoutSearch) estimate(l *layout) float64 {
	columns := l.columns()
	row := rowCycles + float64(conv.CeilDiv(columns, s.strip))*s.stripCycles
	if columns%s.strip != 0 {
		row += tailCycles * float64(len(s.direct))
	}
	block := float64(blockCycles)
	for _, t := range s.direct {
		row += memoryCycles * float64(columns)
		if stride := l.rowStride(t); stride > columns {
			row += streamCycles
		}
	}
	for _, t := range s.staged {
		block += stageCycles + s.stagingCycles(l, t)
	}
	reductions := float64(s.reductions)
	if l.along {
		row += foldCycles * reductions
	} else {
		block += (stageCycles + 2*memoryCycles*float64(columns)) * reductions
	}

	blocks, partials, unfinished := 1.0, reductions, false
	for axis, size := range s.shape {
		pieces := conv.CeilDiv(size, l.block[axis])
		blocks *= float64(pieces)
		if axis == l.summedAxis() {
			size = pieces
		}
		partials *= float64(size)
		unfinished = unfinished || size > 1 && s.reduced().has(axis)
	}
	// The last block on an axis may be smaller.
	cycles := blocks*block + row*float64(product(s.shape))/float64(columns)
	if unfinished {
		cycles += passCycles + partials*2*transposeCycles
	}
	return cycles
}

// stagingCycles follows the choices of worker.move.
func (s *layoutSearch) stagingCycles(l *layout, t tensor) float64 {
	elements, run := float64(l.columns()), float64(l.block[l.last])
	if l.rowStride(t) != 0 {
		elements *= float64(l.rows())
	}
	stride := t.Strides[l.last]
	switch {
	case t.random:
		return elements * (scalarCycles + stageCycles/run)
	case stride == 0:
		// A call repeats the elements along one more axis.
		call := run * float64(l.block[max(l.last-1, 0)])
		if run == 2 {
			run = 16
		}
		return elements * (memoryCycles + 2/run + 2*rowCycles/call)
	case stride <= 2:
		return elements * (2*memoryCycles + rowCycles/run)
	}
	// The elements of a cache line are used only as far as the block goes on the tensor's contiguous axis.
	if axis := slices.Index(t.Strides, 1); axis >= 0 && l.block[axis] >= leastTransposed {
		used := float64(l.block[axis])
		if l.block[axis] == s.shape[axis] {
			return elements * (transposeCycles + 1/used + 2/run)
		}
		return elements * (transposeCycles + rowCycles/used + 2/run)
	}
	return elements * (scalarCycles + memoryCycles*float64(min(stride, lineElements)) + rowCycles/run)
}
