package winograd

import (
	"iter"
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
)

const (
	// maxContrast is how many times greater than an output's own window its tile may be.
	maxContrast = 16
	// maxMagnitude is the greatest value that is transformed. Larger ones mark missing data, or may overflow.
	maxMagnitude = 0x1p40

	pixelsPerUnit = 4096
)

// screen finds the results that Winograd would get wrong. Its rounding error grows with the
// greatest value in a tile, and so swamps an output whose own window holds far smaller ones.
//
// The screen works on magnitude maps, which hold each pixel's greatest magnitude over a group's
// channels. They lie in the workspace as images with one channel to a group.
type screen[T conv.Float] struct {
	*blocking[T]
	slabs grid.Slabs // of cells, each a unit of work

	sourceFrame stencil.Frame
	// The rest is set by prepare.
	sourceWindow, resultWindow stencil.LaneWindow[T]
	taps, steps                []simd.Pair
	job                        work.Job
	laneRows, pixelRows        []int // of the transpose in foldedPiece
}

func (c *blocking[T]) screen() *screen[T] {
	s := &screen[T]{blocking: c, slabs: grid.CutSlabs(c.N, c.tileGrid(), pixelsPerUnit/c.span.Volume())}
	full := s.slabs.Full()
	s.sourceFrame = c.frame(sourceSide)
	s.sourceFrame.Images, s.sourceFrame.ChannelsLast = full.Images, false // the maps are planes
	for axis, cells := range full.Extent {
		s.sourceFrame.Extent[axis] = cells*c.span[axis] + (c.Filter[axis]-1)*c.dilation[axis]
	}
	return s
}

func (s *screen[T]) prepare() *screen[T] {
	// The result's map has the source's layout, so that one offset serves both.
	resultFrame, maps := s.frame(resultSide), stencil.LaneMap{Lanes: 1, Groups: s.Groups, Channels: 1}
	resultFrame.Images, resultFrame.Extent = s.sourceFrame.Images, s.sourceFrame.Extent
	s.sourceWindow = stencil.NewLaneWindow(s.k, s.sourceFrame, maps)
	s.resultWindow = stencil.NewLaneWindow(s.k, resultFrame, maps)
	if s.Pass == conv.BackwardWeights {
		s.taps = grid.Table(s.Filter.Volume(), func(i int) simd.Pair {
			return simd.Pair{s.offset(0, grid.Scaled(grid.PointAt(i, s.Filter), s.dilation)), i * s.k.Lanes}
		})
		s.steps = grid.Strided(conv.CeilDiv(s.sourceFrame.Points()-s.taps[len(s.taps)-1][0], s.k.Lanes),
			s.k.Lanes, s.k.Lanes)
	}
	if s.ChannelsLast {
		s.laneRows, s.pixelRows = grid.Multiples(s.k.Lanes, foldedPixels), grid.Multiples(foldedPixels, s.k.Lanes)
	}
	length := s.sourceFrame.Points() + s.k.Lanes // the last vector of a sum may overhang
	s.job = work.Job{
		Units: s.units(), Cycles: 2 * cost.CyclesPerScalar * float64(s.mapLen(s.Result)),
		Tiles: []int{length, length, len(s.taps) * s.k.Lanes, length, length},
	}
	return s
}

func (s *screen[T]) units() int { return s.Groups * s.slabs.Count() }

// offset returns where a point of an image is in a slab's window.
func (s *screen[T]) offset(image int, at conv.Axes) int {
	return image*s.sourceFrame.Extent.Volume() + grid.IndexOf(at, s.sourceFrame.Extent)
}

func (s *screen[T]) mapLen(size conv.Axes) int { return s.N * s.Groups * size.Volume() }

func (s *screen[T]) workspace() int {
	elements := s.mapLen(s.Source)
	if s.Pass == conv.BackwardWeights {
		elements += s.mapLen(s.Result) + s.units()*(s.Filter.Volume()+1)
	}
	return cost.BytesOf[T](elements)
}

