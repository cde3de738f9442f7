package indirect

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
)

const (
	// A unit's sums should stay in the second-level cache, and so should its block of the source and of the filter.
	mostSumBytes, mostSourceBytes = 96 << 10, 160 << 10
	mostColumns, mostPixels       = 256, 1024
	// unitsPerThread lets threads that run at different speeds end together.
	unitsPerThread = 4
)

// foreignShare is how much of its source a thread must fetch if it has all the channels of its pixels.
// It has most likely written the rest itself, in the layer before.
const foreignShare = 0.5

// cutting divides the result into units of work. It may follow the number of threads, since it changes no sum.
type cutting struct {
	slabs    grid.Slabs
	channels grid.Blocks // of the width, leaving out a last vector that overlaps
	groups   grid.Blocks
	results  int // the channels of a typical unit, for estimates
	// byChannels has a thread's units share their part of the filter, and not their part of the source.
	byChannels bool
}

func (u *cutting) columns() int { return u.groups.Count * u.channels.Count }
func (u *cutting) units() int   { return u.slabs.Count() * u.columns() }

// largestUnit returns the pixels and the channels of the largest unit that suits the cache.
func (c *blocking[T]) largestUnit() (pixels, columns int) {
	columns = min(mostColumns, c.channels())
	pixels = min(mostPixels, mostSumBytes/cost.BytesOf[T](columns), c.N*c.Result.Volume())
	if !c.depthwise() {
		pixels = min(pixels, mostSourceBytes/cost.BytesOf[T](min(c.termBlocks.Size, c.Sources)))
	}
	return pixels, conv.RoundUp(columns, c.k.Panel*c.k.Lanes)
}

func (c *blocking[T]) coarsest() cutting { return c.cutInto(c.largestUnit()) }

func (c *blocking[T]) cutInto(pixels, columns int) cutting {
	u := cutting{
		slabs:      grid.CutSlabs(c.N, c.Result, pixels),
		byChannels: c.packedLen() > c.N*c.Source.Volume()*c.Groups*c.Sources,
	}
	const depthwisePanel = 4
	panel := c.k.Panel * c.k.Lanes
	if c.depthwise() {
		panel = depthwisePanel * c.k.Lanes
	}
	if columns%panel != 0 {
		panel = c.k.Lanes
	}
	width := c.width()
	if c.overlaps() {
		width -= width % c.k.Lanes // the rest goes with the last block, so that no two threads write one channel
	}
	u.groups, u.channels = grid.Cut(c.channels()/c.width(), columns/c.width(), 1), grid.Cut(width, columns, panel)
	u.results = u.channels.Size
	if u.channels.Count == 1 {
		u.results = c.width()
	}
	return u
}

// occasion is what a cutting is chosen for.
type occasion struct {
	threads  int
	finished bool // whether a finisher follows each unit
}

// cutFor returns the cutting on which the threads should end first.
func (p *plan[T]) cutFor(o occasion) *cutting {
	if o.threads == 1 {
		return &p.coarse
	}
	p.choosing.Lock()
	defer p.choosing.Unlock()
	if p.cuttings[o] == nil {
		p.cuttings[o] = p.searchCuttings(o)
	}
	return p.cuttings[o]
}

