package cpu

import (
	"fmt"
	"iter"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
)

// winograd transforms tiles of all three tensors to a few points an axis, where the
// convolution is one matrix product for each point. It tries the given numbers of points.
func winograd[T conv.Float](choices ...int) algorithm[T] {
	return func(k *simd.Kernels[T], p conv.Problem) iter.Seq[schedule] {
		return func(yield func(schedule) bool) {
			s := newStencil(p)
			if s == nil || !tileable(s) {
				return
			}
			fallbacks := newFallbacks(k, p)
			if fallbacks == nil {
				return
			}
			for _, points := range pointsToTry(p.Filter, choices) {
				if !newWinograd(k, s, points, fallbacks).yieldBlocks(yield) {
					return
				}
			}
		}
	}
}

// maxInterleaved bounds the tiles that dilation puts in one cell.
const maxInterleaved = 1024

// tileable reports whether a tile may stand for its outputs' windows.
func tileable(s *stencil) bool {
	for axis, taps := range s.Filter {
		// Under very wide padding, the last tile would take in values that are in no window.
		unmet := s.Pass == conv.BackwardData && s.Out[axis] > s.In[axis]+s.Pad[axis]
		if s.Causal(axis) || unmet && taps > 1 {
			return false
		}
	}
	return s.Stride == ones && s.Filter != ones && times(s.Dilation[:]...) <= maxInterleaved
}

// pointsToTry gives each axis that the filter spans one of the choices. With three
// such axes the first may take fewer points, which makes a block smaller.
func pointsToTry(filter conv.Axes, choices []int) (list []conv.Axes) {
	for _, n := range choices {
		if slices.Max(filter[:]) >= n {
			continue
		}
		points := ones
		for axis, taps := range filter {
			if taps > 1 {
				points[axis] = n
			}
		}
		list = append(list, points)
		for _, fewer := range []int{4, 6} {
			if filter[0] < fewer && fewer < n && !slices.Contains(filter[:], 1) {
				list = append(list, conv.Axes{fewer, n, n})
			}
		}
	}
	return list
}

// The tensors of a stencil.
const (
	sourceSide = iota
	filterSide
	resultSide
	sides
)

// winogradSchedule cuts the products along three axes: slabs of cells, source channels
// and result channels. Each tensor has two of them, and the pass sums over the one that
// its result lacks. A unit of work keeps a block of the result in the cache, at all points.
type winogradSchedule[T conv.Float] struct {
	k *simd.Kernels[T]
	*stencil
	points, tile   conv.Axes
	dilation, span conv.Axes // of a cell, in tiles and in outputs
	mode           simd.Mode
	a, b, c        int // the side that is each array of the contraction

	slabs                      slabs
	sourceBlocks, resultBlocks blocks
	parts                      int
	// A shared operand is transformed once, into the workspace, and not by each unit that needs it.
	shared [sides]bool

	// What it takes to transform a vector of a slab, or a chunk of the filter.
	vectorCycles, vectorBytes [sides]float64
	windowLen                 [sides]int
	spareLen                  int

	screening float64 // cycles
	fallbacks func() fallbacks[T]
}

func newWinograd[T conv.Float](k *simd.Kernels[T], s *stencil, points conv.Axes, f func() fallbacks[T]) *winogradSchedule[T] {
	c := &winogradSchedule[T]{k: k, stencil: s, points: points, dilation: ones, a: sourceSide, b: filterSide, c: resultSide}
	if s.Pass == conv.BackwardWeights {
		c.b, c.c = c.c, c.b
	} else {
		c.mode = modeFor(k, s.sources)
	}
	for axis, taps := range s.Filter {
		if c.tile[axis] = points[axis] - taps + 1; taps > 1 {
			c.dilation[axis] = s.Dilation[axis]
		}
	}
	c.span = scaled(c.tile, c.dilation)
	c.screening, c.fallbacks = screeningCycles[T](s), f
	return c
}

// tileGrid returns the cells that cover an image of the result.
func (c *winogradSchedule[T]) tileGrid() (cells conv.Axes) {
	for axis := range cells {
		cells[axis] = conv.CeilDiv(c.result[axis], c.span[axis])
	}
	return cells
}

func (c *winogradSchedule[T]) yieldBlocks(yield func(schedule) bool) bool {
	sizes := []int{8, 16, 32, 64, 128, 256}
	for i := range sizes {
		sizes[i] /= c.dilation.Volume()
	}
	lanes := c.k.Lanes
	sourceCuts, resultCuts := cuts(c.sources, lanes, 16, 32, 64, 128, 256), cuts(c.results, lanes, 16, 32, 64, 128, 256)
	for c.slabs = range slabsToTry(c.N, c.tileGrid(), sizes...) {
		c.measureTransforms()
		for _, c.sourceBlocks = range sourceCuts {
			for _, c.resultBlocks = range resultCuts {
				if !c.yieldSharing(yield) {
					return false
				}
			}
		}
	}
	return true
}

