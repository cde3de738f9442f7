package winograd

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// tiling takes a window of vectors to Winograd's points or back, one axis at a time. The
// window is a grid of cells, each with as many interleaved tiles along an axis as the
// dilation. At each point the tiles' vectors lie together, in the order of the window.
type tiling[T conv.Float] struct {
	transforms [3]*simd.Transform[T] // nil along an axis that is left as it is
	last       int                   // the last axis that is not; those after it move as one
	inverse    bool
	lanes      int

	step, dilation conv.Axes // rows of the window from cell to cell, and within a tile
	pitch          conv.Axes // elements from row to row of the window
	tilePitch      conv.Axes // elements from tile to tile at a point
	pointPitch     conv.Axes // elements from point to point
}

// tilingShape is the part of a tiling that is known without its kernels.
type tilingShape struct {
	kind           simd.TransformKind
	points, values conv.Axes // of one tile, on the two sides of the transform
	cells          conv.Axes
	step, dilation conv.Axes
	inner          int // vectors at each place in the window
}

func (s *tilingShape) extent() (e conv.Axes) {
	for axis := range e {
		e[axis] = (s.cells[axis]-1)*s.step[axis] + s.values[axis]*s.dilation[axis]
	}
	return e
}

func (s *tilingShape) last() int {
	axis := 2
	for s.points[axis] == 1 {
		axis--
	}
	return axis
}

// spareVectors returns the memory that the axes before the last need for their results.
func (s *tilingShape) spareVectors() (n int) {
	row, extent := s.inner, s.extent()
	for axis := 2; axis >= 0; axis-- {
		if axis < s.last() {
			n += s.points[axis] * row
		}
		row *= extent[axis]
	}
	return n
}

// tilingCycles is the time to transform one window.
func tilingCycles[T conv.Float](k *simd.Kernels[T], s *tilingShape) (cycles float64) {
	extent, lines := s.extent(), 1.0
	vectors := grid.Times(s.inner, extent[0], extent[1], extent[2])
	for axis, points := range s.points {
		tiles := s.cells[axis] * s.dilation[axis]
		vectors *= float64(tiles*points) / float64(extent[axis])
		if points > 1 {
			cycles += vectors*float64(2+s.values[axis])*cost.CyclesPerWeight*k.CyclesPerFMA + lines*cost.CyclesPerCall
		}
		lines *= float64(tiles)
	}
	return cycles + vectors*cost.CyclesPerPoint
}

func newTiling[T conv.Float](k *simd.Kernels[T], s *tilingShape, pointLen int) *tiling[T] {
	t := &tiling[T]{last: s.last(), inverse: s.kind == simd.Reduce, lanes: k.Lanes, step: s.step, dilation: s.dilation}
	row, tile, extent := s.inner*k.Lanes, s.inner*k.Lanes, s.extent()
	for axis := 2; axis >= 0; axis-- {
		t.pitch[axis], t.tilePitch[axis], t.pointPitch[axis] = row, tile, pointLen
		row, tile, pointLen = row*extent[axis], tile*s.cells[axis]*s.dilation[axis], pointLen*s.points[axis]
		id := simd.TransformID{Kind: s.kind, Inputs: s.values[axis], Outputs: s.points[axis]}
		if t.inverse {
			id.Inputs, id.Outputs = id.Outputs, id.Inputs
		}
		if s.points[axis] > 1 {
			t.transforms[axis] = k.Transform(id)
		}
	}
	return t
}

// lines is some windows of the remaining axes: one for each point of the axis before.
type lines struct{ count, windowStride, pointStride int }

// apply transforms the first cells of a window.
func (t *tiling[T]) apply(window, points, spare []T, cells conv.Axes) {
	t.along(0, window, points, spare, &cells, lines{count: 1})
}

func (t *tiling[T]) along(axis int, window, points, spare []T, cells *conv.Axes, l lines) {
	row, dilation, transform := t.pitch[axis], t.dilation[axis], t.transforms[axis]
	if axis == t.last {
		t.multiply(transform, simd.Grid{Lines: l.count, Tiles: cells[axis], Run: dilation * row / t.lanes},
			window, simd.Strides{Line: l.windowStride, Tile: t.step[axis] * row, Point: dilation * row},
			points, simd.Strides{Line: l.pointStride, Tile: dilation * row, Point: t.pointPitch[axis]})
		return
	}
	for cell := range cells[axis] {
		for phase := range dilation {
			window, points := window[(cell*t.step[axis]+phase)*row:], points[(cell*dilation+phase)*t.tilePitch[axis]:]
			if transform == nil {
				t.along(axis+1, window, points, spare, cells, l)
				continue
			}
			for line := range l.count {
				t.through(axis, window[line*l.windowStride:], points[line*l.pointStride:], spare, cells)
			}
		}
	}
}

// through takes one tile's rows along an axis, by way of the spare memory, through the axes after it.
func (t *tiling[T]) through(axis int, window, points, spare []T, cells *conv.Axes) {
	row, transform := t.pitch[axis], t.transforms[axis]
	count := max(transform.Inputs, transform.Outputs)
	rest := func() {
		t.along(axis+1, spare, points, spare[count*row:], cells, lines{count, row, t.pointPitch[axis]})
	}
	if t.inverse {
		rest()
	}
	t.multiply(transform, simd.Grid{Lines: 1, Tiles: 1, Run: row / t.lanes},
		window, simd.Strides{Point: t.dilation[axis] * row}, spare, simd.Strides{Point: row})
	if !t.inverse {
		rest()
	}
}

func (t *tiling[T]) multiply(
	transform *simd.Transform[T], g simd.Grid, values []T, v simd.Strides, points []T, p simd.Strides,
) {
	if t.inverse {
		transform.Apply(g, values, v, points, p)
	} else {
		transform.Apply(g, points, p, values, v)
	}
}
