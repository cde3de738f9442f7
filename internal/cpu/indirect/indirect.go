// Package indirect convolves channels-last tensors where they lie. A product's rows are a table of pixels, and
// its steps a table of taps and channels, so nothing but the filter is ever packed.
//
// Nor is the source padded. Pixels near an edge have fewer taps, and those with the same taps are summed together.
package indirect

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/schedule"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/driver"
)

// version is raised when stored timings or parameters no longer hold.
const version = 2

// Solvers returns the package's solvers for an instruction set.
func Solvers(isa simd.ISA) []driver.Solver {
	return []driver.Solver{
		schedule.NewSolver(driver.SolverInfo{
			Name: "cpu-indirect", Number: 10, Version: version,
			Summary: "channels-last tensors read in place, for frozen layers",
		}, isa, Schedules, Schedules).WithChannelsLast(),
	}
}

const (
	// termsPerBlock keeps a panel of the filter in the first-level cache.
	termsPerBlock = 288
	// maxTerms bounds a sum, whose blocks are added up in the tensor's own type.
	maxTerms = 1 << 15
	// maxRegionTaps bounds the tables of the regions.
	maxRegionTaps = 1 << 18
)

// Schedules yields the one schedule of a channels-last problem, if it has one.
func Schedules[T conv.Float](k *simd.Kernels[T], p conv.Problem) iter.Seq[schedule.Schedule] {
	return func(yield func(schedule.Schedule) bool) {
		if c := newBlocking(k, p); c != nil {
			yield(c)
		}
	}
}

// blocking has all that decides the order of a sum, and the layout of the packed filter. Neither depends
// on the size of the images.
type blocking[T conv.Float] struct {
	k *simd.Kernels[T]
	*stencil.Stencil
	problem conv.Problem
	flat    bool // whether each pixel reads only its own, so that the stencil has them all in one line
	runs    [3][]run
	mode    simd.Mode
	// A sum's terms are in the order of the taps, and within a tap of the channels.
	termBlocks grid.Blocks
}

func newBlocking[T conv.Float](k *simd.Kernels[T], p conv.Problem) *blocking[T] {
	if !p.ChannelsLast {
		return nil
	}
	c := &blocking[T]{k: k, problem: p}
	if p.Filter == grid.Ones && p.Stride == grid.Ones && p.Pad == (conv.Axes{}) && p.In == p.Out {
		p.N, p.In = 1, conv.Axes{1, 1, p.N * p.In.Volume()} // one row, which can be cut anywhere
		p.Out, c.flat = p.In, true
	}
	c.Stencil = stencil.New(p)
	if c.Stencil == nil || c.terms() > maxTerms {
		return nil
	}
	taps := p.Filter.Volume()
	for axis := range c.runs {
		c.runs[axis] = runsAlong(c.Stencil, axis)
		taps *= len(c.runs[axis])
	}
	if taps == 0 || taps > maxRegionTaps {
		return nil
	}
	c.mode = stencil.ModeFor(k, c.Sources)
	if c.Sources == 1 && c.Results == 1 && c.Groups >= k.Lanes {
		c.mode = simd.Channelwise
	}
	c.termBlocks = grid.Cut(c.terms(), termsPerBlock, k.Terms(c.mode))
	if c.depthwise() {
		c.termBlocks = grid.Cut(c.terms(), c.terms(), 1)
	}
	return c
}

func (c *blocking[T]) depthwise() bool { return c.mode == simd.Channelwise }
func (c *blocking[T]) terms() int      { return c.Filter.Volume() * c.Sources }
func (c *blocking[T]) channels() int   { return c.Groups * c.Results }

// width returns the adjacent channels that are cut into vectors: a group's, or all of a depthwise layer's.
func (c *blocking[T]) width() int {
	if c.depthwise() {
		return c.Groups
	}
	return c.Results
}

// overlaps reports whether a last vector that is not full starts early, and so computes some channels again.
// That is right only for a sum of one block, which stores and never adds.
func (c *blocking[T]) overlaps() bool {
	return c.width()%c.k.Lanes != 0 && c.width() > c.k.Lanes && c.termBlocks.Count == 1
}

// ragged reports whether the last vector spills into other channels, so that the sums need scratch memory.
func (c *blocking[T]) ragged() bool { return c.width()%c.k.Lanes != 0 && !c.overlaps() }

// A packed filter is [group][block of terms][vector of results][term][lane]. A depthwise one is [tap][channel].
func (c *blocking[T]) vectors() int  { return conv.CeilDiv(c.Results, c.k.Lanes) }
func (c *blocking[T]) stripLen() int { return work.InLines[T](c.termBlocks.Size * c.k.Lanes) }
func (c *blocking[T]) tapLen() int   { return work.InLines[T](c.Groups) }

func (c *blocking[T]) stripAt(group, block, vector int) int {
	return ((group*c.termBlocks.Count+block)*c.vectors() + vector) * c.stripLen()
}

func (c *blocking[T]) packedLen() int {
	if c.depthwise() {
		return c.Filter.Volume() * c.tapLen()
	}
	return c.stripAt(c.Groups, 0, 0)
}

func (c *blocking[T]) Params() driver.Params { return "" }
func (c *blocking[T]) Workspace() int        { return cost.BytesOf[T](c.packedLen()) }

func (c *blocking[T]) Estimate() cost.Estimate {
	u := c.coarsest()
	pixels, vectors := u.slabs.Full().Cells(), conv.CeilDiv(u.results, c.k.Lanes)
	columns := float64(c.channels()) / float64(u.results)
	blocks := u.slabs.Filled() * columns * c.termBlocks.Filled() * c.liveShare()
	size := cost.Contraction{Rows: pixels, Columns: vectors, Terms: c.termBlocks.Size, Mode: c.mode}
	filter := cost.BytesOf[T](c.packedLen())
	t := cost.Tally{
		Products: blocks * cost.ContractCycles(c.k, size),
		Moves:    float64(u.units()) * cost.CyclesPerBlock,
		Expected: c.sourceBytes() + float64(c.Bytes(c.Pass.Result())+filter),
	}
	t.Expected += cost.Evicted(filter) * (u.slabs.Filled() - 1) * float64(filter)
	if c.ragged() {
		t.Moves += float64(u.units()*u.groups.Size) * cost.CopyCycles(c.k, pixels, u.results)
	}
	const leastPixels = 12
	finest := c.cutInto(leastPixels, c.k.Panel*c.k.Lanes)
	return cost.Estimate{Cycles: t.Cycles(), Units: finest.units()}
}

// sourceBytes leaves out the pixels that a stride skips.
func (c *blocking[T]) sourceBytes() float64 {
	pixels := min(float64(c.Source.Volume()), grid.Times(c.Result.Volume(), c.Filter.Volume()))
	return pixels * grid.Times(c.N, cost.BytesOf[T](c.Groups*c.Sources))
}

// liveShare returns the share of the products of pixels and taps that meet the source.
func (c *blocking[T]) liveShare() float64 {
	share := 1.0
	for axis, runs := range c.runs {
		live := 0
		for _, r := range runs {
			live += (r.hi - r.lo) * len(r.taps)
		}
		share *= float64(live) / grid.Times(c.Result[axis], c.Filter[axis])
	}
	return share
}
