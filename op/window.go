package op

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/findconv/findconv/internal/window"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// PoolOption changes [MaxPool] or [AveragePool].
type PoolOption func(*poolSettings) error

type poolSettings struct {
	padEnd                  []int
	ceil, withoutPadInCount bool
}

// WithPoolPadEnd pads the end of each spatial axis by these amounts, and leaves the pad argument to its start.
func WithPoolPadEnd(pad ...int) PoolOption {
	pad = slices.Clone(pad)
	return func(s *poolSettings) error {
		s.padEnd = pad
		return nil
	}
}

// WithCeilMode rounds the output's size up, as PyTorch's ceil_mode does: the last window
// may hang over the end of the padding, so long as it starts before the end of the input.
func WithCeilMode() PoolOption {
	return func(s *poolSettings) error {
		s.ceil = true
		return nil
	}
}

// WithoutPadInCount makes [AveragePool] divide each sum by the number of the input's
// elements in its window, as PyTorch's count_include_pad=False does.
func WithoutPadInCount() PoolOption {
	return func(s *poolSettings) error {
		s.withoutPadInCount = true
		return nil
	}
}

// MaxPool is the greatest element in each window of x, which is [N, C] and then one to
// three spatial axes. The kernel, pad, stride and dilation have a number for each of
// those. A nil pad is zeros, a nil stride is the kernel, and a nil dilation is ones.
//
// A NaN is the greatest of its window, and the first of equal maxima gets the gradient.
// Padding is never chosen, so a window of nothing else is an error.
func MaxPool(
	x *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...PoolOption,
) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.MaxPool", &err)
	p, s, err := poolWindows(x, kernel, pad, stride, dilation, opts)
	switch {
	case err != nil:
		return nil, err
	case s.withoutPadInCount:
		return nil, errors.New("WithoutPadInCount applies only to AveragePool")
	case slices.Max(kernel) > window.MaxWindow:
		return nil, errors.Errorf("kernel %v is too large: the limit is %d along an axis",
			[]int(kernel), window.MaxWindow)
	case p.Window.Volume() > window.MaxWindow:
		return elementwise("MaxPool", p.String(), x, func(x *ir.Value) *ir.Value { return nn.Maxima(x, p) })
	}
	return maxPool("MaxPool", x, p)
}

// AveragePool is the mean of each window of x, with the arguments of [MaxPool].
// Padding counts as zeros, unless there is a [WithoutPadInCount].
func AveragePool(
	x *gorgonia.Node, kernel tensor.Shape, pad, stride []int, opts ...PoolOption,
) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.AveragePool", &err)
	p, s, err := poolWindows(x, kernel, pad, stride, nil, opts)
	if err != nil {
		return nil, err
	}
	if err := checkResampling(x.Shape(), p.Out[3-len(kernel):]); err != nil {
		return nil, err
	}
	var before, after conv.Axes
	if !s.withoutPadInCount {
		before = p.Pad
		copy(after[3-len(s.padEnd):], s.padEnd)
	}
	return elementwise("AveragePool", fmt.Sprint(p, before, after), x, func(x *ir.Value) *ir.Value {
		return nn.Averages(x, p, before, after)
	})
}

// AdaptiveAveragePool averages x, which is [N, C] and then one to three spatial axes, to the
// given size along those. As in PyTorch, output i of n covers the inputs from ⌊i·in/n⌋ up to ⌈(i+1)·in/n⌉.
func AdaptiveAveragePool(x *gorgonia.Node, size tensor.Shape) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.AdaptiveAveragePool", &err)
	shape, err := checkSpatial(x)
	if err != nil {
		return nil, err
	}
	sizes := slices.Clone([]int(size))
	if err := checkPerAxis("size", sizes, shape); err != nil {
		return nil, err
	}
	if err := checkResampling(shape, sizes); err != nil {
		return nil, err
	}
	return elementwise("AdaptiveAveragePool", fmt.Sprint(sizes), x, func(x *ir.Value) *ir.Value {
		return nn.AdaptiveAverages(x, sizes)
	})
}

// poolWindows checks a pool's arguments. The settings come back with the end pad filled in.
func poolWindows(
	x *gorgonia.Node, kernel, pad, stride, dilation []int, opts []PoolOption,
) (p window.Problem, s poolSettings, err error) {
	shape, err := checkSpatial(x)
	if err != nil {
		return p, s, err
	}
	err = applyOptions(&s, opts)
	if err := cmp.Or(err, checkPerAxis("kernel", kernel, shape), conv.CheckShape("kernel", kernel)); err != nil {
		return p, s, err
	}
	if len(stride) == 0 {
		stride = kernel
	}
	if len(s.padEnd) == 0 {
		s.padEnd = pad
	}
	// A convolution of one point has the same lists to check.
	c, err := conv.Layer{
		X: shape, W: append([]int{shape[1]}, slices.Repeat([]int{1}, 1+len(kernel))...), Groups: shape[1],
		Pad: pad, PadEnd: s.padEnd, Stride: stride, Dilation: dilation,
	}.Problem(conv.Forward)
	if err != nil {
		return p, s, err
	}
	p = window.Problem{
		N: c.N, C: c.C, In: c.In, Window: c.Filter, Stride: c.Stride, Dilation: c.Dilation, Pad: c.Pad, Out: c.Out,
	}
	var after conv.Axes
	copy(p.Window[3-len(kernel):], kernel)
	copy(after[3-len(s.padEnd):], s.padEnd)
	geometry := fmt.Sprintf("input %v with kernel %v, pad %v, end pad %v, stride %v and dilation %v",
		shape, kernel, pad, s.padEnd, stride, dilation)
	for axis := range p.Out {
		p.Out[axis] = countWindows(p, axis, after[axis], s.ceil)
		if p.Out[axis] < 1 {
			return p, s, errors.Errorf("%s: the window is larger than the padded input", geometry)
		}
	}
	if p.HasEmptyWindow() {
		return p, s, errors.Errorf("%s: a window holds nothing but padding", geometry)
	}
	return p, s, nil
}

// countWindows returns the output's size along an axis, which is 0 if no window fits.
func countWindows(p window.Problem, axis, padEnd int, ceil bool) int {
	length, stride := p.Pad[axis]+p.In[axis]+padEnd, p.Stride[axis]
	if ceil {
		length += stride - 1
	}
	if p.Window[axis]-1 > (length-1)/p.Dilation[axis] {
		return 0
	}
	count := (length-p.Extent(axis))/stride + 1
	if ceil && (count-1)*stride >= p.Pad[axis]+p.In[axis] {
		count--
	}
	return count
}
