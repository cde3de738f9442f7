package randomgraph

import (
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Layers holds the layers of package op, in training mode.
var Layers = []Op{
	conv2D, conv2D, maxPool2D, batchNorm, mul,
	Binary(op.Add, (*Graph).add),
	kinked(Unary(op.Rectify, leaky(0))),
	kinked(Unary(func(x *gorgonia.Node) (*gorgonia.Node, error) { return op.LeakyRelu(x, 0.25) }, leaky(0.25))),
	Unary(func(x *gorgonia.Node) (*gorgonia.Node, error) { return op.Dropout(x, 0) }, leaky(1)),
}

func leaky(alpha float64) func(float64) (y, slope float64) {
	return func(x float64) (y, slope float64) {
		if x < 0 {
			return alpha * x, alpha
		}
		return x, 1
	}
}

// conv2D keeps x's shape, so that residual sums can form. Its bias keeps results off a later ReLU's kink.
func conv2D(g *Graph, x *Tensor) *Tensor {
	if x.Dims() != 4 {
		return nil
	}
	channels, pad := x.Shape()[1], g.Rand.IntN(2)
	w, bias := g.Input(channels, channels, 2*pad+1, 2*pad+1), g.Input(channels)
	taps := Indices(w.Shape()[1:]...)
	y := gorgonia.Must(op.Conv2D(x.Node, w.Node, nil, []int{pad, pad}, nil, nil, op.WithBias(bias.Node)))
	return g.Tensor(y, func(at []int) *Number {
		terms := []*Number{bias.At(at[1])}
		for _, tap := range taps {
			if n := x.At(at[0], tap[0], at[2]+tap[1]-pad, at[3]+tap[2]-pad); n != nil {
				terms = append(terms, g.Product(n, w.At(at[1], tap[0], tap[1], tap[2])))
			}
		}
		return g.Sum(terms...)
	})
}

func maxPool2D(g *Graph, x *Tensor) *Tensor {
	if x.Dims() != 4 {
		return nil
	}
	y := gorgonia.Must(op.MaxPool2D(x.Node, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}))
	return g.Tensor(y, func(at []int) *Number {
		var inside []*Number
		for _, tap := range Indices(3, 3) {
			if n := x.At(at[0], at[1], at[2]+tap[0]-1, at[3]+tap[1]-1); n != nil {
				inside = append(inside, n)
			}
		}
		return g.first(inside...)
	})
}

func batchNorm(g *Graph, x *Tensor) *Tensor {
	if x.Dims() < 2 || x.Dims() > 5 {
		return nil
	}
	channels := x.Shape()[1]
	scale, bias := g.Input(channels), g.Input(channels)
	y, _, _, _, err := op.BatchNorm(x.Node, scale.Node, bias.Node, 0.1, normEpsilon)

	axes := []int{0}
	for axis := 2; axis < x.Dims(); axis++ {
		axes = append(axes, axis)
	}
	normal := mapGroups(x, groups(x, axes), g.standardize)
	return g.Tensor(gorgonia.Must(y, err), func(at []int) *Number {
		return g.Sum(g.Product(normal.At(at...), scale.At(at[1])), bias.At(at[1]))
	})
}

// mul multiplies x's last axis by a square matrix, between two Reshapes.
func mul(g *Graph, x *Tensor) *Tensor {
	last := x.Dims() - 1
	width := x.Shape()[last]
	w := g.Input(width, width)
	rows := gorgonia.Must(gorgonia.Reshape(x.Node, tensor.Shape{len(x.Elements) / width, width}))
	y := gorgonia.Must(gorgonia.Reshape(gorgonia.Must(op.Mul(rows, w.Node)), x.Shape()))
	return g.Tensor(y, func(at []int) *Number {
		var terms []*Number
		column := at[last]
		for k := range width {
			at[last] = k
			terms = append(terms, g.Product(x.At(at...), w.At(k, column)))
		}
		return g.Sum(terms...)
	})
}
