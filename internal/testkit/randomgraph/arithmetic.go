package randomgraph

import (
	"math"

	"gorgonia.org/gorgonia"
)

// Arithmetic holds Gorgonia's ops on single elements. A TapeMachine runs the binary ones in place where it can.
var Arithmetic = []Op{
	Unary(gorgonia.Neg, func(x float64) (y, slope float64) { return -x, -1 }),
	Unary(gorgonia.Square, func(x float64) (y, slope float64) { return x * x, 2 * x }),
	Unary(gorgonia.Tanh, func(x float64) (y, slope float64) {
		y = math.Tanh(x)
		return y, 1 - y*y
	}),
	Unary(gorgonia.Sigmoid, func(x float64) (y, slope float64) {
		y = 1 / (1 + math.Exp(-x))
		return y, y * (1 - y)
	}),
	Binary(gorgonia.Add, (*Graph).add),
	Binary(gorgonia.Sub, (*Graph).subtract),
	Binary(gorgonia.HadamardProd, (*Graph).Product),
}

// Unary returns the Op that applies a function, given with its derivative, to each element.
func Unary(build func(*gorgonia.Node) (*gorgonia.Node, error), f func(x float64) (y, slope float64)) Op {
	return func(g *Graph, x *Tensor) *Tensor {
		return g.Tensor(gorgonia.Must(build(x.Node)), func(index []int) *Number {
			n := x.At(index...)
			y, slope := f(n.Value)
			return g.Number(y, Term{n, slope})
		})
	}
}

type binaryBuilder = func(a, b *gorgonia.Node) (*gorgonia.Node, error)

// Binary returns the Op that combines x, on either side, with a tensor of its shape.
func Binary(build binaryBuilder, f func(g *Graph, a, b *Number) *Number) Op {
	return func(g *Graph, x *Tensor) *Tensor {
		a, b := x, g.Like(x)
		if g.Rand.IntN(2) == 0 {
			a, b = b, a
		}
		return g.zip(build, a, b, func(a, b *Number) *Number { return f(g, a, b) })
	}
}

// zip combines two tensors of one shape, or a tensor and a scalar.
func (g *Graph) zip(build binaryBuilder, a, b *Tensor, f func(a, b *Number) *Number) *Tensor {
	return g.Tensor(gorgonia.Must(build(a.Node, b.Node)), func(index []int) *Number {
		return f(a.At(index...), b.At(index...))
	})
}

func (g *Graph) add(a, b *Number) *Number { return g.Sum(a, b) }
