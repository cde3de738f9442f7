package randomgraph

import (
	"maps"
	"slices"

	"github.com/findconv/findconv/internal/driver"
	"gorgonia.org/gorgonia"
)

// Gorgonia holds, by name, the rest of Gorgonia's ops that package machine takes over. They are
// not for a TapeMachine, on which several are wrong.
var Gorgonia = union(elementwiseOps, shapeOps, reductionOps, productOps, windowOps)

func union(families ...map[string]Op) map[string]Op {
	all := map[string]Op{}
	for _, family := range families {
		maps.Copy(all, family)
	}
	return all
}

// Fusible holds the ops that are the hardest to schedule: those that move elements, and a few to go between them.
var Fusible = []Op{
	refactor, refactor, transpose, transpose, anySlice, anySlice, stretch, broadcast, concatOfMany, concatOfMany,
	chainOfViews, tanh, Binary(gorgonia.Add, (*Graph).add), reductionOps["Sum"], reductionOps["Mean"],
	matrixProduct, convolveAndActivate, usersView, alignedRows,
}

// Everything lists every Op, and some more than once.
func Everything() []Op {
	ops := slices.Concat(Arithmetic, Layers, Layers, Views, Fusible, []Op{siLU, chain, manyReaders})
	for _, name := range slices.Sorted(maps.Keys(Gorgonia)) {
		ops = append(ops, Gorgonia[name])
	}
	return ops
}

var must = gorgonia.Must

// then applies ops in a row, passing over those that do not suit.
func (g *Graph) then(x *Tensor, ops ...Op) *Tensor {
	for _, op := range ops {
		if len(x.Elements) > maxElements {
			break
		}
		if y := op(g, x); y != nil {
			x = y
		}
	}
	return x
}

// unlessSame returns y, or nil if no op has suited x.
func unlessSame(x, y *Tensor) *Tensor {
	if x == y {
		return nil
	}
	return y
}

func pick[T any](g *Graph, choices ...T) T { return choices[g.Rand.IntN(len(choices))] }

// chain is longer than a kernel may be, in operators and in operands.
func chain(g *Graph, x *Tensor) *Tensor {
	for range 10 + g.Rand.IntN(30) {
		x = g.zip(gorgonia.Add, x, g.variable(x.Shape()), g.add)
		x = pick(g, tanh, sin)(g, x)
	}
	return x
}

// manyReaders sums results that each read x, and that no one kernel computes.
func manyReaders(g *Graph, x *Tensor) *Tensor {
	sum := x
	for range 3 + g.Rand.IntN(10) {
		term := g.zip(gorgonia.HadamardProd, x, g.variable(x.Shape()), g.Product)
		sum = g.zip(gorgonia.Add, sum, softmax(false)(g, term), g.add)
	}
	return sum
}

func chainOfViews(g *Graph, x *Tensor) *Tensor {
	y := x
	for range 2 + g.Rand.IntN(5) {
		y = g.then(y, pick(g, refactor, refactor, transpose, transpose, anySlice, stretch, concatOfMany, tanh))
	}
	return unlessSame(x, y)
}

// alignedRows joins and slices rows so long that kernels can use them where they lie.
func alignedRows(g *Graph, x *Tensor) *Tensor {
	rows := pick(g, 2, 3)
	if len(x.Elements)%rows != 0 {
		return nil
	}
	means := g.reduce(reshaped(x, rows, len(x.Elements)/rows), []int{1}, gorgonia.Mean, g.mean)
	wide := g.Input(rows, driver.Alignment/4)
	y := g.arithmetic(wide, g.repeated(reshaped(means, rows, 1), wide, []int{1}))
	for range 1 + g.Rand.IntN(3) {
		if y.Dims() == 2 {
			y = g.then(y, pick(g, concatOfMany, anySlice, anySlice))
		}
	}
	return g.then(y, pick(g, matrixProduct, usersView, tanh))
}

// convolveAndActivate is what a convolution can take in.
func convolveAndActivate(g *Graph, x *Tensor) *Tensor {
	y := pick(g, conv2D, conv2d)(g, x)
	if y == nil {
		return nil
	}
	for range g.Rand.IntN(4) {
		y = g.then(y, byChannel)
	}
	return g.then(y, pick(g, rectify, leakyRelu))
}
