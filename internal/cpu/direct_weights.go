package cpu

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
)

// directWeights is backward-weights as dot products along the rows. A unit of work sums
// a block of the filter over one part of the slabs, in a vector for each weight.
type directWeights[T conv.Float] struct{ directSchedule[T] }

// inPlace reports whether the kernel can read y where it is: with no gap or tail to zero.
func (c *directWeights[T]) inPlace() bool {
	return c.gapless() && c.shortestRun()%c.k.Lanes == 0 && c.window.run(c.slabs.full().extent)%c.k.Lanes == 0
}

// filterLen returns the elements of one filter's sums.
func (c *directWeights[T]) filterLen() int {
	return inLines[T](c.sourceBlocks.size * c.Filter.Volume() * c.k.Lanes)
}

func (c *directWeights[T]) tiles() []int {
	run := 0
	if !c.inPlace() {
		run = c.runLen()
	}
	return []int{c.sourceBlocks.size * c.channelLen(), c.resultBlocks.size * run, c.resultBlocks.size * c.filterLen(), run}
}

func (c *directWeights[T]) estimate() estimate {
	e := estimate{units: c.filterBlocks() * c.parts, tiles: tileBytes[T](c.tiles()...)}
	cells, t := c.slabs.full().extent, c.packing(e.tiles)
	blocks, channels := c.slabsFilled()*c.sourceBlocks.filled()*c.resultBlocks.filled(), c.slabsFilled()*times(c.results, c.sourceBlocks.count)
	t.products = blocks * contractCycles(c.k, contraction{
		rows: c.sourceBlocks.size * c.tapCounts().Volume(), columns: c.resultBlocks.size, terms: c.vectors(), mode: simd.Lanewise, unalignedA: true,
	})
	t.expected += runBytes[T](channels, cells.Volume())
	t.footprint += bytesOf[T](c.resultBlocks.size * cells.Volume())
	t.revisited += blocks * times(c.resultBlocks.size, bytesOf[T](2*c.filterLen()+c.sourceBlocks.size*c.channelLen()/4))
	t.surprise = partsBytes[T](c.parts, c.Len(conv.W))
	t.moves += times(c.parts, c.Len(conv.W), c.k.Lanes) * cyclesPerScalar
	if !c.inPlace() {
		t.moves += channels * copyCycles(c.k, cells[1], cells[2])
	}
	e.cycles = t.withColdStarts(c.slabCount() / c.parts).cycles()
	return e
}

type directWeightsPlan[T conv.Float] struct {
	*directWeights[T]
	inPlace              bool
	rows, columns, steps []simd.Pair
}

func (c *directWeights[T]) prepare() func(driver.Args) error {
	p := &directWeightsPlan[T]{directWeights: c, inPlace: c.inPlace(), steps: strided(c.vectors(), c.k.Lanes, c.k.Lanes)}
	p.columns = strided(c.resultBlocks.size, c.runLen(), c.filterLen())
	if p.inPlace {
		p.columns = strided(c.resultBlocks.size, c.result.Volume(), c.filterLen())
	}
	channelLen, taps := c.channelLen(), c.Filter.Volume()
	p.rows = tapTable(c.sourceBlocks.size, c.tapsByPhase(c.window.place)[0], func(channel int, t placedTap) simd.Pair {
		return simd.Pair{channel*channelLen + t.window, (channel*taps + t.filter) * c.k.Lanes}
	})
	e := c.estimate()
	j := job{units: e.units, cycles: e.cycles, tiles: c.tiles()}
	return func(args driver.Args) error {
		t := tensorsOf[T](&c.Problem, args)
		gradient := partialSums[T]{t.filter, t.workspace, c.parts}
		err := run(j, func(tiles [][]T, units iter.Seq[int]) {
			w := directWeightsWorker[T]{directWeightsPlan: p, t: t, packer: c.packer(tiles[0]), ys: tiles[1], sums: tiles[2], tapRun: tiles[3]}
			for unit := range units {
				block, part := unit/c.parts, unit%c.parts
				// An infinity in a gap between rows meets one of y's zeros, and makes a NaN that no tap should have.
				if hasNaN := w.do(block, part, gradient.part(part), w.k.Contract); hasNaN && !w.inPlace {
					w.do(block, part, gradient.part(part), w.contractWithoutGaps)
				}
			}
		})
		if err != nil {
			return err
		}
		return gradient.add(c.k)
	}
}

