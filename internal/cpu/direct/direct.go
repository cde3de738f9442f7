// Package direct convolves in the tensors' own layout, with vectors along the rows of an image.
// It reads the filter where it is, and wastes no lane however few the channels are.
package direct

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
const version = 1

// Solvers returns the package's solvers for an instruction set.
func Solvers(isa simd.ISA) []driver.Solver {
	return []driver.Solver{
		schedule.NewSolver(driver.SolverInfo{
			Name: "cpu-direct", Number: 3, Version: version,
			Summary: "vectors along rows, for few channels or filters to a group",
		}, isa, Schedules, Schedules),
	}
}

// Schedules is the schedule.Algorithm.
func Schedules[T conv.Float](k *simd.Kernels[T], p conv.Problem) iter.Seq[schedule.Schedule] {
	return func(yield func(schedule.Schedule) bool) {
		s := stencil.New(p)
		if s == nil {
			return
		}
		c := blocking[T]{k: k, Stencil: s, parts: 1}
		for c.slabs = range grid.SlabsToTry(1, conv.Axes{1, s.Cells[1], s.Cells[2]}, 16, 256, 512, 1024, 2048, 4096) {
			cells := c.slabs.Full().Extent
			folded := newRowWindow(s, cells, false, k.Lanes)
			if !c.yieldBlocks(folded, yield) {
				return
			}
			hasGaps := folded.pitch() > cells[2] && cells[1] > 1
			if hasGaps && !c.yieldBlocks(newRowWindow(s, cells, true, k.Lanes), yield) {
				return
			}
		}
	}
}

// blocking is what the schedules of all passes have in common. Its slabs cut one plane.
type blocking[T conv.Float] struct {
	k *simd.Kernels[T]
	*stencil.Stencil
	slabs                      grid.Slabs
	window                     *rowWindow
	sourceBlocks, resultBlocks grid.Blocks
	parts                      int
}

func (c blocking[T]) yieldBlocks(w *rowWindow, yield func(schedule.Schedule) bool) bool {
	c.window = w
	depth := simd.MaxDepth * c.Phases.Volume() / c.TapCounts().Volume()
	for _, c.sourceBlocks = range grid.Cuts(c.Sources, 1, depth/16, depth/4, depth) {
		for _, c.resultBlocks = range grid.Cuts(c.Results, 8, 8, 32, 128) {
			if c.Pass != conv.BackwardWeights {
				if !yield(&data[T]{c}) {
					return false
				}
				continue
			}
			for _, c.parts = range work.PartsToTry(c.slabCount(), c.filterBlocks(), c.Bytes(conv.W)) {
				if !yield(&weights[T]{c}) {
					return false
				}
			}
		}
	}
	return true
}

func (c *blocking[T]) Params() driver.Params {
	params := schedule.BlockingParams(c.slabs, c.sourceBlocks, c.resultBlocks, c.parts)
	if c.gapless() {
		params += ",gapless"
	}
	return params
}

func (c *blocking[T]) Workspace() int { return (c.parts - 1) * c.Bytes(conv.W) }

// gapless reports whether the cells of a slab lie in the window as they do in the result.
func (c *blocking[T]) gapless() bool {
	return c.slabs.Axes[1].Size == 1 || c.window.pitch() == c.Cells[2]
}

func (c *blocking[T]) filterBlocks() int {
	return c.Groups * c.sourceBlocks.Count * c.resultBlocks.Count
}

func (c *blocking[T]) slabCount() int { return c.N * c.slabs.Count() * c.Cells[0] }

// slabAt goes through the planes first, as neighbours among them share most of their source.
func (c *blocking[T]) slabAt(i int) grid.Slab {
	at := grid.PointAt(i, conv.Axes{c.N, c.slabs.Count(), c.Cells[0]})
	b := c.slabs.At(at[1])
	b.Image, b.Origin[0] = at[0], at[2]
	return b
}

func (c *blocking[T]) channelLen() int { return channelLen[T](c.window, c.k.Lanes) }

// vectors returns the vectors in a full slab's run, and runLen the elements that hold them.
func (c *blocking[T]) vectors() int {
	return conv.CeilDiv(c.window.run(c.slabs.Full().Extent), c.k.Lanes)
}

func (c *blocking[T]) runLen() int { return work.InLines[T](c.vectors() * c.k.Lanes) }

// shortestRun returns the run of the last slab.
func (c *blocking[T]) shortestRun() int {
	return c.window.run(c.slabs.At(c.slabs.Count() - 1).Extent)
}

func (c *blocking[T]) packer(windows []T) rowPacker[T] {
	return rowPacker[T]{k: c.k, s: c.Stencil, rowWindow: c.window, windows: windows}
}

// sourceAt and resultAt return where a group's channel starts.
func (c *blocking[T]) sourceAt(image, group, channel int) int {
	return ((image*c.Groups+group)*c.Sources + channel) * c.Source.Volume()
}

func (c *blocking[T]) resultAt(image, group, channel int) int {
	return ((image*c.Groups+group)*c.Results + channel) * c.Result.Volume()
}

// expectResult queues the prefetching of a slab of some result channels.
func (c *blocking[T]) expectResult(l *simd.Lookahead, result []T, b grid.Slab, group, first, channels int) {
	origin := grid.Scaled(b.Origin, c.Phases)
	valid := grid.Inside(origin, grid.Ones, grid.Scaled(b.Extent, c.Phases), c.Result)
	start := c.resultAt(b.Image, group, first) + grid.IndexOf(origin, c.Result)
	stencil.ExpectBox(l, result[start:], channels, c.Result.Volume(), valid.Extent(), grid.Ones, c.Result)
}

// slabsFilled returns the slabs of all groups.
func (c *blocking[T]) slabsFilled() float64 {
	return grid.Times(c.Groups, c.N, c.Cells[0]) * c.slabs.Filled()
}

// packing tallies the filling of the windows.
func (c *blocking[T]) packing(tiles int) cost.Tally {
	w, channels := c.window, c.slabsFilled()*grid.Times(c.Sources, c.resultBlocks.Count)
	reach := w.reach.Extent()
	reached := min(reach[1], c.Source[1]) * min(reach[2], c.Source[2])
	blocks := c.slabsFilled() * grid.Times(c.sourceBlocks.Count, c.resultBlocks.Count)
	bytes := cost.RunBytes[T](1, min(reached, w.patches[1]*w.patches[2]*w.patch*c.Step[2]))
	return cost.Tally{
		Moves:     channels*rowWindowCycles(c.k, c.Stencil, w) + blocks*cost.CyclesPerBlock,
		Expected:  channels * bytes,
		Revisited: channels * (float64(cost.BytesOf[T](c.channelLen())) + bytes*float64(w.patches[0]-1)),
		Footprint: tiles + int(bytes)*(c.sourceBlocks.Size+c.Sources*(w.patches[0]-1)),
	}
}
