package solver

import (
	"fmt"
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

const (
	directThreads = 128
	// A layer with more channels and more filters in a group is better off as a matrix product.
	maxThinness = 16
	// These bound what a kernel unrolls, and so its time to compile.
	maxTapsDown, maxTapsAcross, maxUnrolled = 16, 128, 1024
	stagedFilterBytes                       = 8 << 10
)

// directShape mirrors DirectShape in strip.hip.
type directShape struct {
	window                    window
	strips                    divisor
	stripCount                int32
	rowChunks, phases, blocks divisor
	columnChunks, channels    divisor
	jobs, stripsPerBlock      int32
}

// strip is a thread's work in the direct kernels, in the words of strip.hip.
type strip struct {
	points, rows int
	columns      int  // of the filter, at once
	inRuns       bool // whether it moves its sums into totals now and then, to keep their rounding small

	gap, advance         int
	tapsDown, tapsAcross int
}

// direct sums thin layers in registers.
func direct(m machine, p conv.Problem) []setting {
	if !hasSmallSteps(p) || min(p.C, p.K)/p.Groups > maxThinness {
		return nil
	}
	w := windowOf(p)
	if w.axes[1].taps.value > maxTapsDown || w.axes[2].taps.value > maxTapsAcross {
		return nil
	}
	if unsplitTerms(p, w) > defaultLongestSum {
		return nil
	}
	write := (*schedule).direct
	if p.Pass == conv.BackwardWeights {
		write = (*schedule).directGradient
	}
	var settings []setting
	for _, t := range m.strips(p, w) {
		settings = append(settings, setting{
			params: fmt.Sprintf("strip=%d,rows=%d", t.points, t.rows), family: t.points * t.rows,
			write: func(s *schedule, p conv.Problem, o operands) {
				s.indexWindows(p, t.points)
				s.index(max(p.Len(conv.X)/p.C, p.Len(conv.Y)/p.K), t.gap) // a column has at least gap strips
				if !s.tooLarge {
					write(s, p, t, o)
				}
			},
		})
	}
	return settings
}

// unsplitTerms returns the length of a float32 sum that one thread has to itself.
func unsplitTerms(p conv.Problem, w window) int {
	if p.Pass == conv.BackwardWeights || p.Type != conv.Float32 {
		return 0
	}
	return int(w.channels) * w.taps()
}

// strips lists the strips that fit a thread's registers.
func (m machine) strips(p conv.Problem, w window) []strip {
	// A thread's other registers go to addresses, and to loads that the compiler issues early.
	budget := [...]int{kernel.AMD: 136, kernel.NVIDIA: 176}[m.Vendor]
	if m.Vendor == kernel.AMD && p.Type == conv.Float64 && w.phases() > 1 {
		budget = 120 // its compiler takes nearly twice the estimate for these
	}
	lengths, rowCounts := []int{8, 7, 4, 2}, []int{16, 8, 4}
	if isTrivial(p, 1) {
		lengths = []int{1}
	}
	if w.rows < 8 {
		rowCounts = []int{int(w.rows)}
	}
	down := w.axes[1]
	common := conv.GCD(int(down.stride), int(down.spacing))
	var list []strip
	for _, rows := range rowCounts {
		for _, points := range lengths {
			t := strip{
				points: points, rows: rows, gap: int(down.spacing) / common, advance: int(down.stride) / common,
				tapsDown: int(down.taps.value), tapsAcross: int(w.axes[2].taps.value),
				inRuns: unsplitTerms(p, w) > longestExactRun,
			}
			for parts := 1; parts <= t.tapsAcross && rows <= int(w.rows) && t.sourceRows() <= 64; parts++ {
				t.columns = conv.CeilDiv(t.tapsAcross, parts)
				if t.registers(p) <= budget && (t.columns*t.columnProducts() <= maxUnrolled || t.columns == 1) {
					list = append(list, t)
					break
				}
			}
		}
	}
	return list
}

func (t strip) sourceRows() int     { return (t.points-1)*t.advance + t.tapsDown }
func (t strip) columnLoads() int    { return min(t.sourceRows(), t.points*t.tapsDown) }
func (t strip) columnProducts() int { return t.points * t.tapsDown * t.rows }

func (t strip) registers(p conv.Problem) int {
	values := t.points*t.rows + t.columnLoads()
	if t.inRuns {
		values += t.points * t.rows
	}
	if p.Pass == conv.BackwardWeights {
		values += t.rows * t.tapsDown * t.columns
	}
	return values*p.Type.Size()/4 + 2*t.columnLoads()
}

// shape returns a shape with the fields that all three passes need.
func (t strip) shape(w window) directShape {
	strips := t.gap * conv.CeilDiv(int(w.axes[1].points.value), t.gap*t.points)
	return directShape{
		window: w, strips: divisorOf(strips), stripCount: int32(w.points() / int(w.axes[1].points.value) * strips),
		rowChunks: divisorOf(conv.CeilDiv(int(w.rows), t.rows)), phases: divisorOf(w.phases()),
	}
}

func (t strip) spec(name, file string, p conv.Problem, w window) kernel.Spec {
	return kernel.Spec{
		Name: name, Sources: sources("window", "strip", file), ArgsType: "DirectShape", Threads: directThreads,
		Defines: append(w.defines(p), define("STRIP", t.points), define("ROWS", t.rows), define("COLUMNS", t.columns),
			define("GAP", t.gap), define("ADVANCE", t.advance), define("SPACING_ACROSS", w.axes[2].spacing),
			define("TAPS_DOWN", t.tapsDown), define("TAPS_ACROSS", t.tapsAcross)),
	}
}

// blockCycles returns how long a block keeps its compute unit busy, from what each thread does.
func (s *schedule) blockCycles(products, loads int, others float64) float64 {
	size := float64(s.element.Size()) / 4
	instructions := s.productCost(s.element)*float64(products) + weights.instructionsPerLoad*float64(loads) + others
	issue := instructions / float64(s.hardware.Lanes)
	return directThreads * math.Hypot(issue, size*float64(loads)*weights.cacheBytesPerLoad/weights.cacheBytesPerCycle)
}

func (s *schedule) direct(p conv.Problem, t strip, o operands) {
	w := windowOf(p)
	shape := t.shape(w)
	shape.blocks = divisorOf(conv.CeilDiv(int(shape.stripCount), directThreads))
	blocks := p.Groups * int(shape.blocks.value) * w.phases() * int(shape.rowChunks.value)

	sliceBytes := t.tapsDown * t.tapsAcross * t.rows * p.Type.Size()
	slices := int(w.channels * w.axes[0].taps.value)
	slicesAtOnce := min(max(stagedFilterBytes/sliceBytes, 1), slices)
	spec := t.spec("direct", "direct", p, w)
	spec.Template, spec.SharedBytes = []string{fmt.Sprint(slicesAtOnce), fmt.Sprint(t.inRuns)}, slicesAtOnce*sliceBytes
	s.tooLarge = s.tooLarge || spec.SharedBytes > s.SharedBytes

	columns := int(math.Ceil(w.density() * float64(slices*t.tapsAcross)))
	residents := s.residents(directThreads, t.registers(p)+addressRegisters, spec.SharedBytes)
	seconds := func() float64 {
		others := weights.threadInstructions + float64(columns*t.tapsDown*conv.CeilDiv(t.rows, 4))
		busy := s.blockCycles(columns*t.columnProducts(), columns*t.columnLoads()+t.points*t.rows, others)
		waits := weights.columnLatencies * float64(1+conv.CeilDiv(columns, t.columns))
		return math.Hypot(s.running(blocks, residents, busy, waits), s.moving(tensorBytes(p)))
	}
	s.add(launch{
		Spec: spec, operands: o, shape: kernel.Args(&shape), blocks: blocks, specialise: true, seconds: seconds,
	})
}

func (s *schedule) directGradient(p conv.Problem, t strip, o operands) {
	const stagedSums = 16 // as in addLanes
	w := windowOf(p)
	shape := t.shape(w)
	shape.columnChunks, shape.channels = divisorOf(conv.CeilDiv(t.tapsAcross, t.columns)), divisorOf(int(w.channels))
	shape.jobs = w.groups * shape.rowChunks.value * w.channels * w.axes[0].taps.value * shape.columnChunks.value
	shape.blocks = divisorOf(conv.CeilDiv(int(shape.jobs), directThreads/s.WaveSize))
	spec := t.spec("directGradient", "direct_gradient", p, w)
	spec.SharedBytes = stagedSums * (directThreads + 1) * p.Type.Size()

	// Split until the machine is full twice over, but leave a lane a few strips.
	residents := s.residents(directThreads, t.registers(p)+addressRegisters, spec.SharedBytes)
	wanted := max(2*residents*s.ComputeUnits/int(shape.blocks.value), 1)
	turns := min(max(conv.CeilDiv(int(shape.stripCount), wanted*s.WaveSize), 4), longestExactRun/t.points)
	shape.stripsPerBlock = int32(turns * s.WaveSize)
	splits := conv.CeilDiv(int(shape.stripCount), turns*s.WaveSize)
	blocks := splits * int(shape.blocks.value)

	seconds := func() float64 {
		products, loads := turns*t.columns*t.columnProducts(), turns*(t.columns*t.columnLoads()+t.points*t.rows)
		totalling := weights.totalInstructions * float64(t.rows*t.tapsDown*t.columns)
		busy := s.blockCycles(products, loads, weights.stripInstructions*float64(turns)+totalling)
		waits := weights.columnLatencies * float64(1+turns)
		return math.Hypot(s.running(blocks, residents, busy, waits), s.moving(tensorBytes(p)))
	}
	sums := o
	if splits > 1 {
		o.partials = s.reserve(splits, p.Len(conv.W))
		sums.c = o.partials
	}
	s.add(launch{
		Spec: spec, operands: sums, shape: kernel.Args(&shape), blocks: blocks, specialise: true, seconds: seconds,
	})
	s.sumArrays(splits, p.Len(conv.W), o)
}
