package direct

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/driver"
)

// data is forward or backward-data. A unit of work sums a block of result channels over one slab.
type data[T conv.Float] struct{ blocking[T] }

// inPlace reports whether the kernel can store straight to the result. A run's last vector
// then overlaps the one before, so the sums must be done in one go.
func (c *data[T]) inPlace() bool {
	return c.gapless() && c.Phases == grid.Ones && c.sourceBlocks.Count == 1 &&
		c.Sources*c.TapCounts().Volume() <= simd.MaxDepth && c.shortestRun() >= c.k.Lanes
}

func (c *data[T]) tiles() []int {
	sums := 0
	if !c.inPlace() {
		sums = int(min(grid.Times(c.resultBlocks.Size, c.Phases.Volume(), c.runLen()), cost.MaxTileBytes))
	}
	return []int{c.sourceBlocks.Size * c.channelLen(), sums}
}

func (c *data[T]) Estimate() cost.Estimate {
	tiles := c.tiles()
	e := cost.Estimate{Units: c.Groups * c.resultBlocks.Count * c.slabCount(), Tiles: work.TileBytes[T](tiles...)}
	phases, cells, t := c.Phases.Volume(), c.slabs.Full().Extent, c.packing(e.Tiles)
	blocks := c.slabsFilled() * c.sourceBlocks.Filled() * c.resultBlocks.Filled()
	channels := c.slabsFilled() * float64(c.Results)
	t.Products = blocks * float64(phases) * c.LiveShare(c.slabs) * cost.ContractCycles(c.k, cost.Contraction{
		Rows: c.resultBlocks.Size, Columns: c.vectors(),
		Terms: conv.CeilDiv(c.sourceBlocks.Size*c.TapCounts().Volume(), phases), UnalignedB: true,
	})
	t.Expected += cost.RunBytes[T](channels, phases*cells.Volume())
	t.Footprint += cost.BytesOf[T](c.resultBlocks.Size * phases * cells.Volume())
	t.Revisited += blocks *
		(grid.Times(2, cost.BytesOf[T](tiles[1])) + grid.Times(cost.BytesOf[T](tiles[0]), c.resultBlocks.Size/8))
	if c.Pass == conv.BackwardData {
		filter := c.Bytes(conv.W) / c.Groups / c.resultBlocks.Count
		t.Unexpected = cost.Evicted(t.Footprint+4*filter) * c.slabsFilled() * grid.Times(filter, c.resultBlocks.Count)
	}
	switch {
	case c.Phases[2] > 1:
		t.Moves += channels * grid.Times(min(phases, c.TapCounts().Volume()), cells.Volume()) * cost.CyclesPerScalar
	case !c.inPlace():
		t.Moves += channels * float64(phases) * (cost.CopyCycles(c.k, cells[1], cells[2]) + cost.CyclesPerCall)
	}
	e.Cycles = t.Cycles()
	return e
}

type dataPlan[T conv.Float] struct {
	*data[T]
	job                    work.Job
	inPlace, hasEmptyPhase bool
	rows, columns          []simd.Pair
	steps                  [][]simd.Pair // for each phase
}

func (c *data[T]) Prepare() driver.Plan {
	p := &dataPlan[T]{data: c, inPlace: c.inPlace(), columns: grid.Strided(c.vectors(), c.k.Lanes, c.k.Lanes)}
	p.rows = grid.Strided(c.resultBlocks.Size, c.ResultStride, c.Phases.Volume()*c.runLen())
	if p.inPlace {
		p.rows = grid.Strided(c.resultBlocks.Size, c.ResultStride, c.Result.Volume())
	}
	channelLen := c.channelLen()
	for _, taps := range c.TapsByPhase(c.window.place) {
		p.hasEmptyPhase = p.hasEmptyPhase || len(taps) == 0
		p.steps = append(p.steps,
			stencil.TapTable(c.sourceBlocks.Size, taps, func(channel int, t stencil.PlacedTap) simd.Pair {
				return simd.Pair{channel*c.SourceStride + t.Filter, channel*channelLen + t.Window}
			}))
	}
	e := c.Estimate()
	p.job = work.Job{Units: e.Units, Cycles: e.Cycles, Tiles: c.tiles()}
	return p
}

func (p *dataPlan[T]) Run(stream driver.Stream, args driver.Args) error {
	t := stencil.TensorsOf[T](&p.Problem, stream, args)
	return work.Run(t.Limit, p.job, dataWorker[T]{dataPlan: p, t: t})
}

type dataWorker[T conv.Float] struct {
	*dataPlan[T]
	t           stencil.Tensors[T]
	packer      rowPacker[T]
	sums        []T
	overlapping []simd.Pair
	planes      *stencil.LivePlanes
	later       *simd.Lookahead
}

func (w dataWorker[T]) Work(tiles work.Tiles[T], thread *work.Thread) {
	thread.Pairs = slices.Grow(thread.Pairs[:0], len(w.columns))
	w.packer, w.sums = w.data.packer(tiles[0]), tiles[1]
	w.overlapping, w.planes, w.later = thread.Pairs, &thread.Planes, &thread.Later
	for unit := range thread.Units {
		w.do(unit)
	}
}

