package cpu

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// points visits the box [lo, hi) in row-major order.
func points(lo, hi conv.Axes) iter.Seq[conv.Axes] {
	return func(yield func(conv.Axes) bool) {
		for d := lo[0]; d < hi[0]; d++ {
			for h := lo[1]; h < hi[1]; h++ {
				for w := lo[2]; w < hi[2]; w++ {
					if !yield(conv.Axes{d, h, w}) {
						return
					}
				}
			}
		}
	}
}

// indexOf returns the row-major index of a point.
func indexOf(at, size conv.Axes) int { return (at[0]*size[1]+at[1])*size[2] + at[2] }

// pointAt undoes indexOf.
func pointAt(index int, size conv.Axes) conv.Axes {
	return conv.Axes{index / size[2] / size[1], index / size[2] % size[1], index % size[2]}
}

func dot(a, b conv.Axes) int { return a[0]*b[0] + a[1]*b[1] + a[2]*b[2] }

// scaled multiplies axis by axis.
func scaled(a, b conv.Axes) conv.Axes { return conv.Axes{a[0] * b[0], a[1] * b[1], a[2] * b[2]} }

// box is the points from lo up to hi.
type box struct{ lo, hi conv.Axes }

// inside returns the points i of an extent for which origin + i·step is within a size.
func inside(origin, step, extent, size conv.Axes) (b box) {
	for axis := range origin {
		b.lo[axis] = min(conv.CeilDiv(max(-origin[axis], 0), step[axis]), extent[axis])
		b.hi[axis] = min(conv.CeilDiv(max(size[axis]-origin[axis], 0), step[axis]), extent[axis])
	}
	return b
}

func (b box) extent() conv.Axes {
	return conv.Axes{b.hi[0] - b.lo[0], b.hi[1] - b.lo[1], b.hi[2] - b.lo[2]}
}

func (b box) contains(other box) bool {
	for axis := range b.lo {
		if other.lo[axis] < b.lo[axis] || other.hi[axis] > b.hi[axis] {
			return false
		}
	}
	return true
}

// table returns n entries.
func table[E any](n int, entry func(i int) E) []E {
	entries := make([]E, n)
	for i := range entries {
		entries[i] = entry(i)
	}
	return entries
}

// strided returns a table of n pairs whose members rise by the given strides.
func strided(n, first, second int) []simd.Pair {
	return table(n, func(i int) simd.Pair { return simd.Pair{i * first, i * second} })
}

func multiples(n, step int) []int { return table(n, func(i int) int { return i * step }) }
