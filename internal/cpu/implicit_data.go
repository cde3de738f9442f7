package cpu

import (
	"iter"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
)

// implicitData is forward or backward-data. The filter is packed into the workspace, and
// a unit of work sums a block of result channels over one slab.
type implicitData[T conv.Float] struct{ implicit[T] }

func (c *implicitData[T]) tiles() []int {
	return []int{c.sourceVectors() * c.sourceLen(), c.resultVectors() * c.resultLen()}
}

func (c *implicitData[T]) packedLen() int {
	return c.sourceLanes.sets() * c.panelsOf(c.results) * c.sourceBlocks.count * c.panelLen()
}

func (c *implicitData[T]) workspace() int { return bytesOf[T](c.packedLen()) }

func (c *implicitData[T]) packing() tally {
	runs := 1
	if c.Pass == conv.BackwardData && c.Filter != ones {
		runs = c.packedLen() / c.k.Lanes / c.Filter.Volume()
	}
	return tally{moves: transposeCycles(c.k, runs, c.packedLen()/c.k.Lanes/runs), surprise: times(2, bytesOf[T](c.packedLen()))}
}

// productSize returns the rows and columns of a slab's contraction: cells by vectors of
// result channels, or for sliding the rows and columns of the slab itself.
func (c *implicitData[T]) productSize(b slab, vectors int) (rows, columns int) {
	if c.mode == simd.Sliding {
		return b.cells() / b.extent[2], b.extent[2]
	}
	return b.cells(), vectors
}

func (c *implicitData[T]) estimate() estimate {
	e := estimate{
		units: c.sourceLanes.sets() * c.resultBlocks.count * c.slabs.count(),
		tiles: tileBytes[T](c.tiles()...),
	}
	phases, t := c.phases.Volume(), c.packing()
	terms := conv.CeilDiv(c.sourceBlocks.size*c.tapCounts().Volume(), phases)
	slabs := float64(c.sourceLanes.sets()) * c.slabs.filled()
	panels := slabs * c.sourceBlocks.filled() * float64(c.resultLanes.vectors(c.results)) / float64(c.panel)
	rows, columns := c.productSize(c.slabs.full(), c.panel)
	t.products = panels * float64(phases) * c.liveShare(c.slabs) * contractCycles(c.k, contraction{rows: rows, columns: columns, terms: terms, mode: c.mode})
	t.moves += times(e.units, c.sourceBlocks.count) * cyclesPerBlock
	t.revisited = panels * times(c.panel, bytesOf[T](c.resultLen()))
	t.footprint = e.tiles + c.visit(&t, c.sourceFrame, c.sourceLanes, c.sourceBlocks, c.resultBlocks.count) +
		c.visit(&t, c.resultFrame, c.resultLanes, c.resultBlocks, 1)
	filter := bytesOf[T](c.panelsOf(c.resultBlocks.size) * c.sourceBlocks.count * c.panelLen())
	t.expected += evicted(t.footprint+filter) * panels * float64(bytesOf[T](c.panelLen()))
	t.footprint += min(filter, bytesOf[T](2*c.panelLen()))
	e.cycles = t.cycles()
	return e
}

type implicitDataPlan[T conv.Float] struct {
	*implicitData[T]
	implicitTables[T]
	job           job
	rows, columns []simd.Pair
	steps         [][]simd.Pair // for each phase
}

func (c *implicitData[T]) prepare() func(driver.Args) error {
	p := c.plan()
	return func(args driver.Args) error {
		return p.runUnits(tensorsOf[T](&c.Problem, args), p.job, func(i int) int { return i })
	}
}

func (c *implicitData[T]) plan() *implicitDataPlan[T] {
	p := &implicitDataPlan[T]{implicitData: c, implicitTables: c.tables(), columns: strided(c.panel, c.stripLen(), c.resultLen())}
	p.rows = p.cellTable
	if c.mode == simd.Sliding {
		rows, columns := c.productSize(c.slabs.full(), 1)
		p.rows, p.columns = table(rows, func(i int) simd.Pair { return p.cellTable[i*columns] }), p.cellTable[:columns]
	}
	for _, taps := range p.phaseTaps {
		p.steps = append(p.steps, c.tapTable(taps))
	}
	e := c.estimate()
	p.job = job{units: e.units, cycles: e.cycles, tiles: c.tiles()}
	return p
}

// runSlabs computes the chosen slabs of the result, of which there must be one, and leaves the others as they are.
func (p *implicitDataPlan[T]) runSlabs(t *tensors[T], chosen func(set, slab int) bool) error {
	var units []int
	slabs := p.slabs.count()
	for unit := range p.job.units {
		if chosen(unit/slabs/p.resultBlocks.count, unit%slabs) {
			units = append(units, unit)
		}
	}
	j := p.job
	j.units, j.cycles = len(units), j.cycles*float64(len(units))/float64(j.units)
	return p.runUnits(t, j, func(i int) int { return units[i] })
}

// runUnits packs the filter, and does the schedule's unit for each of the job's.
func (p *implicitDataPlan[T]) runUnits(t *tensors[T], j job, unit func(i int) int) error {
	if err := p.packFilter(t); err != nil {
		return err
	}
	return run(j, func(tiles [][]T, units iter.Seq[int]) {
		w := implicitDataWorker[T]{implicitDataPlan: p, t: t, windows: tiles[0], sums: tiles[1]}
		for i := range units {
			w.do(unit(i))
		}
	})
}

