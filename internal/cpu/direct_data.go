package cpu

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
)

// directData is forward or backward-data. A unit of work sums a block of result channels over one slab.
type directData[T conv.Float] struct{ directSchedule[T] }

// inPlace reports whether the kernel can store straight to the result. A run's last vector
// then overlaps the one before, so the sums must be done in one go.
func (c *directData[T]) inPlace() bool {
	return c.gapless() && c.phases == ones && c.sourceBlocks.count == 1 &&
		c.sources*c.tapCounts().Volume() <= simd.MaxDepth && c.shortestRun() >= c.k.Lanes
}

func (c *directData[T]) tiles() []int {
	sums := 0
	if !c.inPlace() {
		sums = int(min(times(c.resultBlocks.size, c.phases.Volume(), c.runLen()), maxTileBytes))
	}
	return []int{c.sourceBlocks.size * c.channelLen(), sums}
}

func (c *directData[T]) estimate() estimate {
	tiles := c.tiles()
	e := estimate{units: c.Groups * c.resultBlocks.count * c.slabCount(), tiles: tileBytes[T](tiles...)}
	phases, cells, t := c.phases.Volume(), c.slabs.full().extent, c.packing(e.tiles)
	blocks, channels := c.slabsFilled()*c.sourceBlocks.filled()*c.resultBlocks.filled(), c.slabsFilled()*float64(c.results)
	t.products = blocks * float64(phases) * c.liveShare(c.slabs) * contractCycles(c.k, contraction{
		rows: c.resultBlocks.size, columns: c.vectors(), terms: conv.CeilDiv(c.sourceBlocks.size*c.tapCounts().Volume(), phases), unalignedB: true,
	})
	t.expected += runBytes[T](channels, phases*cells.Volume())
	t.footprint += bytesOf[T](c.resultBlocks.size * phases * cells.Volume())
	t.revisited += blocks * (times(2, bytesOf[T](tiles[1])) + times(bytesOf[T](tiles[0]), c.resultBlocks.size/8))
	if filter := c.Bytes(conv.W) / c.Groups / c.resultBlocks.count; c.Pass == conv.BackwardData {
		t.surprise = evicted(t.footprint+4*filter) * c.slabsFilled() * times(filter, c.resultBlocks.count)
	}
	switch {
	case c.phases[2] > 1:
		t.moves += channels * times(min(phases, c.tapCounts().Volume()), cells.Volume()) * cyclesPerScalar
	case !c.inPlace():
		t.moves += channels * float64(phases) * (copyCycles(c.k, cells[1], cells[2]) + cyclesPerCall)
	}
	e.cycles = t.cycles()
	return e
}

type directDataPlan[T conv.Float] struct {
	*directData[T]
	inPlace, hasEmptyPhase bool
	rows, columns          []simd.Pair
	steps                  [][]simd.Pair // for each phase
}

func (c *directData[T]) prepare() func(driver.Args) error {
	p := &directDataPlan[T]{directData: c, inPlace: c.inPlace(), columns: strided(c.vectors(), c.k.Lanes, c.k.Lanes)}
	p.rows = strided(c.resultBlocks.size, c.resultStride, c.phases.Volume()*c.runLen())
	if p.inPlace {
		p.rows = strided(c.resultBlocks.size, c.resultStride, c.result.Volume())
	}
	channelLen := c.channelLen()
	for _, taps := range c.tapsByPhase(c.window.place) {
		p.hasEmptyPhase = p.hasEmptyPhase || len(taps) == 0
		p.steps = append(p.steps, tapTable(c.sourceBlocks.size, taps, func(channel int, t placedTap) simd.Pair {
			return simd.Pair{channel*c.sourceStride + t.filter, channel*channelLen + t.window}
		}))
	}
	e := c.estimate()
	j := job{units: e.units, cycles: e.cycles, tiles: c.tiles()}
	return func(args driver.Args) error {
		t := tensorsOf[T](&c.Problem, args)
		return run(j, func(tiles [][]T, units iter.Seq[int]) {
			w := directDataWorker[T]{directDataPlan: p, t: t, packer: c.packer(tiles[0]), sums: tiles[1]}
			for unit := range units {
				w.do(unit)
			}
		})
	}
}

type directDataWorker[T conv.Float] struct {
	*directDataPlan[T]
	t           *tensors[T]
	packer      rowPacker[T]
	sums        []T
	overlapping []simd.Pair
	planes      livePlanes
	later       simd.Lookahead
}

