package cpu

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
)

type winogradPlan[T conv.Float] struct {
	*winogradSchedule[T]
	tilings              [sides]*tiling[T]
	windows              [sides]laneWindow[T] // but for the filter
	filter               laneFilter[T]
	rows, columns, steps []simd.Pair
}

func (c *winogradSchedule[T]) transformsWorkspace() int {
	return bytesOf[T](c.sharedLen(c.a)+c.sharedLen(c.b)) + (c.parts-1)*c.Bytes(conv.W)
}

// prepareTransforms returns what runs Winograd's algorithm, whatever the data.
func (c *winogradSchedule[T]) prepareTransforms() func(driver.Args) error {
	lanes, taps := c.k.Lanes, c.Filter.Volume()
	sourceLanes, resultLanes := laneMap{lanes, c.Groups, c.sources, false}, laneMap{lanes, c.Groups, c.results, false}
	p := &winogradPlan[T]{winogradSchedule: c}
	for side := range sides {
		p.tilings[side] = newTiling(c.k, c.shape(side), c.pointLen(side))
	}
	p.windows[sourceSide] = newLaneWindow(c.k, c.frame(sourceSide), sourceLanes)
	p.windows[resultSide] = newLaneWindow(c.k, c.frame(resultSide), resultLanes)
	p.filter = newLaneFilter(c.k, c.stencil, resultLanes, table(lanes*taps, func(i int) int {
		channel, tap := i/taps, i%taps
		if c.Pass == conv.BackwardData {
			tap = taps - 1 - tap
		}
		return (tap*lanes + channel) * lanes
	}))

	p.rows, p.columns = strided(c.items(sourceSide), lanes, lanes), strided(c.vectors(resultSide), c.vectorLen(c.b), c.vectorLen(c.c))
	terms := c.k.Terms(c.mode)
	p.steps = table(c.sourceBlocks.size/terms, func(i int) simd.Pair {
		return simd.Pair{sourceLanes.offset(i*terms, c.vectorLen(sourceSide)), i * terms * lanes}
	})
	if c.Pass == conv.BackwardWeights {
		p.rows, p.steps = p.steps, p.rows
	}
	return p.run
}

func (p *winogradPlan[T]) run(args driver.Args) error {
	t := tensorsOf[T](&p.Problem, args)
	var shared [sides][]T
	for side := range sides {
		shared[side], t.workspace = t.workspace[:p.sharedLen(side)], t.workspace[p.sharedLen(side):]
	}
	gradient := partialSums[T]{t.filter, t.workspace, p.parts}
	tiles := p.tiles()
	onThreads := func(j job, do func(w *winogradWorker[T], unit int)) error {
		j.tiles = tiles[:]
		return run(j, func(tiles [][]T, units iter.Seq[int]) {
			w := &winogradWorker[T]{winogradPlan: p, t: t, gradient: gradient, workspace: shared, spare: tiles[2*sides]}
			for side := range sides {
				w.scratch[side] = winogradScratch[T]{window: tiles[side], block: tiles[sides+side], holds: -1}
			}
			clear(w.scratch[filterSide].window) // a chunk's unused channels must not hold slow denormals
			for unit := range units {
				do(w, unit)
			}
		})
	}

	for _, side := range []int{p.a, p.b} {
		if !p.shared[side] {
			continue
		}
		cycles, bytes := p.transforming(side)
		j := job{units: p.blockCount(side) * p.vectors(side), cycles: tally{moves: cycles, surprise: bytes}.cycles()}
		if err := onThreads(j, func(w *winogradWorker[T], unit int) { w.share(side, unit) }); err != nil {
			return err
		}
	}
	e := p.estimate()
	if err := onThreads(job{units: e.units, cycles: e.cycles}, (*winogradWorker[T]).do); err != nil {
		return err
	}
	return gradient.add(p.k)
}

// blockAt is a place along the products' three axes.
type blockAt struct {
	group int
	conv.Axes
}

// sideCounts returns the blocks of a side along each axis.
func (p *winogradPlan[T]) sideCounts(side int) conv.Axes {
	counts := p.counts()
	counts[missingAxis(side)] = 1
	return counts
}