// packed returns one panel of the packed filter, for a block of source channels.
func (p *implicitDataPlan[T]) packed(t *tensors[T], set, panel, block int) []T {
	return t.workspace[((set*p.panelsOf(p.results)+panel)*p.sourceBlocks.count+block)*p.panelLen():][:p.panelLen()]
}

func (p *implicitDataPlan[T]) packFilter(t *tensors[T]) error {
	size := conv.Axes{p.sourceLanes.sets(), p.panelsOf(p.results), p.sourceBlocks.count}
	return each(size.Volume(), p.packing().cycles(), func(unit int) {
		at := pointAt(unit, size)
		set, panel, block := at[0], at[1], at[2]
		first, sources := p.sourceBlocks.at(block)
		for i := range min(p.panel, p.resultLanes.vectors(p.results)-panel*p.panel) {
			p.filter.gather(p.packed(t, set, panel, block)[i*p.stripLen():], t.filter, set, (panel*p.panel+i)*p.resultLanes.perVector(), first, sources)
		}
	})
}

type implicitDataWorker[T conv.Float] struct {
	*implicitDataPlan[T]
	t             *tensors[T]
	windows, sums []T
	padding       padding
	planes        livePlanes
	later         simd.Lookahead
}

func (c *implicitData[T]) unitAt(unit int) (set int, b slab, firstResult, results int) {
	at := pointAt(unit, conv.Axes{c.sourceLanes.sets(), c.resultBlocks.count, c.slabs.count()})
	firstResult, results = c.resultBlocks.at(at[1])
	return at[0] % c.sourceLanes.sets(), c.slabs.at(at[2]), firstResult, results
}

// lookAhead expects the source after a block of a unit, and in the last block the result.
func (w *implicitDataWorker[T]) lookAhead(unit, block int) {
	w.later.Reset()
	set, b, firstResult, results := w.unitAt(unit)
	products := b.cells() * w.resultLanes.vectors(results) * w.sourceBlocks.size * w.tapCounts().Volume()
	if block++; block == w.sourceBlocks.count {
		w.resultWindow.expect(&w.later, w.t.result, w.resultWindow.over(b), set, firstResult, results)
		set, b, _, _ = w.unitAt(unit + 1)
	}
	first, sources := w.sourceBlocks.at(block % w.sourceBlocks.count)
	w.sourceWindow.expect(&w.later, w.t.source, w.sourceWindow.over(b), set, first, sources)
	w.later.Within(products)
}

func (w *implicitDataWorker[T]) do(unit int) {
	set, b, firstResult, results := w.unitAt(unit)
	firstPanel, panels, vectors := w.panelsOf(firstResult), w.panelsOf(results), w.resultLanes.vectors(results)

	from := w.sourceWindow.over(b)
	pad(w.windows, &w.padding, from)
	w.planes.place(w.stencil, b)
	if w.hasEmptyPhase() {
		clear(w.sums[:vectors*w.resultLen()])
	}
	var carried carry[T]
	for block := range w.sourceBlocks.count {
		first, sources := w.sourceBlocks.at(block)
		w.sourceWindow.gatherBlock(w.windows, w.t.source, w.sourceLen(), from, set, first, sources)
		w.lookAhead(unit, block)
		for i := range panels {
			next := block*panels + i + 1
			rows, columns := w.productSize(b, min(w.panel, vectors-i*w.panel))
			w.multiply(&simd.Contraction[T]{
				A: w.windows, B: w.packed(w.t, set, firstPanel+i, block), C: w.sums[i*w.panel*w.resultLen():],
				Rows: w.rows[:rows], Columns: w.columns[:columns],
				Mode: w.mode, Run: w.Filter[2], Later: &w.later, Add: block > 0,
				Next: ifFar(w.packed(w.t, set, firstPanel+next%panels, next/panels%w.sourceBlocks.count), panels*w.sourceBlocks.count),
			}, sources)
		}
		carried.added(w.sums)
	}
	carried.settle(w.sums)
	to := w.resultWindow.over(b)
	for i := range vectors {
		w.resultWindow.scatter(w.t.result, w.sums[i*w.resultLen():], to, set, firstResult+i*w.resultLanes.perVector(), &w.t.epilogue)
	}
}

// multiply runs the contraction for each phase.
func (w *implicitDataWorker[T]) multiply(c *simd.Contraction[T], sources int) {
	sums, pitch := c.C, w.resultFrame.pitch(w.k.Lanes)
	channels, taps := w.burst()
	for phase, steps := range w.steps {
		if len(steps) > 0 {
			perChannel := len(w.phaseTaps[phase]) / taps
			c.C, c.Steps = sums[dot(pointAt(phase, w.phases), pitch):], w.planes.of(steps[:sources/channels*perChannel], perChannel)
			w.k.Contract(c)
			c.Next = nil
		}
	}
}

func (t *implicitTables[T]) hasEmptyPhase() bool {
	return slices.ContainsFunc(t.phaseTaps, func(taps []placedTap) bool { return len(taps) == 0 })
}
