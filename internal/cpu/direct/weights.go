package direct

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/driver"
)

// weights is backward-weights as dot products along the rows. A unit of work sums
// a block of the filter over one part of the slabs, in a vector for each weight.
type weights[T conv.Float] struct{ blocking[T] }

// inPlace reports whether the kernel can read y where it is: with no gap or tail to zero.
func (c *weights[T]) inPlace() bool {
	return c.gapless() && c.shortestRun()%c.k.Lanes == 0 && c.window.run(c.slabs.Full().Extent)%c.k.Lanes == 0
}

// filterLen returns the elements of one filter's sums.
func (c *weights[T]) filterLen() int {
	return work.InLines[T](c.sourceBlocks.Size * c.Filter.Volume() * c.k.Lanes)
}

func (c *weights[T]) tiles() []int {
	run := 0
	if !c.inPlace() {
		run = c.runLen()
	}
	return []int{
		c.sourceBlocks.Size * c.channelLen(), c.resultBlocks.Size * run, c.resultBlocks.Size * c.filterLen(), run,
	}
}

func (c *weights[T]) Estimate() cost.Estimate {
	e := cost.Estimate{Units: c.filterBlocks() * c.parts, Tiles: work.TileBytes[T](c.tiles()...)}
	cells, t := c.slabs.Full().Extent, c.packing(e.Tiles)
	blocks := c.slabsFilled() * c.sourceBlocks.Filled() * c.resultBlocks.Filled()
	channels := c.slabsFilled() * grid.Times(c.Results, c.sourceBlocks.Count)
	t.Products = blocks * cost.ContractCycles(c.k, cost.Contraction{
		Rows: c.sourceBlocks.Size * c.TapCounts().Volume(), Columns: c.resultBlocks.Size, Terms: c.vectors(),
		Mode: simd.Lanewise, UnalignedA: true,
	})
	t.Expected += cost.RunBytes[T](channels, cells.Volume())
	t.Footprint += cost.BytesOf[T](c.resultBlocks.Size * cells.Volume())
	t.Revisited += blocks *
		grid.Times(c.resultBlocks.Size, cost.BytesOf[T](2*c.filterLen()+c.sourceBlocks.Size*c.channelLen()/4))
	t.Unexpected = work.PartsBytes[T](c.parts, c.Len(conv.W))
	t.Moves += grid.Times(c.parts, c.Len(conv.W), c.k.Lanes) * cost.CyclesPerScalar
	if !c.inPlace() {
		t.Moves += channels * cost.CopyCycles(c.k, cells[1], cells[2])
	}
	e.Cycles = t.WithColdStarts(c.slabCount() / c.parts).Cycles()
	return e
}

type weightsPlan[T conv.Float] struct {
	*weights[T]
	job                  work.Job
	inPlace              bool
	rows, columns, steps []simd.Pair
}

func (c *weights[T]) Prepare() driver.Plan {
	p := &weightsPlan[T]{weights: c, inPlace: c.inPlace(), steps: grid.Strided(c.vectors(), c.k.Lanes, c.k.Lanes)}
	p.columns = grid.Strided(c.resultBlocks.Size, c.runLen(), c.filterLen())
	if p.inPlace {
		p.columns = grid.Strided(c.resultBlocks.Size, c.Result.Volume(), c.filterLen())
	}
	channelLen, taps := c.channelLen(), c.Filter.Volume()
	p.rows = stencil.TapTable(c.sourceBlocks.Size, c.TapsByPhase(c.window.place)[0],
		func(channel int, t stencil.PlacedTap) simd.Pair {
			return simd.Pair{channel*channelLen + t.Window, (channel*taps + t.Filter) * c.k.Lanes}
		})
	e := c.Estimate()
	p.job = work.Job{Units: e.Units, Cycles: e.Cycles, Tiles: c.tiles()}
	return p
}

func (p *weightsPlan[T]) Run(stream driver.Stream, args driver.Args) error {
	t := stencil.TensorsOf[T](&p.Problem, stream, args)
	gradient := work.PartialSums[T]{Result: t.Filter, Others: t.Workspace, Parts: p.parts}
	if err := work.Run(t.Limit, p.job, weightsWorker[T]{weightsPlan: p, t: t, gradient: gradient}); err != nil {
		return err
	}
	return gradient.Add(t.Limit, p.k)
}

type weightsWorker[T conv.Float] struct {
	*weightsPlan[T]
	t        stencil.Tensors[T]
	gradient work.PartialSums[T]
	packer   rowPacker[T]
	ys, sums []T
	tapRun   []T // what one tap meets of one channel
	oneRow   []simd.Pair
	later    *simd.Lookahead
	yExtent  conv.Axes // outside which ys is zero
}

