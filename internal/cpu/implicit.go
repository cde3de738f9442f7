package cpu

import (
	"fmt"
	"iter"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
)

// implicitGEMM multiplies a window of the source by the filter, through a table of the
// taps' offsets. The window has a vector of channels at each point, or a plane for each channel.
func implicitGEMM[T conv.Float](k *simd.Kernels[T], p conv.Problem) iter.Seq[schedule] {
	return func(yield func(schedule) bool) {
		s := newStencil(p)
		if s == nil || !implicitSchedules(k, s, laneMap{k.Lanes, s.Groups, s.sources, false}, yield) {
			return
		}
		// Planes leave no lane empty, and a strided sum over their points uses all of each cache line.
		if s.sources%k.Lanes != 0 || s.Pass == conv.BackwardWeights && s.step[2] > 1 {
			implicitSchedules(k, s, laneMap{1, s.Groups, s.sources, false}, yield)
		}
	}
}

// depthwise is implicitGEMM with another group in each lane.
func depthwise[T conv.Float](k *simd.Kernels[T], p conv.Problem) iter.Seq[schedule] {
	return func(yield func(schedule) bool) {
		const widestGroup = 16
		if s := newStencil(p); s != nil && p.Groups > 1 && min(s.sources, s.results) <= widestGroup {
			implicitSchedules(k, s, laneMap{k.Lanes, s.Groups, s.sources, true}, yield)
		}
	}
}

// implicit is a schedule of implicitGEMM or depthwise.
type implicit[T conv.Float] struct {
	k *simd.Kernels[T]
	*stencil
	sourceLanes, resultLanes laneMap
	mode                     simd.Mode
	panel                    int // vectors of result channels that lie together in a packed filter

	slabs                    slabs
	sourceFrame, resultFrame frame
	sourceBlocks             blocks
	resultBlocks             blocks
	parts                    int
}

func implicitSchedules[T conv.Float](k *simd.Kernels[T], s *stencil, sourceLanes laneMap, yield func(schedule) bool) bool {
	c := implicit[T]{
		k: k, stencil: s, parts: 1,
		sourceLanes: sourceLanes, resultLanes: laneMap{k.Lanes, s.Groups, s.results, sourceLanes.across},
	}
	switch {
	case sourceLanes.across && s.slides():
		c.mode = simd.Sliding
	case sourceLanes.across:
		c.mode = simd.Lanewise
	case s.Pass != conv.BackwardWeights && !sourceLanes.planar():
		c.mode = modeFor(k, s.sources)
	case s.Pass == conv.Forward && s.Dilation[2] == 1 && len(s.taps[2]) == s.Filter[2]:
		c.mode = modeFor(k, s.Filter[2])
	}
	c.panel = cut(c.resultLanes.vectors(s.results), k.Panel, 1).size
	depth := max(simd.MaxDepth*s.phases.Volume()/s.tapCounts().Volume(), 1)
	sourceCuts := cuts(s.sources, sourceLanes.perVector(), depth/4, depth/2, depth, 2*depth)
	resultCuts := cuts(s.results, c.panel*c.resultLanes.perVector(), 64, 128, 256, 512, 1024)
	for c.slabs = range slabsToTry(s.N, s.cells, 1, 24, 64, 128, 256, 512, 1024, 4096) {
		c.sourceFrame, c.resultFrame = s.sourceFrame(c.slabs.full()), s.resultFrame(c.slabs.full())
		for _, c.sourceBlocks = range sourceCuts {
			for _, c.resultBlocks = range resultCuts {
				if s.Pass != conv.BackwardWeights {
					if !yield(&implicitData[T]{implicit: c}) {
						return false
					}
					continue
				}
				for _, c.parts = range partsToTry(c.slabs.count(), c.filterBlocks(), s.Bytes(conv.W)) {
					if !yield(&implicitWeights[T]{implicit: c}) {
						return false
					}
				}
			}
		}
	}
	return true
}

// slides reports whether adjacent cells and adjacent taps both read adjacent points, and
// there is only one result channel to share the loads of those points.
func (s *stencil) slides() bool {
	return s.Pass != conv.BackwardWeights && s.results == 1 && s.Stride[2] == 1 && s.Dilation[2] == 1 &&
		len(s.taps[2]) == s.Filter[2] && 1 < s.Filter[2] && s.Filter[2] <= simd.MaxDepth && s.cells[2] > 3
}

func (c *implicit[T]) params() driver.Params {
	params := blocking(c.slabs, c.sourceBlocks, c.resultBlocks, c.parts)
	if c.sourceLanes.planar() {
		params += ",planar"
	}
	return params
}

// blocking names a schedule by its slab, the channels in a block of the source and of
// the result, and the parts of a sum.
func blocking(s slabs, sources, results blocks, parts int) driver.Params {
	text := fmt.Sprintf("slab=%dx%v,channels=%dx%d", s.images.size, s.full().extent, sources.size, results.size)
	if parts > 1 {
		text += fmt.Sprintf(",parts=%d", parts)
	}
	return driver.Params(text)
}

func (c *implicit[T]) filterBlocks() int {
	return c.sourceLanes.sets() * c.sourceBlocks.count * c.resultBlocks.count
}

