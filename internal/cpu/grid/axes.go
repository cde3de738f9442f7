// Package grid indexes three-dimensional grids, and cuts them into the blocks that threads work on.
package grid

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// Points visits the box [lo, hi) in row-major order.
func Points(lo, hi conv.Axes) iter.Seq[conv.Axes] {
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

// IndexOf returns the row-major index of a point.
func IndexOf(at, size conv.Axes) int { return (at[0]*size[1]+at[1])*size[2] + at[2] }

// PointAt undoes indexOf.
func PointAt(index int, size conv.Axes) conv.Axes {
	return conv.Axes{index / size[2] / size[1], index / size[2] % size[1], index % size[2]}
}

// Dot returns the sum of the products along each axis.
func Dot(a, b conv.Axes) int { return a[0]*b[0] + a[1]*b[1] + a[2]*b[2] }

// Scaled multiplies axis by axis.
func Scaled(a, b conv.Axes) conv.Axes { return conv.Axes{a[0] * b[0], a[1] * b[1], a[2] * b[2]} }

// Box is the points from lo up to hi.
type Box struct{ Lo, Hi conv.Axes }

// Inside returns the points i of an extent for which origin + i·step is within a size.
func Inside(origin, step, extent, size conv.Axes) (b Box) {
	for axis := range origin {
		b.Lo[axis] = min(conv.CeilDiv(max(-origin[axis], 0), step[axis]), extent[axis])
		b.Hi[axis] = min(conv.CeilDiv(max(size[axis]-origin[axis], 0), step[axis]), extent[axis])
	}
	return b
}

// Extent returns the points along each axis.
func (b Box) Extent() conv.Axes {
	return conv.Axes{b.Hi[0] - b.Lo[0], b.Hi[1] - b.Lo[1], b.Hi[2] - b.Lo[2]}
}

// Contains reports whether the other box lies within this one.
func (b Box) Contains(other Box) bool {
	for axis := range b.Lo {
		if other.Lo[axis] < b.Lo[axis] || other.Hi[axis] > b.Hi[axis] {
			return false
		}
	}
	return true
}

// Table returns n entries.
func Table[E any](n int, entry func(i int) E) []E {
	entries := make([]E, n)
	for i := range entries {
		entries[i] = entry(i)
	}
	return entries
}

// Strided returns a table of n pairs whose members rise by the given strides.
func Strided(n, first, second int) []simd.Pair {
	return Table(n, func(i int) simd.Pair { return simd.Pair{i * first, i * second} })
}

// Multiples returns 0, step, 2·step and so on, n in all.
func Multiples(n, step int) []int { return Table(n, func(i int) int { return i * step }) }

// Ones is 1 along each axis.
var Ones = conv.Axes{1, 1, 1}

// Modulo returns the remainder that is never negative.
func Modulo(a, b int) int { return (a%b + b) % b }

// Times multiplies counts without overflow.
func Times(counts ...int) float64 {
	product := 1.0
	for _, n := range counts {
		product *= float64(n)
	}
	return product
}
