package cpu

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
)

// implicitWeights is backward-weights. A unit of work sums a block of the filter over
// one part of the slabs.
type implicitWeights[T conv.Float] struct{ implicit[T] }

func (c *implicitWeights[T]) tiles() []int {
	return []int{
		c.sourceVectors() * c.sourceLen(), c.panel * c.resultLen(),
		c.panelsOf(c.resultBlocks.size) * c.panelLen(),
	}
}

func (c *implicitWeights[T]) workspace() int { return (c.parts - 1) * c.Bytes(conv.W) }

func (c *implicitWeights[T]) estimate() estimate {
	tiles := c.tiles()
	e := estimate{units: c.filterBlocks() * c.parts, tiles: tileBytes[T](tiles...)}
	size := contraction{rows: c.sourceBlocks.size * c.tapCounts().Volume(), columns: c.panel, terms: c.slabs.full().cells(), mode: c.mode}
	panels := times(c.sourceLanes.sets(), c.resultLanes.vectors(c.results)) / float64(c.panel) * c.slabs.filled() * c.sourceBlocks.filled()
	t := tally{
		products:  panels * contractCycles(c.k, size),
		moves:     transposeCycles(c.k, e.units, tiles[2]/c.k.Lanes) + times(c.filterBlocks(), c.slabs.count())*cyclesPerBlock,
		surprise:  float64(c.Bytes(conv.W)) + partsBytes[T](c.parts, c.Len(conv.W)),
		revisited: panels * times(2, bytesOf[T](c.panelLen())),
	}
	t.footprint = e.tiles + c.visit(&t, c.sourceFrame, c.sourceLanes, c.sourceBlocks, c.resultBlocks.count) +
		c.visit(&t, c.resultFrame, c.resultLanes, c.resultBlocks, c.sourceBlocks.count)
	e.cycles = t.withColdStarts(c.slabs.count() / c.parts).cycles()
	return e
}

type implicitWeightsPlan[T conv.Float] struct {
	*implicitWeights[T]
	implicitTables[T]
	rows, columns []simd.Pair
}

func (c *implicitWeights[T]) prepare() func(driver.Args) error {
	p := &implicitWeightsPlan[T]{implicitWeights: c, implicitTables: c.tables(), columns: strided(c.panel, c.resultLen(), c.stripLen())}
	p.rows = c.tapTable(p.phaseTaps[0])
	e := c.estimate()
	j := job{units: e.units, cycles: e.cycles, tiles: c.tiles()}
	return func(args driver.Args) error {
		t := tensorsOf[T](&c.Problem, args)
		gradient := partialSums[T]{t.filter, t.workspace, c.parts}
		err := run(j, func(tiles [][]T, units iter.Seq[int]) {
			w := implicitWeightsWorker[T]{implicitWeightsPlan: p, t: t, xs: tiles[0], ys: tiles[1], sums: tiles[2]}
			for unit := range units {
				w.do(unit/c.parts, unit%c.parts, gradient.part(unit%c.parts))
			}
		})
		if err != nil {
			return err
		}
		return gradient.add(c.k)
	}
}

type implicitWeightsWorker[T conv.Float] struct {
	*implicitWeightsPlan[T]
	t            *tensors[T]
	xs, ys, sums []T
	padding      padding
	later        simd.Lookahead
}

func (w *implicitWeightsWorker[T]) do(block, part int, gradient []T) {
	at := pointAt(block, conv.Axes{w.sourceLanes.sets(), w.sourceBlocks.count, w.resultBlocks.count})
	set := at[0]
	firstSource, sources := w.sourceBlocks.at(at[1])
	firstResult, results := w.resultBlocks.at(at[2])
	perPanel, panelLen := w.panel*w.resultLanes.perVector(), w.panelLen()

	clear(w.sums)
	var carried carry[T]
	for i, end := share(w.slabs.count(), part, w.parts); i < end; i++ {
		b := w.slabs.at(i)
		x, y := w.sourceWindow.over(b), w.resultWindow.over(b)
		pad(w.xs, &w.padding, x)
		w.sourceWindow.gatherBlock(w.xs, w.t.source, w.sourceLen(), x, set, firstSource, sources)
		w.later.Reset()
		if i+1 < end {
			next := w.slabs.at(i + 1)
			w.sourceWindow.expect(&w.later, w.t.source, w.sourceWindow.over(next), set, firstSource, sources)
			w.resultWindow.expect(&w.later, w.t.result, w.resultWindow.over(next), set, firstResult, results)
			w.later.Within(len(w.rows) * w.resultLanes.vectors(results) * b.cells())
		}
		for panel := range w.panelsOf(results) {
			channels := min(perPanel, results-panel*perPanel)
			w.resultWindow.gatherBlock(w.ys, w.t.result, w.resultLen(), y, set, firstResult+panel*perPanel, channels)
			w.k.Contract(&simd.Contraction[T]{
				A: w.xs, B: w.ys, C: w.sums[panel*panelLen:],
				Rows: w.rows[:sources*len(w.phaseTaps[0])], Columns: w.columns[:w.resultLanes.vectors(channels)], Steps: w.cellTable[:b.cells()],
				Mode: w.mode, Later: &w.later, Add: true,
			})
		}
		carried.added(w.sums)
	}
	carried.settle(w.sums)
	for i := range w.resultLanes.vectors(results) {
		sums := w.sums[i*w.stripLen():]
		w.filter.scatter(gradient, sums, set, firstResult+i*w.resultLanes.perVector(), firstSource, sources)
	}
}