type directWeightsWorker[T conv.Float] struct {
	*directWeightsPlan[T]
	t        *tensors[T]
	packer   rowPacker[T]
	ys, sums []T
	tapRun   []T // what one tap meets of one channel
	product  simd.Contraction[T]
	later    simd.Lookahead
	yExtent  conv.Axes // outside which ys is zero
}

// do sums a block of the filter over one part of the slabs.
func (w *directWeightsWorker[T]) do(block, part int, gradient []T, contract func(*simd.Contraction[T])) (hasNaN bool) {
	at := pointAt(block, conv.Axes{w.Groups, w.sourceBlocks.count, w.resultBlocks.count})
	group, lanes := at[0], w.k.Lanes
	firstSource, sources := w.sourceBlocks.at(at[1])
	firstResult, results := w.resultBlocks.at(at[2])

	clear(w.sums)
	var carried carry[T]
	for i, end := share(w.slabCount(), part, w.parts); i < end; i++ {
		b := w.slabAt(i)
		w.packer.fill(w.t.source[w.sourceAt(b.image, group, firstSource):], sources, b.origin)
		w.later.Reset()
		if i+1 < end {
			next := w.slabAt(i + 1)
			w.packer.expect(&w.later, w.t.source[w.sourceAt(next.image, group, firstSource):], sources, next.origin)
			w.expectResult(&w.later, w.t.result, next, group, firstResult, results)
			w.later.Within(len(w.rows) * results * len(w.steps))
		}
		w.product = simd.Contraction[T]{
			A: w.packer.windows, B: w.packY(w.t.result[w.resultAt(b.image, group, firstResult)+indexOf(b.origin, w.result):], results, b.extent), C: w.sums,
			Rows: w.rows[:len(w.rows)/w.sourceBlocks.size*sources], Columns: w.columns[:results],
			Steps: w.steps[:conv.CeilDiv(w.window.run(b.extent), lanes)], Mode: simd.Lanewise, Later: &w.later, Add: true,
		}
		contract(&w.product)
		carried.added(w.sums)
	}
	carried.settle(w.sums)
	for i, column := range w.columns[:results] {
		weights := gradient[(group*w.results+firstResult+i)*w.resultStride+firstSource*w.sourceStride:][:sources*w.Filter.Volume()]
		for j := range weights {
			weights[j] = T(total(w.sums[column[1]+j*lanes:][:lanes]))
			hasNaN = hasNaN || weights[j] != weights[j]
		}
	}
	return hasNaN
}

// contractWithoutGaps takes the taps one at a time, each from a copy of its run that is zero wherever y's is padded.
func (w *directWeightsWorker[T]) contractWithoutGaps(c *simd.Contraction[T]) {
	clear(w.tapRun)
	one, pitch := *c, w.window.pitch()
	one.A, one.Rows = w.tapRun, make([]simd.Pair, 1)
	for _, row := range c.Rows {
		w.k.Copy(simd.Rows[T]{
			Dst: w.tapRun, Src: c.A[row[0]:], DstStride: pitch, SrcStride: pitch, Count: w.yExtent[1], Width: w.yExtent[2],
		})
		one.Rows[0][1] = row[1]
		w.k.Contract(&one)
	}
}

// packY returns some channels of a slab of y, laid out like the window and zero between its rows.
func (w *directWeightsWorker[T]) packY(y []T, channels int, extent conv.Axes) []T {
	if w.inPlace {
		return y
	}
	if extent != w.yExtent {
		clear(w.ys)
		w.yExtent = extent
	}
	for i, column := range w.columns[:channels] {
		w.k.Copy(simd.Rows[T]{
			Dst: w.ys[column[0]:], Src: y[i*w.result.Volume():],
			DstStride: w.window.pitch(), SrcStride: w.result[2], Count: extent[1], Width: extent[2],
		})
	}
	return w.ys
}

// total sums an even number of values.
func total[T conv.Float](values []T) float64 {
	var even, odd float64
	for i := 1; i < len(values); i += 2 {
		even, odd = even+float64(values[i-1]), odd+float64(values[i])
	}
	return even + odd
}
