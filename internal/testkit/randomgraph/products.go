package randomgraph

import (
	"slices"

	"gorgonia.org/gorgonia"
)

var productOps = map[string]Op{
	"Mul of matrices": matrixProduct, "Mul by a vector": vectorProduct, "Mul of vectors": dotProduct,
	"OuterProd": outerProduct, "BatchedMatMul": batchedProduct, "Tensordot": tensordot,
}

// dot returns the sum of so many products.
func (g *Graph) dot(count int, factors func(k int) (a, b *Number)) *Number {
	var terms []*Number
	for k := range count {
		terms = append(terms, g.Product(factors(k)))
	}
	return g.Sum(terms...)
}

func matrixProduct(g *Graph, x *Tensor) *Tensor {
	a := g.then(reshaped(x, g.factors(len(x.Elements), 2)...), transpose)
	var b *Tensor
	if g.Rand.IntN(2) == 0 {
		b = g.Input(a.Shape()[1], 1+g.Rand.IntN(4))
	} else {
		a, b = g.Input(1+g.Rand.IntN(4), a.Shape()[0]), a
	}
	return g.Tensor(must(gorgonia.Mul(a.Node, b.Node)), func(at []int) *Number {
		return g.dot(a.Shape()[1], func(k int) (_, _ *Number) { return a.At(at[0], k), b.At(k, at[1]) })
	})
}

func vectorProduct(g *Graph, x *Tensor) *Tensor {
	shape := g.factors(len(x.Elements), 2)
	matrix := reshaped(x, shape...)
	if g.Rand.IntN(2) == 0 {
		v := g.Input(shape[1])
		return g.Tensor(must(gorgonia.Mul(matrix.Node, v.Node)), func(at []int) *Number {
			return g.dot(shape[1], func(k int) (_, _ *Number) { return matrix.At(at[0], k), v.At(k) })
		})
	}
	v := g.Input(shape[0])
	return g.Tensor(must(gorgonia.Mul(v.Node, matrix.Node)), func(at []int) *Number {
		return g.dot(shape[0], func(k int) (_, _ *Number) { return v.At(k), matrix.At(k, at[0]) })
	})
}

func dotProduct(g *Graph, x *Tensor) *Tensor {
	a, b := reshaped(x, len(x.Elements)), g.Input(len(x.Elements))
	return g.zip(gorgonia.Add, x, g.Tensor(must(gorgonia.Mul(a.Node, b.Node)), func([]int) *Number {
		return g.dot(len(a.Elements), func(k int) (_, _ *Number) { return a.At(k), b.At(k) })
	}), g.add)
}

// outerProduct is square, since Gorgonia gives the gradients of any other the wrong shapes.
func outerProduct(g *Graph, x *Tensor) *Tensor {
	shape := g.factors(len(x.Elements), 2)
	if shape[0] < 2 || shape[0] > 16 {
		return nil
	}
	a := g.reduce(reshaped(x, shape...), []int{1}, gorgonia.Mean, g.mean)
	b := a
	if g.Rand.IntN(3) > 0 {
		b = g.Input(shape[0])
	}
	return g.Tensor(must(gorgonia.OuterProd(a.Node, b.Node)), func(at []int) *Number {
		return g.Product(a.At(at[0]), b.At(at[1]))
	})
}

func batchedProduct(g *Graph, x *Tensor) *Tensor {
	batch := x.Dims() - 2
	if batch < 1 {
		return nil
	}
	transposeA, transposeB := g.Rand.IntN(2) == 0, g.Rand.IntN(2) == 0
	join := func(outer []int, row, column int, transposed bool) []int {
		if transposed {
			row, column = column, row
		}
		return append(slices.Clone(outer[:batch]), row, column)
	}
	depth := join(x.Shape(), x.Shape()[batch], x.Shape()[batch+1], transposeA)[batch+1]
	b := g.Input(join(x.Shape(), depth, 1+g.Rand.IntN(4), transposeB)...)
	return g.Tensor(must(gorgonia.BatchedMatMul(x.Node, b.Node, transposeA, transposeB)), func(at []int) *Number {
		return g.dot(depth, func(k int) (_, _ *Number) {
			return x.At(join(at, at[batch], k, transposeA)...), b.At(join(at, k, at[batch+1], transposeB)...)
		})
	})
}

// tensordot contracts one of x's axes with either of a matrix's.
func tensordot(g *Graph, x *Tensor) *Tensor {
	if x.Dims() < 3 || slices.Contains(x.Shape(), 1) {
		return nil
	}
	axis, other := g.Rand.IntN(x.Dims()), g.Rand.IntN(2)
	depth := x.Shape()[axis]
	b := g.Input(slices.Insert([]int{3}, other, depth)...)
	return g.Tensor(must(gorgonia.Tensordot([]int{axis}, []int{other}, x.Node, b.Node)), func(at []int) *Number {
		last := len(at) - 1
		return g.dot(depth, func(k int) (_, _ *Number) {
			inX, inB := slices.Insert(slices.Clone(at[:last]), axis, k), slices.Insert([]int{at[last]}, other, k)
			return x.At(inX...), b.At(inB...)
		})
	})
}