// searchCuttings tries units that are no larger than the coarsest, which the scratch memory is made for.
func (p *plan[T]) searchCuttings(o occasion) *cutting {
	best, least, threads := p.coarse, math.Inf(1), o.threads
	mostPixels, mostColumns := p.largestUnit()
	all := p.N * p.Result.Volume()
	for _, vectors := range []int{32, 16, 12, 8, 6, 4, 3, 2, 1} {
		if vectors*p.k.Lanes > mostColumns {
			continue
		}
		wide := p.cutInto(mostPixels, vectors*p.k.Lanes)
		if wide.channels.Size > p.coarse.channels.Size {
			continue
		}
		var last grid.Slabs
		// A round is a unit for each thread.
		fewest := conv.CeilDiv(wide.units(), threads)
		for rounds := fewest; rounds < fewest+unitsPerThread; rounds++ {
			u := wide
			pixels := conv.CeilDiv(all, rounds*threads/u.columns())
			if !p.flat && pixels > p.Result[2] {
				pixels = conv.RoundUp(pixels, p.Result[2])
			}
			if u.slabs = grid.CutSlabs(p.N, p.Result, min(pixels, p.coarse.slabs.Full().Cells())); u.slabs == last {
				continue
			}
			last = u.slabs
			unit := p.unitCycles(&u, o.finished)
			for _, u.byChannels = range []bool{false, true} {
				if cycles := p.estimateOf(&u, unit, threads).Among(threads); cycles < least {
					best, least = u, cycles
				}
			}
		}
	}
	return &best
}

// unitCycles is the time of a unit in the middle of the result, whose operands are in the cache.
// Each region that it meets is a contraction of its own, and those of a few pixels are slow.
func (c *blocking[T]) unitCycles(u *cutting, finished bool) (cycles float64) {
	b, lanes := u.slabs.At((u.slabs.Count()-1)/2), c.k.Lanes
	var visit func(axis, pixels, terms int)
	visit = func(axis, pixels, terms int) {
		if axis == len(c.runs) {
			blocks := conv.CeilDiv(terms, c.termBlocks.Size)
			cycles += float64(blocks) * cost.ContractCycles(c.k, cost.Contraction{
				Rows: pixels, Columns: conv.CeilDiv(u.results, lanes), Terms: terms / blocks, Mode: c.mode,
			})
			return
		}
		for _, r := range c.runs[axis] {
			if lo, hi := r.within(b.Origin[axis], b.Extent[axis], c.Phases[axis]); lo < hi && len(r.taps) > 0 {
				visit(axis+1, pixels*(hi-lo), terms*len(r.taps))
			}
		}
	}
	visit(0, b.Images, c.Sources)
	cycles = cycles*float64(u.groups.Size) + cost.CyclesPerBlock/2
	if finished {
		cycles += c.finishingCycles(b.Cells(), u.groups.Size*u.results)
	}
	return cycles
}

// finishingCycles is the time of a usual finisher on a block. It works on whole strips, however short the rows are.
func (c *blocking[T]) finishingCycles(pixels, channels int) float64 {
	const cyclesPerStrip, cyclesPerTail = 40, 50
	if channels == c.channels() {
		pixels, channels = 1, pixels*channels
	}
	strip := c.k.Strip()
	return grid.Times(pixels, conv.CeilDiv(channels, strip)*cyclesPerStrip+min(channels%strip, 1)*cyclesPerTail)
}

// estimateOf adds what the threads fetch to the time of the units.
func (c *blocking[T]) estimateOf(u *cutting, unitCycles float64, threads int) cost.Estimate {
	e := cost.Estimate{Cycles: unitCycles * float64(u.units()), Units: u.units()}
	filter := cost.Block{Bytes: float64(cost.BytesOf[T](c.terms() * u.groups.Size * u.results))}
	// Neighbouring slabs overlap, so a thread's run of them has only one margin.
	share := float64(u.slabs.Full().Cells()) / grid.Times(c.N, c.Result.Volume())
	source := cost.Block{Bytes: share * c.sourceBytes()}
	if !u.byChannels && e.Units/threads >= u.columns() || u.columns() == 1 {
		source.Bytes *= foreignShare
	}
	if c.depthwise() || u.groups.Count > 1 { // each column has a source of its own
		parts := float64(u.groups.Count)
		if c.depthwise() {
			parts = float64(u.columns())
		}
		e.Cycles += float64(e.Units) * cost.FetchCycles(source.Bytes/parts)
		source.Bytes = 0
	}
	e.Reuse = cost.Reuse{Columns: u.columns(), Row: source, Column: filter}
	if u.byChannels {
		e.Reuse = cost.Reuse{Columns: u.slabs.Count(), Row: filter, Column: source}
	}
	return e
}