func (c *data[T]) unitAt(unit int) (group int, b grid.Slab, firstResult, results int) {
	at := grid.PointAt(unit, conv.Axes{c.Groups, c.resultBlocks.Count, c.slabCount()})
	firstResult, results = c.resultBlocks.At(at[1])
	return at[0] % c.Groups, c.slabAt(at[2]), firstResult, results
}

// lookAhead queues the prefetching of the source after a block of a unit, and in the
// last block that of the result that is written next.
func (w *dataWorker[T]) lookAhead(unit, block int) {
	w.later.Reset()
	block++
	if block == w.sourceBlocks.Count {
		written := unit
		block, unit = 0, unit+1
		if w.inPlace {
			written++
		}
		group, b, firstResult, results := w.unitAt(written)
		w.expectResult(w.later, w.t.Result, b, group, firstResult, results)
	}
	group, b, _, _ := w.unitAt(unit)
	first, sources := w.sourceBlocks.At(block)
	w.packer.expect(w.later, w.t.Source[w.sourceAt(b.Image, group, first):], sources, b.Origin)
	w.later.Within(len(w.rows) * len(w.columns) * w.sourceBlocks.Size * w.TapCounts().Volume())
}

func (w *dataWorker[T]) do(unit int) {
	group, b, firstResult, results := w.unitAt(unit)
	result, run := w.t.Result[w.resultAt(b.Image, group, firstResult):], w.window.run(b.Extent)
	filter := w.t.Filter[group*w.Len(conv.W)/w.Groups+firstResult*w.ResultStride:]

	c := simd.Contraction[T]{
		B: w.packer.windows, Later: w.later, Rows: w.rows[:results], Columns: w.columns[:conv.CeilDiv(run, w.k.Lanes)],
	}
	sums := w.sums
	w.planes.Place(w.Stencil, b)
	if w.inPlace {
		sums, c.ByRows = result[grid.IndexOf(b.Origin, w.Result):], true
		w.overlapping = append(w.overlapping[:0], c.Columns...)
		w.overlapping[len(c.Columns)-1] = simd.Pair{run - w.k.Lanes, run - w.k.Lanes}
		c.Columns = w.overlapping
	}
	var long work.LongSum[T]
	for block := range w.sourceBlocks.Count {
		first, sources := w.sourceBlocks.At(block)
		w.packer.fill(w.t.Source[w.sourceAt(b.Image, group, first):], sources, b.Origin)
		w.lookAhead(unit, block)
		c.A, c.Add = filter[first*w.SourceStride:], block > 0
		for phase, steps := range w.steps {
			if len(steps) > 0 {
				perChannel := len(steps) / w.sourceBlocks.Size
				c.C, c.Steps = sums[phase*w.runLen():], w.planes.Of(steps[:perChannel*sources], perChannel)
				w.k.Contract(&c)
			}
		}
		long.Added(w.sums)
	}
	long.Finish(w.sums)
	for i, row := range c.Rows {
		channel := group*w.Results + firstResult + i
		if w.inPlace {
			w.t.Finish(w.k, sums[row[1]:][:run], channel)
		} else {
			w.store(result[i*w.Result.Volume():], sums[row[1]:], b, channel)
		}
	}
}

// store finishes the sums of one channel, and interleaves their phases in the result.
func (w *dataWorker[T]) store(result, sums []T, b grid.Slab, channel int) {
	if w.hasEmptyPhase {
		w.blank(result, b, channel)
	}
	for phase, steps := range w.steps {
		if len(steps) == 0 {
			continue
		}
		run := sums[phase*w.runLen():][:w.window.run(b.Extent)]
		w.t.Finish(w.k, run, channel)

		first := grid.Scaled(b.Origin, w.Phases)
		for axis, offset := range grid.PointAt(phase, w.Phases) {
			first[axis] += offset
		}
		extent := grid.Inside(first, w.Phases, b.Extent, w.Result).Extent()
		if extent.Volume() > 0 {
			w.k.Scatter(simd.Rows[T]{
				Dst: result[grid.IndexOf(first, w.Result):], Src: run,
				DstStride: w.Phases[1] * w.Result[2], SrcStride: w.window.pitch(), Count: extent[1], Width: extent[2],
			}, w.Phases[2])
		}
	}
}

// blank gives a slab of one channel the value of an empty sum.
func (w *dataWorker[T]) blank(result []T, b grid.Slab, channel int) {
	origin := grid.Scaled(b.Origin, w.Phases)
	extent := grid.Inside(origin, grid.Ones, grid.Scaled(b.Extent, w.Phases), w.Result).Extent()
	result = result[grid.IndexOf(origin, w.Result):]
	for at := range grid.Points(conv.Axes{}, conv.Axes{extent[0], extent[1], 1}) {
		row := result[grid.IndexOf(at, w.Result):][:extent[2]]
		clear(row)
		w.t.Finish(w.k, row, channel)
	}
}
