package op

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Conv1D is [Conv2D] over one spatial axis: x is [N, C, W].
//
// gorgonia.Conv1d takes four axes, and is [Conv2D] with a kernel of {1, k}.
func Conv1D(x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...Option) (*gorgonia.Node, error) {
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
func Conv2D(x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...Option) (*gorgonia.Node, error) {
	return family{name: "Conv2D", rank: 2}.build(x, w, kernel, pad, stride, dilation, opts)
}

// Conv3D is [Conv2D] over three spatial axes: x is [N, C, D, H, W].
func Conv3D(x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...Option) (*gorgonia.Node, error) {
	return family{name: "Conv3D", rank: 3}.build(x, w, kernel, pad, stride, dilation, opts)
}

// ConvTranspose1D is [ConvTranspose2D] over one spatial axis: x is [N, C, W].
func ConvTranspose1D(x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...Option) (*gorgonia.Node, error) {
	return family{name: "ConvTranspose1D", rank: 1, transposed: true}.build(x, w, kernel, pad, stride, dilation, opts)
}

// ConvTranspose2D is the transpose of [Conv2D], which upsamples: x is [N, C, H, W],
// w is [C, K/groups, kernel...], and the result is [N, K, H', W']. Along each axis
// the output's size is
//
//	(size-1)*stride - 2*pad + dilation*(kernel-1) + outputPad + 1
func ConvTranspose2D(x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...Option) (*gorgonia.Node, error) {
	return family{name: "ConvTranspose2D", rank: 2, transposed: true}.build(x, w, kernel, pad, stride, dilation, opts)
}

// ConvTranspose3D is [ConvTranspose2D] over three spatial axes: x is [N, C, D, H, W].
func ConvTranspose3D(x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...Option) (*gorgonia.Node, error) {
	return family{name: "ConvTranspose3D", rank: 3, transposed: true}.build(x, w, kernel, pad, stride, dilation, opts)
}

// family is one of the six convolutions.
type family struct {
	name       string
	rank       int
	transposed bool
}

func (f family) build(x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts []Option) (y *gorgonia.Node, err error) {
	defer func() { err = errors.WithMessage(err, "op."+f.name) }()
	defer catchPanic(&err)

	s, err := newSettings(opts)
	if err != nil {
		return nil, err
	}
	inputs := gorgonia.Nodes{x, w}
	if s.bias != nil {
		inputs = append(inputs, s.bias)
	}
	g, elementType, err := checkNodes(inputs)
	if err != nil {
		return nil, err
	}
	if x.Shape().Dims() != f.rank+2 {
		return nil, errors.Errorf("input %v has %d axes: want %d, which are batch, channels and %d spatial",
			[]int(x.Shape()), x.Shape().Dims(), f.rank+2, f.rank)
	}
	s.X, s.W, s.Type, s.Transposed = x.Shape(), w.Shape(), elementType, f.transposed
	s.Pad, s.Stride, s.Dilation = pad, stride, dilation

	l, err := newLayer(f, s)
	if err != nil {
		return nil, err
	}
	if len(kernel) > 0 && !slices.Equal(kernel, s.W[2:]) {
		return nil, errors.Errorf("kernel shape %v does not match filter %v: want %v, or nil", []int(kernel), s.W, s.W[2:])
	}
	return newNodeOp(l, step{kind: layerOutput}).apply(inputs, tokenOf(g))
}

var elementTypes = map[tensor.Dtype]conv.Type{tensor.Float32: conv.Float32, tensor.Float64: conv.Float64}

// checkNodes returns the graph and the type that a layer's input, filter and bias share.
func checkNodes(nodes gorgonia.Nodes) (g *gorgonia.ExprGraph, t conv.Type, err error) {
	names := [...]string{"input", "filter", "bias"}
	for i, n := range nodes {
		if n == nil {
			return nil, 0, errors.Errorf("the %s is nil: want a node", names[i])
		}
		if n.Type() == nil {
			return nil, 0, errors.Errorf("the %s %q has no value: want a tensor", names[i], n.Name())
		}
		var ok bool
		if t, ok = elementTypes[n.Dtype()]; !ok {
			return nil, 0, errors.Errorf("the %s is %v: want float32 or float64", names[i], n.Dtype())
		}
		if n.Dtype() != nodes[0].Dtype() {
			return nil, 0, errors.Errorf("the %s is %v: want %v, as the input is", names[i], n.Dtype(), nodes[0].Dtype())
		}
		switch {
		case n.Graph() == nil: // a constant, which joins the graph that reads it
		case g == nil:
			g = n.Graph()
		case g != n.Graph():
			return nil, 0, errors.Errorf("the %s %q is in another graph: want all nodes in one", names[i], n.Name())
		}
	}
	if g == nil {
		return nil, 0, errors.New("every node is a constant: want at least one in a graph")
	}
	return g, t, nil
}

// catchPanic turns a panic into an error. On a machine's goroutine it would end the process.
func catchPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = errors.Errorf("panic: %v", cause)
	}
}