// screeningCycles estimates the time to make the maps and to look them over.
func screeningCycles[T conv.Float](s *stencil.Stencil) float64 {
	bytes := grid.Times(s.N, s.Groups, s.Sources, cost.BytesOf[T](s.Source.Volume()))
	pixels := grid.Times(s.N, s.Groups, s.Result.Volume())
	if s.Pass == conv.BackwardWeights {
		bytes += float64(s.Bytes(conv.Y))
	}
	return bytes*cost.CyclesPerExpectedByte + pixels*2*cost.CyclesPerScalar
}

// screenWorker looks over slabs of the maps.
type screenWorker[T conv.Float] struct {
	*screen[T]
	sourceMaps []T
	atRisk     *slabSet // for forward and backward-data
	// For backward-weights. Each unit has a total for each tap, and then one for its tiles.
	resultMaps, totals []T

	// The thread's windows all have the layout of the source's frame.
	source, result, sums []T
	spare                [2][]T
}

func (w screenWorker[T]) Work(tiles work.Tiles[T], thread *work.Thread) {
	w.source, w.result, w.sums, w.spare = tiles[0], tiles[1], tiles[2], [2][]T{tiles[3], tiles[4]}
	for unit := range thread.Units {
		group, b := unit/w.slabs.Count(), w.slabs.At(unit%w.slabs.Count())
		clear(w.source)
		w.sourceWindow.Gather(w.source, w.sourceMaps, w.sourceWindow.Over(b), group, 0)
		if w.Pass == conv.BackwardWeights {
			w.weighTaps(unit, group, b)
		} else {
			w.markTiles(group, b)
		}
	}
}

// boxMaxima returns, at each point of a window, its greatest value in the dilated box that starts
// there. Some side of the box must be over 1. The result is in spare memory.
func (w *screenWorker[T]) boxMaxima(window []T, box conv.Axes) []T {
	window = window[:w.sourceFrame.Points()]
	for axis, pitch := range w.sourceFrame.Pitch(1) {
		if count, stride := box[axis], pitch*w.dilation[axis]; count > 1 {
			maxima := w.spare[0][:len(window)-(count-1)*stride]
			w.k.Greatest(maxima, window, count, stride)
			window, w.spare[0], w.spare[1] = maxima, w.spare[1], w.spare[0]
		}
	}
	return window
}

// outputs returns the extent of a slab's outputs, and where they start in the result.
func (s *screen[T]) outputs(b grid.Slab) (origin, extent conv.Axes) {
	origin = grid.Scaled(b.Origin, s.span)
	return origin, grid.Inside(origin, grid.Ones, grid.Scaled(b.Extent, s.span), s.Result).Extent()
}

// tileOrigins visits the first output of each tile among some outputs.
func (s *screen[T]) tileOrigins(extent conv.Axes) iter.Seq[conv.Axes] {
	return func(yield func(conv.Axes) bool) {
		// A cell's tiles start at its first few outputs.
		next := func(axis, i int) int {
			i++
			if s.dilation[axis] == 1 || i%s.span[axis] == s.dilation[axis] {
				i += s.span[axis] - s.dilation[axis]
			}
			return i
		}
		for d := 0; d < extent[0]; d = next(0, d) {
			for h := 0; h < extent[1]; h = next(1, h) {
				for x := 0; x < extent[2]; x = next(2, x) {
					if !yield(conv.Axes{d, h, x}) {
						return
					}
				}
			}
		}
	}
}

// markOutputs adds to a set the outputs of forward or backward-data whose tiles are unsafe.
func (s *screen[T]) markOutputs(t *stencil.Tensors[T], atRisk *slabSet) error {
	if err := s.fillMaps(t, t.Workspace, t.Source, s.Sources, s.Source); err != nil {
		return err
	}
	return work.Run(t.Limit, s.job, screenWorker[T]{screen: s, sourceMaps: t.Workspace, atRisk: atRisk})
}

func (w *screenWorker[T]) markTiles(group int, b grid.Slab) {
	windows := w.boxMaxima(w.source, w.Filter)
	origin, extent := w.outputs(b)
	for image := range b.Images {
		// Most images are even all over, which saves looking at each tile.
		if w.atRisk.overflowed() || w.even(windows[w.offset(image, conv.Axes{}):], extent, grid.Ones) {
			continue
		}
		for first := range w.tileOrigins(extent) {
			tile := grid.Inside(first, w.dilation, w.tile, extent).Extent()
			if w.even(windows[w.offset(image, first):], tile, w.dilation) {
				continue
			}
			for at := range grid.Points(conv.Axes{}, tile) {
				for axis := range at {
					at[axis] = origin[axis] + first[axis] + at[axis]*w.dilation[axis]
				}
				w.atRisk.add(group, b.Image+image, at)
			}
			if w.atRisk.overflowed() {
				return
			}
		}
	}
}

