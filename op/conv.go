package op

import (
	"fmt"
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Conv1D is [Conv2D] over one spatial axis: x is [N, C, W].
//
// gorgonia.Conv1d takes four axes, and is [Conv2D] with a kernel of {1, k}.
func Conv1D(
	x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...Option,
) (*gorgonia.Node, error) {
	return family{name: "Conv1D", rank: 1}.build(x, w, kernel, pad, stride, dilation, opts)
}

// Conv2D convolves x, of shape [N, C, H, W], with the filters w, of shape
// [K, C/groups, kernel...], and returns a node of shape [N, K, H', W'].
//
// Kernel, pad, stride and dilation hold one number for each spatial axis. A nil
// kernel is read from w, a nil pad is zeros, and a nil stride or dilation is ones.
// Along each axis the output's size is
//
//	(size + 2*pad - dilation*(kernel-1) - 1)/stride + 1
func Conv2D(
	x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...Option,
) (*gorgonia.Node, error) {
	return family{name: "Conv2D", rank: 2}.build(x, w, kernel, pad, stride, dilation, opts)
}

// Conv3D is [Conv2D] over three spatial axes: x is [N, C, D, H, W].
func Conv3D(
	x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...Option,
) (*gorgonia.Node, error) {
	return family{name: "Conv3D", rank: 3}.build(x, w, kernel, pad, stride, dilation, opts)
}

// ConvTranspose1D is [ConvTranspose2D] over one spatial axis: x is [N, C, W].
func ConvTranspose1D(
	x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...Option,
) (*gorgonia.Node, error) {
	return family{name: "ConvTranspose1D", rank: 1, transposed: true}.build(x, w, kernel, pad, stride, dilation, opts)
}

// ConvTranspose2D is the transpose of [Conv2D], which upsamples: x is [N, C, H, W],
// w is [C, K/groups, kernel...], and the result is [N, K, H', W']. Along each axis
// the output's size is
//
//	(size-1)*stride - 2*pad + dilation*(kernel-1) + outputPad + 1
func ConvTranspose2D(
	x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...Option,
) (*gorgonia.Node, error) {
	return family{name: "ConvTranspose2D", rank: 2, transposed: true}.build(x, w, kernel, pad, stride, dilation, opts)
}

// ConvTranspose3D is [ConvTranspose2D] over three spatial axes: x is [N, C, D, H, W].
func ConvTranspose3D(
	x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...Option,
) (*gorgonia.Node, error) {
	return family{name: "ConvTranspose3D", rank: 3, transposed: true}.build(x, w, kernel, pad, stride, dilation, opts)
}

// family is one of the six convolutions.
type family struct {
	name       string
	rank       int
	transposed bool
}

func (f family) build(
	x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts []Option,
) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op."+f.name, &err)

	s, err := newSettings(opts)
	if err != nil {
		return nil, err
	}
	inputs := gorgonia.Nodes{x, w}
	if s.bias != nil {
		inputs = append(inputs, s.bias)
	}
	g, elementType, err := checkNodes(inputs, "input", "filter", "bias")
	if err != nil {
		return nil, err
	}
	if err := checkRank(x.Shape(), f.rank); err != nil {
		return nil, err
	}
	s.X, s.W, s.Type, s.Transposed = x.Shape(), w.Shape(), elementType, f.transposed
	s.Pad, s.Stride, s.Dilation = pad, stride, dilation

	c, err := f.layer(s)
	if err != nil {
		return nil, err
	}
	if len(kernel) > 0 && !slices.Equal(kernel, s.W[2:]) {
		return nil, errors.Errorf("kernel shape %v does not match filter %v: want %v, or nil",
			[]int(kernel), s.W, s.W[2:])
	}
	return c.AddTo(g, inputs...)
}

func (f family) layer(s *settings) (*bridge.Layer, error) {
	problem, err := s.Problem(conv.Forward)
	if err != nil {
		return nil, err
	}
	if s.Type == conv.Float64 && s.Precision != conv.Exact {
		return nil, errors.Errorf("precision %v applies only to float32, and the input is float64", s.Precision)
	}
	var bias []int
	if s.bias != nil {
		bias = s.bias.Shape()
		if channels := problem.BiasLen(); !isPerChannel(bias, channels, f.rank) {
			return nil, errors.Errorf("bias %v does not fit %d output channels: want [%d] or %v",
				bias, channels, channels, perChannel(channels, f.rank))
		}
	}

	options := &engine.Options{Request: s.request, OwnPrecision: s.ownPrecision}
	options.Request.Transposed = f.transposed
	l, err := bridge.NewLayer(nn.Convolution(f.name, problem, f.rank, bias, options), s.device)
	if err != nil {
		return nil, err
	}
	if s.device != "" && !l.Auto {
		options.Device = l.Device
	}

	request, limit := s.request, -1
	if request.WorkspaceLimit != nil {
		limit, request.WorkspaceLimit = *request.WorkspaceLimit, nil
	}
	l.Identity = fmt.Sprint(problem, bias, l.Device.Info().Name, l.Auto, request, limit)
	return l, nil
}
