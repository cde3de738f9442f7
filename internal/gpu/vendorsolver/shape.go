package vendorsolver

import (
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
)

// Large tensors and steps are left to our own kernels, since the libraries' mostly count bytes with 32 bits.
const (
	maxTensorBytes = math.MaxInt32
	maxStep        = 1024
)

// Shape is a pass as both libraries describe it: dense channels-first tensors with two or
// three spatial axes, the same padding at both ends of each, and no epilogue.
type Shape struct {
	Pass      conv.Pass
	Type      conv.Type
	Precision conv.Precision

	Sizes                 [3][]int // of each tensor, by conv.Role
	Pad, Stride, Dilation []int
	Groups                int
}

// Strides returns those of one of the tensors, in elements.
func (s Shape) Strides(r conv.Role) []int {
	strides, stride := make([]int, len(s.Sizes[r])), 1
	for axis, size := range slices.Backward(s.Sizes[r]) {
		strides[axis], stride = stride, stride*size
	}
	return strides
}

// Allows reports whether an algorithm keeps each output to its own window, and to the shape's precision.
// TF32 is at least as exact as FP16 and BF16.
func (s Shape) Allows(a Algorithm) bool {
	return !a.Transforms && !a.Narrows && (!a.TF32 || s.Precision != conv.Exact)
}

// ShapeOf returns a problem's shape, if it has one.
func ShapeOf(p conv.Problem) (Shape, bool) {
	if p.ChannelsLast || max(p.Bytes(conv.X), p.Bytes(conv.W), p.Bytes(conv.Y)) > maxTensorBytes {
		return Shape{}, false
	}
	for axis := range p.In {
		if p.Filter[axis] == 1 {
			p.Dilation[axis] = 1
		}
		if !isOrdinary(p, axis) {
			return Shape{}, false
		}
	}
	first := 0
	if p.In[0] == 1 && p.Filter[0] == 1 {
		first = 1
	}
	return Shape{
		Pass: p.Pass, Type: p.Type, Precision: p.Precision, Groups: p.Groups,
		Sizes: [3][]int{
			conv.X: append([]int{p.N, p.C}, p.In[first:]...),
			conv.W: append([]int{p.K, p.C / p.Groups}, p.Filter[first:]...),
			conv.Y: append([]int{p.N, p.K}, p.Out[first:]...),
		},
		Pad: p.Pad[first:], Stride: p.Stride[first:], Dilation: p.Dilation[first:],
	}, true
}

// isOrdinary reports whether an axis has the outputs that even padding gives, and no window wholly in that padding.
func isOrdinary(p conv.Problem, axis int) bool {
	if max(p.Stride[axis], p.Dilation[axis]) > maxStep {
		return false
	}
	reach := (p.Filter[axis] - 1) * p.Dilation[axis]
	last := p.In[axis] + 2*p.Pad[axis] - reach - 1 // place at which a window can start
	return p.Pad[axis] <= reach && last >= 0 && p.Out[axis] == last/p.Stride[axis]+1
}
