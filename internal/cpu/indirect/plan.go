package indirect

import (
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/driver"
)

// stageTiles counts a worker's scratch arrays: the bias, the activation's three numbers, and the sums.
const stageTiles = 3

type plan[T conv.Float] struct {
	*blocking[T]
	cycles         float64
	regions        []region
	steps, columns []simd.Pair
	flatRows       []simd.Pair           // a flat plan's pixels, in the source and in the sums
	pitch          int                   // between the pixels of the sums
	coarse         cutting               // the cutting for one thread, whose units are the largest
	cuttings       map[occasion]*cutting // for more threads
	choosing       sync.Mutex            // guards cuttings
	tiles          [stageTiles]int
	reach          span               // the lines that the result's first line reads, padding included
	packing        func() *packing[T] // made when needed, since most plans share another's packed filter
}

func (c *blocking[T]) Prepare() driver.Plan {
	terms, lanes := c.k.Terms(c.mode), c.k.Lanes
	p := &plan[T]{blocking: c, cycles: c.Estimate().Cycles, regions: c.regions(c.Sources / terms)}
	p.cuttings = map[occasion]*cutting{}
	p.packing = sync.OnceValue(c.newPacking)
	var shifts [3][]int
	for axis, taps := range c.AxisTaps {
		shifts[axis] = make([]int, c.Filter[axis])
		for _, t := range taps {
			shifts[axis][t.Index] = t.Shift
		}
	}
	for tap := range grid.Points(conv.Axes{}, c.Filter) {
		shift := conv.Axes{shifts[0][tap[0]], shifts[1][tap[1]], shifts[2][tap[2]]}
		source := grid.IndexOf(shift, c.Source) * c.Groups * c.Sources
		for channel := 0; channel < c.Sources; channel += terms {
			p.steps = append(p.steps, simd.Pair{source + channel, c.placeOf(len(p.steps) * terms)})
		}
	}
	p.coarse, p.reach = c.coarsest(), span{slices.Min(shifts[1]), slices.Max(shifts[1]) + 1}
	widest := p.coarse.channels.Size
	if c.overlaps() {
		widest += lanes
	}
	p.columns = grid.Strided(conv.CeilDiv(widest, lanes), c.stripLen(), lanes)
	if c.depthwise() {
		p.columns = grid.Strided(widest/lanes, lanes, lanes)
	}
	p.tiles = [stageTiles]int{len(p.columns) * lanes, 3, 0}
	p.pitch = c.channels()
	if c.ragged() {
		p.pitch = len(p.columns) * lanes
		p.tiles[2] = p.coarse.slabs.Full().Cells() * p.pitch
	}
	if c.flat {
		p.flatRows = grid.Strided(p.coarse.slabs.Full().Cells(), c.Groups*c.Sources, p.pitch)
	}
	return p
}

// placeOf returns where a term is in its strip of the packed filter, or a depthwise tap in all of it.
func (c *blocking[T]) placeOf(term int) int {
	if c.depthwise() {
		return term * c.tapLen()
	}
	return term % c.termBlocks.Size * c.k.Lanes
}

func (p *plan[T]) Fuses() bool { return true }

func (p *plan[T]) Run(stream driver.Stream, args driver.Args) error {
	w := p.newWorker(stream, args)
	if t := &w.t; len(t.Packed) == 0 {
		t.Packed = t.Workspace
		if err := p.pack(t.Limit, t.Filter, t.Packed); err != nil {
			return err
		}
	}
	w.cutting = p.cutFor(occasion{w.t.Limit.Available(), w.finisher != nil})
	job := work.Job{Units: w.units(), Cycles: p.cycles, Tiles: p.tiles[:]}
	return work.Run(w.t.Limit, job, w)
}

func (p *plan[T]) newWorker(stream driver.Stream, args driver.Args) worker[T] {
	w := worker[T]{plan: p, t: stencil.TensorsOf[T](&p.problem, stream, args), finisher: args.Finisher}
	if w.finisher != nil {
		if low, high, ok := w.finisher.Bounds(); ok {
			w.finisher, w.low, w.high, w.clamps = nil, T(low), T(high), true
		}
	}
	return w
}
