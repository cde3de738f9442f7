package randomgraph

import (
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

var windowOps = map[string]Op{
	"Conv2d": conv2d, "Conv1d": conv1d, "Conv2d with shared operands": sharedConv2d,
	"MaxPool2D": pool(gorgonia.MaxPool2D, func(g *Graph, inside []*Number, _ int) *Number {
		return g.first(inside...)
	}),
	"AveragePool2D": pool(gorgonia.AveragePool2D, func(g *Graph, inside []*Number, taps int) *Number {
		return g.Scale(g.Sum(inside...), 1/float64(taps))
	}),
	"Upsample2D": upsample,
	"Dropout":    Unary(func(x *gorgonia.Node) (*gorgonia.Node, error) { return gorgonia.Dropout(x, 0) }, leaky(1)),
}

// window holds two numbers of each kind, for the height and the width.
type window struct{ size, pad, stride, dilation []int }

// window returns one that fits x, which has four axes, and that is never all padding unless it is dilated.
func (g *Graph) window(x *Tensor, dilations ...int) (w window) {
	for _, length := range x.Shape()[2:] {
		size, dilation := 1+g.Rand.IntN(3), pick(g, dilations...)
		pad := g.Rand.IntN(size)
		if (size-1)*dilation >= length+2*pad {
			size, pad = 1, 0
		}
		w.size, w.pad = append(w.size, size), append(w.pad, pad)
		w.stride, w.dilation = append(w.stride, pick(g, 1, 1, 2)), append(w.dilation, dilation)
	}
	return w
}

// at returns the element of a channel under a tap, for an index of the output, or nil in the padding.
func (w window) at(x *Tensor, output []int, channel int, tap []int) *Number {
	place := func(axis int) int { return output[2+axis]*w.stride[axis] - w.pad[axis] + tap[axis]*w.dilation[axis] }
	return x.At(output[0], channel, place(0), place(1))
}

func (g *Graph) filter(x *Tensor, w window) *Tensor {
	return g.Input(1+g.Rand.IntN(3), x.Shape()[1], w.size[0], w.size[1])
}

// convolved pairs the node of a convolution with its elements.
func (g *Graph) convolved(y *gorgonia.Node, x, filter *Tensor, w window) *Tensor {
	taps := Indices(filter.Shape()[1:]...)
	return g.Tensor(y, func(at []int) *Number {
		var terms []*Number
		for _, tap := range taps {
			if n := w.at(x, at, tap[0], tap[1:]); n != nil {
				terms = append(terms, g.Product(n, filter.At(at[1], tap[0], tap[1], tap[2])))
			}
		}
		return g.Sum(terms...)
	})
}

func (g *Graph) convolve(x, filter *Tensor, w window) *Tensor {
	return g.convolved(must(gorgonia.Conv2d(x.Node, filter.Node, w.size, w.pad, w.stride, w.dilation)), x, filter, w)
}

func conv2d(g *Graph, x *Tensor) *Tensor {
	if x.Dims() != 4 {
		return nil
	}
	x = g.fresh(x)
	w := g.window(x, 1, 1, 2)
	return g.convolve(x, g.filter(x, w), w)
}

func conv1d(g *Graph, x *Tensor) *Tensor {
	if x.Dims() != 4 {
		return nil
	}
	x = g.fresh(x)
	w := g.window(x, 1, 2)
	w.size[0], w.pad[0], w.stride[0], w.dilation[0] = 1, 0, 1, 1
	filter := g.filter(x, w)
	y := must(gorgonia.Conv1d(x.Node, filter.Node, w.size[1], w.pad[1], w.stride[1], w.dilation[1]))
	return g.convolved(y, x, filter, w)
}

// sharedConv2d uses x with two filters, and one of those with an input that has no gradient.
func sharedConv2d(g *Graph, x *Tensor) *Tensor {
	if x.Dims() != 4 {
		return nil
	}
	x = g.fresh(x)
	w := g.window(x, 1, 2)
	filter := g.filter(x, w)
	other := g.Input(filter.Shape()...)
	both := g.zip(gorgonia.HadamardProd, g.convolve(x, filter, w), g.convolve(x, other, w), g.Product)
	return g.zip(gorgonia.Sub, both, g.convolve(g.variable(x.Shape()), filter, w), g.subtract)
}

type poolBuilder = func(x *gorgonia.Node, kernel tensor.Shape, pad, stride []int) (*gorgonia.Node, error)

func pool(build poolBuilder, combine func(g *Graph, inside []*Number, taps int) *Number) Op {
	return func(g *Graph, x *Tensor) *Tensor {
		if x.Dims() != 4 {
			return nil
		}
		x = g.fresh(x)
		w := g.window(x, 1)
		pads := w.pad
		if x.Shape()[2] >= w.size[0] && x.Shape()[3] >= w.size[1] { // the second of each pair pads the start
			pads = []int{g.Rand.IntN(w.size[0]), w.pad[0], g.Rand.IntN(w.size[1]), w.pad[1]}
		}
		taps := Indices(w.size...)
		return g.Tensor(must(build(x.Node, w.size, pads, w.stride)), func(at []int) *Number {
			var inside []*Number
			for _, tap := range taps {
				if n := w.at(x, at, at[1], tap); n != nil {
					inside = append(inside, n)
				}
			}
			return combine(g, inside, len(taps))
		})
	}
}

func upsample(g *Graph, x *Tensor) *Tensor {
	if x.Dims() != 4 {
		return nil
	}
	scale := 1 + g.Rand.IntN(3)
	return g.Tensor(must(gorgonia.Upsample2D(x.Node, scale)), func(at []int) *Number {
		return x.At(at[0], at[1], at[2]/scale, at[3]/scale)
	})
}