// even reports whether some outputs, a step apart, may share a tile, given their windows' greatest magnitudes.
func (s *screen[T]) even(windows []T, extent, step conv.Axes) bool {
	least, greatest := T(math.Inf(1)), T(0)
	pitch := grid.Scaled(s.sourceFrame.Pitch(1), step)
	for d := range extent[0] {
		for h := range extent[1] {
			row := windows[d*pitch[0]+h*pitch[1]:][:(extent[2]-1)*pitch[2]+1]
			for i := 0; i < len(row); i += pitch[2] {
				v := row[i]
				if v < least {
					least = v
				}
				if !(v <= greatest) {
					if !(v <= maxMagnitude) {
						return false
					}
					greatest = v
				}
			}
		}
	}
	return greatest <= maxContrast*least
}

// tapsAreSafe is the screen for backward-weights, whose error grows with the products of whole tiles of x
// and y. Those must not be far greater than the products that any one tap sums.
func (s *screen[T]) tapsAreSafe(t *stencil.Tensors[T]) (bool, error) {
	xs, rest := t.Workspace[:s.mapLen(s.Source)], t.Workspace[s.mapLen(s.Source):]
	ys, sums := rest[:s.mapLen(s.Result)], rest[s.mapLen(s.Result):]
	if err := s.fillMaps(t, xs, t.Source, s.Sources, s.Source); err != nil {
		return false, err
	}
	if err := s.fillMaps(t, ys, t.Result, s.Results, s.Result); err != nil {
		return false, err
	}
	taps := len(s.taps)
	err := work.Run(t.Limit, s.job, screenWorker[T]{screen: s, sourceMaps: xs, resultMaps: ys, totals: sums})
	if err != nil {
		return false, err
	}
	for group := range s.Groups {
		total := func(i int) (sum float64) {
			for slab := range s.slabs.Count() {
				sum += float64(sums[(group*s.slabs.Count()+slab)*(taps+1)+i])
			}
			return sum
		}
		tiles := total(taps)
		for tap := range taps {
			if !(tiles <= maxContrast*total(tap)) {
				return false, nil
			}
		}
	}
	return true, nil
}

func (w *screenWorker[T]) weighTaps(unit, group int, b grid.Slab) {
	v, taps := w.resultWindow.Over(b), len(w.taps)
	_, v.Valid.Hi = w.outputs(b)
	clear(w.result)
	w.resultWindow.Gather(w.result, w.resultMaps, v, group, 0)
	w.tapProducts(w.totals[unit*(taps+1):][:taps])
	w.totals[unit*(taps+1)+taps] = w.tileProducts(b)
}

// tapProducts correlates the two maps.
func (w *screenWorker[T]) tapProducts(sums []T) {
	w.k.Contract(&simd.Contraction[T]{
		A: w.source, B: w.result, C: w.sums, Rows: w.taps, Columns: oneColumn, Steps: w.steps, Mode: simd.Lanewise,
	})
	for tap := range sums {
		sums[tap] = T(work.Total(w.sums[tap*w.k.Lanes:][:w.k.Lanes]))
	}
}

var oneColumn = []simd.Pair{{}}

// tileProducts sums the products of each tile's greatest x and y. It is NaN if one is past maxMagnitude.
func (w *screenWorker[T]) tileProducts(b grid.Slab) (sum T) {
	xs := w.source[:copy(w.source, w.boxMaxima(w.source, w.points))]
	ys := w.boxMaxima(w.result, w.tile)
	_, extent := w.outputs(b)
	for first := range w.tileOrigins(extent) {
		for image := range b.Images {
			i := w.offset(image, first)
			if !(xs[i] <= maxMagnitude && ys[i] <= maxMagnitude) {
				return T(math.NaN())
			}
			sum += xs[i] * ys[i]
		}
	}
	return sum
}