func (w weightsWorker[T]) Work(tiles work.Tiles[T], thread *work.Thread) {
	thread.Pairs = append(thread.Pairs[:0], simd.Pair{})
	w.packer, w.ys, w.sums, w.tapRun = w.weights.packer(tiles[0]), tiles[1], tiles[2], tiles[3]
	w.oneRow, w.later = thread.Pairs, &thread.Later
	for unit := range thread.Units {
		block, part := unit/w.parts, unit%w.parts
		// An infinity in a gap between rows meets one of y's zeros, and makes a NaN that no tap should have.
		if hasNaN := w.do(block, part, false); hasNaN && !w.inPlace {
			w.do(block, part, true)
		}
	}
}

// do sums a block of the filter over one part of the slabs.
func (w *weightsWorker[T]) do(block, part int, withoutGaps bool) (hasNaN bool) {
	at := grid.PointAt(block, conv.Axes{w.Groups, w.sourceBlocks.Count, w.resultBlocks.Count})
	group, lanes := at[0], w.k.Lanes
	firstSource, sources := w.sourceBlocks.At(at[1])
	firstResult, results := w.resultBlocks.At(at[2])

	clear(w.sums)
	var long work.LongSum[T]
	for i, end := grid.Share(w.slabCount(), part, w.parts); i < end; i++ {
		b := w.slabAt(i)
		w.packer.fill(w.t.Source[w.sourceAt(b.Image, group, firstSource):], sources, b.Origin)
		w.later.Reset()
		if i+1 < end {
			next := w.slabAt(i + 1)
			w.packer.expect(w.later, w.t.Source[w.sourceAt(next.Image, group, firstSource):], sources, next.Origin)
			w.expectResult(w.later, w.t.Result, next, group, firstResult, results)
			w.later.Within(len(w.rows) * results * len(w.steps))
		}
		y := w.t.Result[w.resultAt(b.Image, group, firstResult)+grid.IndexOf(b.Origin, w.Result):]
		product := simd.Contraction[T]{
			A: w.packer.windows, B: w.packY(y, results, b.Extent), C: w.sums,
			Rows: w.rows[:len(w.rows)/w.sourceBlocks.Size*sources], Columns: w.columns[:results],
			Steps: w.steps[:conv.CeilDiv(w.window.run(b.Extent), lanes)], Mode: simd.Lanewise,
			Later: w.later, Add: true,
		}
		if withoutGaps {
			w.contractWithoutGaps(&product)
		} else {
			w.k.Contract(&product)
		}
		long.Added(w.sums)
	}
	long.Finish(w.sums)
	for i, column := range w.columns[:results] {
		start := (group*w.Results+firstResult+i)*w.ResultStride + firstSource*w.SourceStride
		taps := w.gradient.Part(part)[start:][:sources*w.Filter.Volume()]
		for j := range taps {
			taps[j] = T(work.Total(w.sums[column[1]+j*lanes:][:lanes]))
			hasNaN = hasNaN || math.IsNaN(float64(taps[j]))
		}
	}
	return hasNaN
}

// contractWithoutGaps takes the taps one at a time, each from a copy of its run that is zero wherever y's is padded.
func (w *weightsWorker[T]) contractWithoutGaps(c *simd.Contraction[T]) {
	clear(w.tapRun)
	one, pitch := *c, w.window.pitch()
	one.A, one.Rows = w.tapRun, w.oneRow
	for _, row := range c.Rows {
		w.k.Copy(simd.Rows[T]{
			Dst: w.tapRun, Src: c.A[row[0]:], DstStride: pitch, SrcStride: pitch,
			Count: w.yExtent[1], Width: w.yExtent[2],
		})
		one.Rows[0][1] = row[1]
		w.k.Contract(&one)
	}
}

// packY returns some channels of a slab of y, laid out like the window and zero between its rows.
func (w *weightsWorker[T]) packY(y []T, channels int, extent conv.Axes) []T {
	if w.inPlace {
		return y
	}
	if extent != w.yExtent {
		clear(w.ys)
		w.yExtent = extent
	}
	for i, column := range w.columns[:channels] {
		w.k.Copy(simd.Rows[T]{
			Dst: w.ys[column[0]:], Src: y[i*w.Result.Volume():],
			DstStride: w.window.pitch(), SrcStride: w.Result[2], Count: extent[1], Width: extent[2],
		})
	}
	return w.ys
}