func (p *winogradPlan[T]) blockIndex(side int, at blockAt) int {
	counts := p.sideCounts(side)
	at.Axes[missingAxis(side)] = 0
	return at.group*counts.Volume() + indexOf(at.Axes, counts)
}

// channels returns the block of channels that is in a side's lanes.
func (p *winogradPlan[T]) channels(side int, at blockAt) (first, count int) {
	if side == sourceSide {
		return p.sourceBlocks.at(at.Axes[sourceAxis])
	}
	return p.resultBlocks.at(at.Axes[resultAxis])
}

// slabAt returns a slab whose tiles are the first of a block's. It is not cut short along
// an axis that moves as one, nor inside one that interleaves tiles.
func (p *winogradPlan[T]) slabAt(at blockAt) slab {
	b, interleaved := p.slabs.at(at.Axes[slabAxis]), false
	for axis, dilation := range p.dilation {
		if interleaved || axis > p.tilings[sourceSide].last {
			b.extent[axis] = p.slabs.axes[axis].size
		}
		interleaved = interleaved || dilation > 1
	}
	return b
}

type winogradWorker[T conv.Float] struct {
	*winogradPlan[T]
	t         *tensors[T]
	gradient  partialSums[T]
	workspace [sides][]T
	scratch   [sides]winogradScratch[T]
	spare     []T
	later     simd.Lookahead
}

type winogradScratch[T conv.Float] struct {
	window, block []T
	padding       padding
	holds         int // the index of the block
}

// share transforms one vector of a shared operand's block.
func (w *winogradWorker[T]) share(side, unit int) {
	index, vector, counts := unit/w.vectors(side), unit%w.vectors(side), w.sideCounts(side)
	at := blockAt{index / counts.Volume(), pointAt(index%counts.Volume(), counts)}
	if _, channels := w.channels(side, at); vector*w.k.Lanes < channels {
		w.transform(side, w.workspace[side][index*w.blockLen(side):], at, vector, w.t.filter)
	}
}

// unitAt returns a unit's part of the sum: its first block, and where along the missing axis it ends.
func (p *winogradPlan[T]) unitAt(unit int) (part int, at blockAt, end int) {
	counts, sum, fast := p.counts(), missingAxis(p.c), missingAxis(p.keeper())
	slow := 3 - sum - fast
	part = unit / p.blockCount(p.c) % p.parts
	place := pointAt(unit%p.blockCount(p.c), conv.Axes{p.Groups, counts[slow], counts[fast]})
	at.group, at.Axes[slow], at.Axes[fast] = place[0], place[1], place[2]
	at.Axes[sum], end = share(counts[sum], part, p.parts)
	return part, at, end
}

// do sums one block of the result over one part of the missing axis.
func (w *winogradWorker[T]) do(unit int) {
	part, at, end := w.unitAt(unit)
	sum, sums := missingAxis(w.c), w.scratch[w.c].block
	var carried carry[T]
	for add := false; at.Axes[sum] < end; add = true {
		a, b, next := w.operand(w.a, at), w.operand(w.b, at), at
		w.later.Reset()
		if next.Axes[sum]++; next.Axes[sum] == end {
			w.expect(w.c, at, w.gradient.part(part))
			_, next, _ = w.unitAt(unit + 1)
		}
		for _, side := range [...]int{w.a, w.b} {
			if !w.shared[side] && w.scratch[side].holds != w.blockIndex(side, next) {
				w.expect(side, next, w.t.filter)
			}
		}
		w.multiply(a, b, at, add)
		carried.added(sums)
		at.Axes[sum]++
	}
	carried.settle(sums)
	w.transformBlock(w.c, at, w.gradient.part(part))
}

// expect looks ahead to the part of a tensor that a block is transformed from or to.
func (w *winogradWorker[T]) expect(side int, at blockAt, filter []T) {
	first, channels := w.channels(side, at)
	if side == filterSide {
		firstSource, sources := w.channels(sourceSide, at)
		w.filter.expect(&w.later, filter, at.group, first, channels, firstSource, sources)
		return
	}
	window := &w.windows[side]
	window.expect(&w.later, w.images(side), window.over(w.slabAt(at)), at.group, first, channels)
}