func (c *directData[T]) unitAt(unit int) (group int, b slab, firstResult, results int) {
	at := pointAt(unit, conv.Axes{c.Groups, c.resultBlocks.count, c.slabCount()})
	firstResult, results = c.resultBlocks.at(at[1])
	return at[0] % c.Groups, c.slabAt(at[2]), firstResult, results
}

// lookAhead expects the source after a block of a unit, and in the last block the result that is written next.
func (w *directDataWorker[T]) lookAhead(unit, block int) {
	w.later.Reset()
	if block++; block == w.sourceBlocks.count {
		written := unit
		if block, unit = 0, unit+1; w.inPlace {
			written++
		}
		group, b, firstResult, results := w.unitAt(written)
		w.expectResult(&w.later, w.t.result, b, group, firstResult, results)
	}
	group, b, _, _ := w.unitAt(unit)
	first, sources := w.sourceBlocks.at(block)
	w.packer.expect(&w.later, w.t.source[w.sourceAt(b.image, group, first):], sources, b.origin)
	w.later.Within(len(w.rows) * len(w.columns) * w.sourceBlocks.size * w.tapCounts().Volume())
}

func (w *directDataWorker[T]) do(unit int) {
	group, b, firstResult, results := w.unitAt(unit)
	result, run := w.t.result[w.resultAt(b.image, group, firstResult):], w.window.run(b.extent)
	filter := w.t.filter[group*w.Len(conv.W)/w.Groups+firstResult*w.resultStride:]

	c := simd.Contraction[T]{B: w.packer.windows, Later: &w.later, Rows: w.rows[:results], Columns: w.columns[:conv.CeilDiv(run, w.k.Lanes)]}
	sums := w.sums
	w.planes.place(w.stencil, b)
	if w.inPlace {
		sums, c.ByRows = result[indexOf(b.origin, w.result):], true
		w.overlapping = append(w.overlapping[:0], c.Columns...)
		w.overlapping[len(c.Columns)-1] = simd.Pair{run - w.k.Lanes, run - w.k.Lanes}
		c.Columns = w.overlapping
	}
	var carried carry[T]
	for block := range w.sourceBlocks.count {
		first, sources := w.sourceBlocks.at(block)
		w.packer.fill(w.t.source[w.sourceAt(b.image, group, first):], sources, b.origin)
		w.lookAhead(unit, block)
		c.A, c.Add = filter[first*w.sourceStride:], block > 0
		for phase, steps := range w.steps {
			if len(steps) > 0 {
				perChannel := len(steps) / w.sourceBlocks.size
				c.C, c.Steps = sums[phase*w.runLen():], w.planes.of(steps[:perChannel*sources], perChannel)
				w.k.Contract(&c)
			}
		}
		carried.added(w.sums)
	}
	carried.settle(w.sums)
	for i, row := range c.Rows {
		channel := group*w.results + firstResult + i
		if w.inPlace {
			w.t.finish(w.k, sums[row[1]:][:run], channel)
		} else {
			w.store(result[i*w.result.Volume():], sums[row[1]:], b, channel)
		}
	}
}

// store finishes the sums of one channel, and interleaves their phases in the result.
func (w *directDataWorker[T]) store(result, sums []T, b slab, channel int) {
	if w.hasEmptyPhase {
		w.blank(result, b, channel)
	}
	for phase, steps := range w.steps {
		if len(steps) == 0 {
			continue
		}
		run := sums[phase*w.runLen():][:w.window.run(b.extent)]
		w.t.finish(w.k, run, channel)

		first := scaled(b.origin, w.phases)
		for axis, offset := range pointAt(phase, w.phases) {
			first[axis] += offset
		}
		extent := inside(first, w.phases, b.extent, w.result).extent()
		if extent.Volume() > 0 {
			w.k.Scatter(simd.Rows[T]{
				Dst: result[indexOf(first, w.result):], Src: run,
				DstStride: w.phases[1] * w.result[2], SrcStride: w.window.pitch(), Count: extent[1], Width: extent[2],
			}, w.phases[2])
		}
	}
}

// blank gives a slab of one channel the value of an empty sum.
func (w *directDataWorker[T]) blank(result []T, b slab, channel int) {
	origin := scaled(b.origin, w.phases)
	extent := inside(origin, ones, scaled(b.extent, w.phases), w.result).extent()
	result = result[indexOf(origin, w.result):]
	for at := range points(conv.Axes{}, conv.Axes{extent[0], extent[1], 1}) {
		row := result[indexOf(at, w.result):][:extent[2]]
		clear(row)
		w.t.finish(w.k, row, channel)
	}
}
