package simd

import "github.com/findconv/findconv/internal/conv"

// TransformKind is one of the three matrices of Winograd's algorithm along an axis. With
// n = m + r - 1 points, the m outputs of r taps are Reduce(Window(inputs) · Expand(taps)),
// and the taps' gradient is Reduce(Window(inputs) · Expand(the outputs' gradient)).
type TransformKind uint8

// The kinds.
const (
	Window TransformKind = iota // n inputs to n points
	Expand                      // 2 to n-1 values to n points
	Reduce                      // n points to 2 to n-1 values
)

// TransformID names a matrix. There are those for 4, 5, 6 and 8 points.
type TransformID struct {
	Kind            TransformKind
	Inputs, Outputs int
}

type transformRoutine[T conv.Float] func(dst, src, weights *T,
	dstPoint, srcPoint, run, tiles, dstTile, srcTile, lines, dstLine, srcLine int)

// Transform multiplies vectors by a small matrix, lane by lane.
type Transform[T conv.Float] struct {
	TransformID
	lanes   int
	weights []T
	routine transformRoutine[T]
}

// Transform returns the kernel for a matrix.
func (k *Kernels[T]) Transform(id TransformID) *Transform[T] {
	t := &Transform[T]{TransformID: id, lanes: k.Lanes, weights: make([]T, len(matrices[id]))}
	for i, w := range matrices[id] {
		t.weights[i] = T(w)
	}
	if k.asm != nil {
		t.routine = k.asm.transforms[id]
	}
	return t
}

// Grid counts the products that one Apply makes: lines of tiles of runs of adjacent vectors.
type Grid struct{ Lines, Tiles, Run int }

// Strides are the distances between a Grid's lines, its tiles, and the vectors of one product.
type Strides struct{ Line, Tile, Point int }

// Apply makes every product of the grid.
func (t *Transform[T]) Apply(g Grid, dst []T, to Strides, src []T, from Strides) {
	if t.routine == nil {
		t.twin(g, dst, to, src, from)
		return
	}
	end := g.Run*t.lanes - 1
	_ = dst[(g.Lines-1)*to.Line+(g.Tiles-1)*to.Tile+(t.Outputs-1)*to.Point+end]
	_ = src[(g.Lines-1)*from.Line+(g.Tiles-1)*from.Tile+(t.Inputs-1)*from.Point+end]
	t.routine(&dst[0], &src[0], &t.weights[0], to.Point, from.Point, g.Run, g.Tiles, to.Tile, from.Tile,
		g.Lines, to.Line, from.Line)
}

func (t *Transform[T]) twin(g Grid, dst []T, to Strides, src []T, from Strides) {
	for line := range g.Lines {
		for tile := range g.Tiles {
			dst, src := dst[line*to.Line+tile*to.Tile:], src[line*from.Line+tile*from.Tile:]
			for i := range t.Outputs {
				sums := dst[i*to.Point:][:g.Run*t.lanes]
				clear(sums)
				for j, w := range t.weights[i*t.Inputs:][:t.Inputs] {
					if w == 0 {
						continue
					}
					for lane, v := range src[j*from.Point:][:len(sums)] {
						sums[lane] += w * v
					}
				}
			}
		}
	}
}
