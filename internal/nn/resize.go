package nn

import (
	"slices"

	"github.com/findconv/findconv/internal/ir"
)

// Resizing is PyTorch's interpolation of a tensor's last axes.
type Resizing struct {
	Sizes []int
	// Factors, if not nil, are what the sizes were rounded down from. They then decide where the outputs lie.
	Factors      []float64
	Linear       bool // or else nearest
	AlignCorners bool
}

// Resize returns x with its last axes resized.
func Resize(x *ir.Value, r Resizing) *ir.Value {
	first := len(x.Shape) - len(r.Sizes)
	return eachAxis(x, slices.Concat(x.Shape[:first], r.Sizes), func(x *ir.Value, axis int) *ir.Value {
		if axis < first {
			return x
		}
		in, out := x.Shape[axis], r.Sizes[axis-first]
		step := float64(in) / float64(out) // from one output to the next, in inputs
		switch {
		case in == out:
			return x
		case r.AlignCorners:
			step = float64(in-1) / float64(max(out-1, 1))
		case r.Factors != nil:
			step = 1 / r.Factors[axis-first]
		}
		rows := make([][]ir.Tap, out)
		for o := range rows {
			switch {
			case !r.Linear:
				rows[o] = []ir.Tap{{Index: nearest(o, step, in, out), Weight: 1}}
			case r.AlignCorners:
				rows[o] = between(float64(o)*step, in)
			default:
				rows[o] = between((float64(o)+0.5)*step-0.5, in)
			}
		}
		return x.Resample(axis, rows)
	})
}

// nearest rounds as PyTorch does: in float32, which decides the outputs that lie right on an input.
func nearest(o int, step float64, in, out int) int {
	const exactInFloat32 = 1 << 24
	switch {
	case out == 2*in:
		return o / 2
	case max(in, out) > exactInFloat32:
		return min(int(float64(o)*step), in-1)
	}
	return min(int(float32(o)*float32(step)), in-1)
}

// between returns the taps of a linear interpolation at a position, which it keeps within an axis.
func between(position float64, size int) []ir.Tap {
	position = min(max(position, 0), float64(size-1))
	i := int(position)
	fraction := position - float64(i)
	if fraction == 0 {
		return []ir.Tap{{Index: i, Weight: 1}}
	}
	return []ir.Tap{{Index: i, Weight: 1 - fraction}, {Index: i + 1, Weight: fraction}}
}
