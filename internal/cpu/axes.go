package cpu

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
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
