package op

import (
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/nn"
	"github.com/findconv/findconv/internal/window"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// MaxPool2D is gorgonia.MaxPool2D: the greatest element in each window of x, which is
// [N, C, H, W]. A nil pad is zeros, and a nil stride is the kernel. A NaN is the
// greatest of its window. A window of nothing but padding gives the least finite
// number, and no gradient.
//
// Pad may hold four numbers, two for the height and then two for the width. As in
// Gorgonia, the second of each pair pads the start of the axis, and the first its end.
func MaxPool2D(x *gorgonia.Node, kernel tensor.Shape, pad, stride []int) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.MaxPool2D", &err)
	start, end := pad, pad
	switch len(pad) {
	case 0, 2:
	case 4:
		start, end = []int{pad[1], pad[3]}, []int{pad[0], pad[2]}
	default:
		return nil, errors.Errorf("pad %v has %d values: want 2 or 4", pad, len(pad))
	}
	p, err := poolProblem(x, 2, kernel, start, end, stride)
	if err != nil {
		return nil, err
	}
	return maxPool("MaxPool2D", x, p)
}

// MaxPool3D is [MaxPool2D] over three spatial axes: x is [N, C, D, H, W]. Pad holds
// one number for each, which must be less than the kernel's.
func MaxPool3D(x *gorgonia.Node, kernel tensor.Shape, pad, stride []int) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.MaxPool3D", &err)
	p, err := poolProblem(x, 3, kernel, pad, pad, stride)
	if err == nil {
		err = checkWindows(p)
	}
	if err != nil {
		return nil, err
	}
	return maxPool("MaxPool3D", x, p)
}

// poolProblem checks a pool as the depthwise convolution that has its windows.
func poolProblem(x *gorgonia.Node, rank int, kernel, pad, padEnd, stride []int) (window.Problem, error) {
	if _, err := checkPresent(gorgonia.Nodes{x}, "input"); err != nil {
		return window.Problem{}, err
	}
	shape := x.Shape()
	if err := checkRank(shape, rank); err != nil {
		return window.Problem{}, err
	}
	if len(kernel) != rank || slices.Min(kernel) < 1 {
		return window.Problem{}, errors.Errorf("kernel %v is wrong: want %d sizes of at least 1", kernel, rank)
	}
	if len(stride) == 0 {
		stride = kernel
	}
	p, err := conv.Layer{
		X: shape, W: append([]int{shape[1], 1}, kernel...), Groups: shape[1], Pad: pad, PadEnd: padEnd, Stride: stride,
	}.Problem(conv.Forward)
	return window.Problem{
		N: p.N, C: p.C, In: p.In, Window: p.Filter, Stride: p.Stride, Dilation: p.Dilation, Pad: p.Pad, Out: p.Out,
	}, errors.WithMessagef(err, "kernel %v, taken as a depthwise filter", kernel)
}

func checkWindows(p window.Problem) error {
	if p.Window.Volume() > window.MaxWindow {
		return errors.Errorf("kernel %v is too large: the limit is %d elements", p.Window, window.MaxWindow)
	}
	if p.HasEmptyWindow() {
		return errors.Errorf("pad %v leaves a window with nothing but padding: want less than the kernel, %v",
			p.Pad, p.Window)
	}
	return nil
}

func maxPool(name string, x *gorgonia.Node, p window.Problem) (*gorgonia.Node, error) {
	return addLayer(p.String(), gorgonia.Nodes{x}, func(t conv.Type) *nn.Layer {
		p.Type = t
		return nn.MaxPool(name, p, x.Shape())
	})
}

// GlobalAveragePool2D is gorgonia.GlobalAveragePool2D: the mean of each channel of x,
// which is [N, C, H, W], as [N, C, 1, 1]. Unlike there, it has a gradient.
func GlobalAveragePool2D(x *gorgonia.Node) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.GlobalAveragePool2D", &err)
	if _, err := checkPresent(gorgonia.Nodes{x}, "input"); err != nil {
		return nil, err
	}
	shape := x.Shape()
	if err := checkRank(shape, 2); err != nil {
		return nil, err
	}
	return addLayer("mean", gorgonia.Nodes{x}, func(t conv.Type) *nn.Layer {
		return nn.GlobalAveragePool("GlobalAveragePool2D", t, shape)
	})
}