// The elements of one vector's window, and the vectors in a block.
func (c *implicit[T]) sourceLen() int {
	return inLines[T](c.sourceFrame.points() * c.sourceLanes.lanes)
}
func (c *implicit[T]) resultLen() int     { return inLines[T](c.resultFrame.points() * c.k.Lanes) }
func (c *implicit[T]) sourceVectors() int { return c.sourceLanes.vectors(c.sourceBlocks.size) }
func (c *implicit[T]) resultVectors() int { return c.resultLanes.vectors(c.resultBlocks.size) }

// A block of a packed filter has a strip for each vector of result channels, and is fetched a panel at a time.
func (c *implicit[T]) stripLen() int {
	return inLines[T](c.sourceBlocks.size * c.Filter.Volume() * c.k.Lanes)
}

func (c *implicit[T]) panelLen() int { return c.panel * c.stripLen() }
func (c *implicit[T]) panelsOf(results int) int {
	return conv.CeilDiv(c.resultLanes.vectors(results), c.panel)
}

// burst returns the terms of one step, which are adjacent in the window: channels, or taps along a row.
func (c *implicit[T]) burst() (channels, taps int) {
	switch {
	case c.mode == simd.Sliding:
		return 1, c.Filter[2]
	case c.sourceLanes.planar():
		return 1, c.k.Terms(c.mode)
	}
	return c.k.Terms(c.mode), 1
}

// place returns where a channel's tap is in a strip, which is in the order of the kernel's terms.
func (c *implicit[T]) place(channel, tap int) int {
	terms, adjacent := c.burst()
	if c.Pass == conv.BackwardData {
		tap += adjacent - 1 - 2*(tap%adjacent) // its taps go leftwards through the window
	}
	return ((channel/terms*c.Filter.Volume()+tap)*terms + channel%terms) * c.k.Lanes
}

// tapTable pairs each tap's places in the source's windows and in a strip.
func (c *implicit[T]) tapTable(taps []placedTap) []simd.Pair {
	channels, adjacent := c.burst()
	leftmost := func(i int) placedTap {
		return slices.MinFunc(taps[i*adjacent:][:adjacent], func(a, b placedTap) int { return a.window - b.window })
	}
	leading, sourceLen := table(len(taps)/adjacent, leftmost), c.sourceLen()
	return tapTable(c.sourceBlocks.size/channels, leading, func(step int, t placedTap) simd.Pair {
		return simd.Pair{c.sourceLanes.offset(step*channels, sourceLen) + t.window, c.place(step*channels, t.filter)}
	})
}

// visit adds the moving of every slab of a tensor, so many times over, and returns the bytes of a block of it.
func (c *implicit[T]) visit(t *tally, f frame, m laneMap, channels blocks, rounds int) int {
	slabs, bytes := c.slabs.filled()*float64(rounds), frameBytes[T](f)
	cycles := frameCycles(c.k, f)
	if m.planar() {
		cycles = planeCycles(c.k, f)
	}
	t.moves += slabs * times(m.sets(), m.vectors(m.channels)) * cycles
	t.expected += slabs * times(m.groups, m.channels) * bytes
	t.revisited += slabs * times(m.sets(), m.vectors(m.channels), bytesOf[T](f.points()*m.lanes))
	return int(bytes) * m.vectors(channels.size) * m.lanes
}

// implicitTables is what every pass of an implicit schedule prepares.
type implicitTables[T conv.Float] struct {
	sourceWindow, resultWindow laneWindow[T]
	filter                     laneFilter[T]
	cellTable                  []simd.Pair // where each cell of a slab is in the two windows
	phaseTaps                  [][]placedTap
}

func (c *implicit[T]) tables() implicitTables[T] {
	lanes, full, from := c.k.Lanes, c.slabs.full(), c.sourceFrame
	taps := c.Filter.Volume()
	places := table(c.sourceBlocks.size*taps, func(i int) int { return c.place(i/taps, i%taps) })
	t := implicitTables[T]{
		sourceWindow: newLaneWindow(c.k, from, c.sourceLanes), resultWindow: newLaneWindow(c.k, c.resultFrame, c.resultLanes),
		filter: newLaneFilter(c.k, c.stencil, c.resultLanes, places), cellTable: make([]simd.Pair, 0, full.cells()),
	}
	sourcePitch, resultPitch := from.pitch(c.sourceLanes.lanes), scaled(c.resultFrame.pitch(lanes), c.phases)
	t.phaseTaps = c.tapsByPhase(func(axis, i int) int {
		return (c.taps[axis][i].shift - from.shift[axis]) / from.skip[axis] * sourcePitch[axis]
	})
	for axis := range sourcePitch {
		sourcePitch[axis] *= c.step[axis] / from.skip[axis]
	}
	for image := range full.images {
		source, result := image*from.extent.Volume()*c.sourceLanes.lanes, image*c.resultFrame.extent.Volume()*lanes
		for cell := range points(conv.Axes{}, full.extent) {
			t.cellTable = append(t.cellTable, simd.Pair{source + dot(cell, sourcePitch), result + dot(cell, resultPitch)})
		}
	}
	return t
}

// gatherBlock fills the windows of a block of channels, which lie a distance apart.
func (w *laneWindow[T]) gatherBlock(windows, tensor []T, distance int, v view, set, first, channels int) {
	for i := range w.vectors(channels) {
		w.gather(windows[i*distance:], tensor, v, set, first+i*w.perVector())
	}
}
