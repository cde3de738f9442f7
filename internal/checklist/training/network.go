package training

import (
	"cmp"
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/op"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

const batch, pixels, channels, classes = 4, 10, 16, 5

// network is a classifier with every kind of step that a GPU runs: convolutions, pooling, products and expressions.
type network struct {
	element conv.Type
	graph   *gorgonia.ExprGraph
	weights gorgonia.Nodes
	loss    *gorgonia.Node
}

// newNetwork builds the loss and its gradients. The network is small, so that no value is near enough to
// a ReLU's kink, or to another in its pooling window, for rounding to decide which way a gradient goes.
func newNetwork(element conv.Type) (*network, error) {
	n := &network{element: element, graph: gorgonia.NewGraph()}
	x := n.input("x", []int{batch, 3, pixels, pixels}, func(i int) float64 { return conv.Seeded(1, i) })
	labels := n.input("labels", []int{batch}, func(i int) float64 { return float64(i % classes) })
	one, two := []int{1, 1}, []int{2, 2}

	// Our ops refuse a nil node, so a chain of them needs one check.
	var first error
	keep := func(y *gorgonia.Node, err error) *gorgonia.Node {
		first = cmp.Or(first, err)
		return y
	}
	x = keep(op.Conv2D(x, n.weight("stem", channels, 3, 3, 3), nil, one, one, one))
	x, _, _, _, err := op.BatchNorm(x, n.weight("scale", channels), n.weight("shift", channels), 0.1, 1e-5)
	x = keep(op.Rectify(keep(x, err)))
	x = keep(op.MaxPool2D(x, two, []int{0, 0}, two))
	w, bias := n.weight("body", channels, channels, 3, 3), n.weight("body.bias", channels)
	body := keep(op.Conv2D(x, w, nil, one, one, one, op.WithBias(bias)))
	x = keep(op.Add(x, keep(op.SiLU(body))))
	x = keep(op.GlobalAveragePool2D(x))
	if first != nil {
		return nil, first
	}
	x = keep(gorgonia.Reshape(x, []int{batch, channels}))
	x = keep(op.Linear(x, n.weight("head", classes, channels), n.weight("head.bias", classes)))
	if n.loss = keep(op.CrossEntropy(x, labels)); first != nil {
		return nil, first
	}
	_, err = gorgonia.Grad(n.loss, n.weights...)
	return n, errors.WithStack(err)
}

// weight adds seeded weights, whose variance is one over the size of a filter.
func (n *network) weight(name string, shape ...int) *gorgonia.Node {
	seed, bound := 10+len(n.weights), math.Sqrt(3*float64(shape[0])/float64(tensor.Shape(shape).TotalSize()))
	w := n.input(name, shape, func(i int) float64 { return bound * conv.Seeded(seed, i) })
	n.weights = append(n.weights, w)
	return w
}

func (n *network) input(name string, shape []int, element func(i int) float64) *gorgonia.Node {
	value := filled[float64](shape, element)
	if n.element == conv.Float32 {
		value = filled[float32](shape, element)
	}
	return gorgonia.NewTensor(n.graph, value.Dtype(), len(shape),
		gorgonia.WithShape(shape...), gorgonia.WithName(name), gorgonia.WithValue(value))
}

func filled[T conv.Float](shape []int, element func(i int) float64) *tensor.Dense {
	data := make([]T, tensor.Shape(shape).TotalSize())
	for i := range data {
		data[i] = T(element(i))
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data))
}