func (c *winogradSchedule[T]) yieldSharing(yield func(schedule) bool) bool {
	if bytesOf[T](c.blockLen(c.c)) > level2 && c.resultBlocks.size > 16 {
		return true // the sums would leave the cache, and a narrower block has been tried
	}
	partsList := []int{1}
	if c.Pass == conv.BackwardWeights {
		partsList = partsToTry(c.slabs.count(), c.blockCount(filterSide), c.Bytes(conv.W))
	}
	for _, c.parts = range partsList {
		for choice := range 4 {
			c.shared[c.a], c.shared[c.b] = choice&1 != 0, choice&2 != 0
			if (!c.shared[c.a] || c.canShare(c.a)) && (!c.shared[c.b] || c.canShare(c.b)) && !yield(new(*c)) {
				return false
			}
		}
	}
	return true
}

// canShare reports whether several units need each block of an operand, and all of them fit the workspace.
func (c *winogradSchedule[T]) canShare(side int) bool {
	elements := times(c.blockCount(side), c.blockLen(side))
	if side == filterSide {
		elements -= times(4, c.Len(conv.W)) // F(4×4, 3×3)'s packed filter
	}
	return c.counts()[missingAxis(side)] > 1 && elements <= maxSharedElements
}

func (c *winogradSchedule[T]) params() driver.Params {
	params := driver.Params(fmt.Sprintf("tile=%v,", c.tile)) + blocking(c.slabs, c.sourceBlocks, c.resultBlocks, c.parts)
	for side, name := range [sides]driver.Params{"source", "filter", "result"} {
		if c.shared[side] {
			params += ",shared-" + name
		}
	}
	return params
}

// The axes of the products.
const (
	resultAxis = iota
	slabAxis
	sourceAxis
)

// missingAxis returns the axis that a side does not have, which is how the axes are numbered.
func missingAxis(side int) int { return side }

// counts returns the blocks along each axis.
func (c *winogradSchedule[T]) counts() conv.Axes {
	return conv.Axes{resultAxis: c.resultBlocks.count, slabAxis: c.slabs.count(), sourceAxis: c.sourceBlocks.count}
}

func (c *winogradSchedule[T]) blockCount(side int) int {
	counts := c.counts()
	counts[missingAxis(side)] = 1
	return c.Groups * counts.Volume()
}

// A transformed block is [point][vector][item][lane]. Its lanes are result channels, but
// for the source's. Its items are tiles, or for the filter source channels.
func (c *winogradSchedule[T]) vectors(side int) int {
	if side == sourceSide {
		return conv.CeilDiv(c.sourceBlocks.size, c.k.Lanes)
	}
	return conv.CeilDiv(c.resultBlocks.size, c.k.Lanes)
}

func (c *winogradSchedule[T]) items(side int) int {
	if side == filterSide {
		return conv.RoundUp(c.sourceBlocks.size, c.k.Lanes)
	}
	return c.slabs.full().cells() * c.dilation.Volume()
}

func (c *winogradSchedule[T]) vectorLen(side int) int { return c.items(side) * c.k.Lanes }
func (c *winogradSchedule[T]) pointLen(side int) int {
	return inLines[T](c.vectors(side) * c.vectorLen(side))
}
func (c *winogradSchedule[T]) blockLen(side int) int { return c.points.Volume() * c.pointLen(side) }

// shape describes a side's transform of one image of a slab, or of as many source channels of the filter as lanes.
func (c *winogradSchedule[T]) shape(side int) *tilingShape {
	s := &tilingShape{simd.Expand, c.points, c.tile, c.slabs.full().extent, c.span, c.dilation, 1}
	switch side {
	case sourceSide:
		s.kind, s.values = simd.Window, c.points
	case filterSide:
		s.values, s.cells, s.dilation, s.inner = c.Filter, ones, ones, c.k.Lanes
	}
	if side == c.c {
		s.kind = simd.Reduce
	}
	return s
}

// frame covers one image of a slab.
func (c *winogradSchedule[T]) frame(side int) frame {
	f := frame{size: c.result, images: 1, extent: c.shape(side).extent(), step: c.span, skip: ones}
	if side == sourceSide {
		f.size = c.source
		for axis, pad := range c.Pad {
			if f.shift[axis] = -pad; c.Pass == conv.BackwardData {
				f.shift[axis] = pad - (c.Filter[axis]-1)*c.dilation[axis]
			}
		}
	}
	return f
}

// tiles returns a thread's window and block for each side, and its spare memory.
func (c *winogradSchedule[T]) tiles() (tiles [2*sides + 1]int) {
	for side := range sides {
		if tiles[side] = c.windowLen[side]; !c.shared[side] {
			tiles[sides+side] = c.blockLen(side)
		}
	}
	tiles[2*sides] = c.spareLen
	return tiles
}

func (c *winogradSchedule[T]) sharedLen(side int) int {
	if !c.shared[side] {
		return 0
	}
	return c.blockCount(side) * c.blockLen(side)
}

// keeper returns the operand that consecutive units have in common. If the sum has just one
// block, and the operand is not shared, a thread keeps it from unit to unit.
func (c *winogradSchedule[T]) keeper() int {
	if c.shared[c.b] && !c.shared[c.a] {
		return c.a
	}
	return c.b
}
