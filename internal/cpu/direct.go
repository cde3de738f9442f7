package cpu

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
)

// direct keeps the tensors' layout, with vectors along the rows of an image. It reads
// the filter where it is, and wastes no lane however few the channels are.
func direct[T conv.Float](k *simd.Kernels[T], p conv.Problem) iter.Seq[schedule] {
	return func(yield func(schedule) bool) {
		s := newStencil(p)
		if s == nil {
			return
		}
		c := directSchedule[T]{k: k, stencil: s, parts: 1}
		for c.slabs = range slabsToTry(1, conv.Axes{1, s.cells[1], s.cells[2]}, 16, 256, 512, 1024, 2048, 4096) {
			cells := c.slabs.full().extent
			folded := newRowWindow(s, cells, false, k.Lanes)
			if !c.yieldBlocks(folded, yield) ||
				folded.pitch() > cells[2] && cells[1] > 1 && !c.yieldBlocks(newRowWindow(s, cells, true, k.Lanes), yield) {
				return
			}
		}
	}
}

// directSchedule is a schedule of direct. Its slabs cut one plane.
type directSchedule[T conv.Float] struct {
	k *simd.Kernels[T]
	*stencil
	slabs                      slabs
	window                     *rowWindow
	sourceBlocks, resultBlocks blocks
	parts                      int
}

func (c directSchedule[T]) yieldBlocks(w *rowWindow, yield func(schedule) bool) bool {
	c.window = w
	depth := simd.MaxDepth * c.phases.Volume() / c.tapCounts().Volume()
	for _, c.sourceBlocks = range cuts(c.sources, 1, depth/16, depth/4, depth) {
		for _, c.resultBlocks = range cuts(c.results, 8, 8, 32, 128) {
			if c.Pass != conv.BackwardWeights {
				if !yield(&directData[T]{c}) {
					return false
				}
				continue
			}
			for _, c.parts = range partsToTry(c.slabCount(), c.filterBlocks(), c.Bytes(conv.W)) {
				if !yield(&directWeights[T]{c}) {
					return false
				}
			}
		}
	}
	return true
}

func (c *directSchedule[T]) params() driver.Params {
	params := blocking(c.slabs, c.sourceBlocks, c.resultBlocks, c.parts)
	if c.gapless() {
		params += ",gapless"
	}
	return params
}

func (c *directSchedule[T]) workspace() int { return (c.parts - 1) * c.Bytes(conv.W) }

// gapless reports whether the cells of a slab lie in the window as they do in the result.
func (c *directSchedule[T]) gapless() bool {
	return c.slabs.axes[1].size == 1 || c.window.pitch() == c.cells[2]
}

func (c *directSchedule[T]) filterBlocks() int {
	return c.Groups * c.sourceBlocks.count * c.resultBlocks.count
}

func (c *directSchedule[T]) slabCount() int { return c.N * c.slabs.count() * c.cells[0] }

// slabAt goes through the planes first, as neighbours among them share most of their source.
func (c *directSchedule[T]) slabAt(i int) slab {
	at := pointAt(i, conv.Axes{c.N, c.slabs.count(), c.cells[0]})
	b := c.slabs.at(at[1])
	b.image, b.origin[0] = at[0], at[2]
	return b
}

func (c *directSchedule[T]) channelLen() int { return channelLen[T](c.window, c.k.Lanes) }

// vectors returns the vectors in a full slab's run, and runLen the room for them.
func (c *directSchedule[T]) vectors() int {
	return conv.CeilDiv(c.window.run(c.slabs.full().extent), c.k.Lanes)
}

func (c *directSchedule[T]) runLen() int { return inLines[T](c.vectors() * c.k.Lanes) }

// shortestRun returns the run of the last slab.
func (c *directSchedule[T]) shortestRun() int {
	return c.window.run(c.slabs.at(c.slabs.count() - 1).extent)
}

func (c *directSchedule[T]) packer(windows []T) rowPacker[T] {
	return rowPacker[T]{k: c.k, s: c.stencil, rowWindow: c.window, windows: windows}
}

// sourceAt and resultAt return where a group's channel starts.
func (c *directSchedule[T]) sourceAt(image, group, channel int) int {
	return ((image*c.Groups+group)*c.sources + channel) * c.source.Volume()
}

func (c *directSchedule[T]) resultAt(image, group, channel int) int {
	return ((image*c.Groups+group)*c.results + channel) * c.result.Volume()
}

// expectResult looks ahead to a slab of some result channels.
func (c *directSchedule[T]) expectResult(l *simd.Lookahead, result []T, b slab, group, first, channels int) {
	origin := scaled(b.origin, c.phases)
	valid := inside(origin, ones, scaled(b.extent, c.phases), c.result)
	expectBox(l, result[c.resultAt(b.image, group, first)+indexOf(origin, c.result):], channels, c.result.Volume(), valid.extent(), ones, c.result)
}

// slabsFilled returns the slabs of all groups.
func (c *directSchedule[T]) slabsFilled() float64 {
	return times(c.Groups, c.N, c.cells[0]) * c.slabs.filled()
}

// packing tallies the filling of the windows.
func (c *directSchedule[T]) packing(tiles int) tally {
	w, channels := c.window, c.slabsFilled()*times(c.sources, c.resultBlocks.count)
	reach := w.reach.extent()
	bytes := runBytes[T](1, min(min(reach[1], c.source[1])*min(reach[2], c.source[2]), w.patches[1]*w.patches[2]*w.patch*c.step[2]))
	return tally{
		moves:    channels*rowWindowCycles(c.k, c.stencil, w) + c.slabsFilled()*times(c.sourceBlocks.count, c.resultBlocks.count)*cyclesPerBlock,
		expected: channels * bytes, revisited: channels * (float64(bytesOf[T](c.channelLen())) + bytes*float64(w.patches[0]-1)),
		footprint: tiles + int(bytes)*(c.sourceBlocks.size+c.sources*(w.patches[0]-1)),
	}
}