func (w *winogradWorker[T]) images(side int) []T {
	if side == sourceSide {
		return w.t.source
	}
	return w.t.result
}

// operand returns an operand's block and, if that is shared, the rest of the workspace.
func (w *winogradWorker[T]) operand(side int, at blockAt) []T {
	index, s := w.blockIndex(side, at), &w.scratch[side]
	if w.shared[side] {
		return w.workspace[side][index*w.blockLen(side):]
	}
	if s.holds != index {
		w.transformBlock(side, at, w.t.filter)
		s.holds = index
	}
	return s.block
}

func (w *winogradWorker[T]) multiply(a, b []T, at blockAt, add bool) {
	sums := w.scratch[w.c].block
	_, steps := w.channels(sourceSide, at)
	_, results := w.channels(resultSide, at)
	rows := w.slabAt(at).cells() * w.dilation.Volume()
	if w.Pass == conv.BackwardWeights {
		rows, steps = steps, rows
	}
	c := simd.Contraction[T]{
		Rows: w.rows[:rows], Columns: w.columns[:conv.CeilDiv(results, w.k.Lanes)], Steps: w.steps[:steps/w.k.Terms(w.mode)],
		Mode: w.mode, Add: add, Later: &w.later,
	}
	w.later.Within(w.points.Volume() * rows * len(c.Columns) * steps)
	lenA, lenB, lenC := w.pointLen(w.a), w.pointLen(w.b), w.pointLen(w.c)
	fetch, far, lenFar := w.far(), b, lenB
	if w.fetched() == w.a {
		far, lenFar = a, lenA
	}
	for point := range w.points.Volume() {
		c.A, c.B, c.C = a[point*lenA:], b[point*lenB:], sums[point*lenC:]
		if fetch {
			c.Next = far[(point+1)*lenFar : min((point+2)*lenFar, len(far))]
		}
		w.k.Contract(&c)
	}
}

func (w *winogradWorker[T]) transformBlock(side int, at blockAt, filter []T) {
	_, channels := w.channels(side, at)
	for vector := range conv.CeilDiv(channels, w.k.Lanes) {
		w.transform(side, w.scratch[side].block, at, vector, filter)
	}
}

// transform takes one vector of a block from an operand's tensor, or to the result's.
func (w *winogradWorker[T]) transform(side int, block []T, at blockAt, vector int, filter []T) {
	first, _ := w.channels(side, at)
	channel, points := first+vector*w.k.Lanes, block[vector*w.vectorLen(side):]
	if side == filterSide {
		w.transformFilter(points, filter, at, channel)
	} else {
		w.transformImages(side, points, at, channel)
	}
}

func (w *winogradWorker[T]) transformFilter(points, filter []T, at blockAt, result int) {
	lanes, window, tiling := w.k.Lanes, w.scratch[filterSide].window, w.tilings[filterSide]
	first, sources := w.channels(sourceSide, at)
	for chunk := 0; chunk < sources; chunk += lanes {
		if !tiling.inverse {
			w.filter.gather(window, filter, at.group, result, first+chunk, min(lanes, sources-chunk))
		}
		tiling.apply(window, points[chunk*lanes:], w.spare, ones)
		if tiling.inverse {
			w.filter.scatter(filter, window, at.group, result, first+chunk, min(lanes, sources-chunk))
		}
	}
}

func (w *winogradWorker[T]) transformImages(side int, points []T, at blockAt, channel int) {
	s, tiling, window, b := &w.scratch[side], w.tilings[side], &w.windows[side], w.slabAt(at)
	tensor, imageLen := w.images(side), w.vectorLen(side)/w.slabs.images.size
	v := window.over(b)
	v.images = 1
	for i := range b.images {
		v.image = b.image + i
		if !tiling.inverse {
			pad(s.window, &s.padding, v)
			window.gather(s.window, tensor, v, at.group, channel)
		}
		tiling.apply(s.window, points[i*imageLen:], w.spare, b.extent)
		if tiling.inverse {
			window.scatter(tensor, s.window, v, at.group, channel, &w.t.epilogue)
		}
	}
}
