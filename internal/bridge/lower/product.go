package lower

import (
	"slices"

	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"gorgonia.org/gorgonia"
)

// productKind is Gorgonia's number for the operator of a linAlgBinOp.
type productKind byte

const (
	matrixByMatrix productKind = iota
	matrixByVector
	dotProduct
	outerProduct
	batchedProduct
	noProduct
)

func productKindOf(n *gorgonia.Node) productKind {
	if !is(n, productOp) {
		return noProduct
	}
	return setting[productKind](n, "āBinaryOperator")
}

// factor returns the first or second operand of a product, transposed if the op says so.
func (g *Graph) factor(n *gorgonia.Node, i int) *ir.Value {
	v := g.Dense(child(n, i))
	if isTransposed(n, i) {
		return v.TransposeMatrices()
	}
	return v
}

func isTransposed(n *gorgonia.Node, i int) bool {
	return setting[bool](n, [...]string{"transA", "transB"}[i])
}

func product(g *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	a, b := inputs[0], inputs[1]
	switch productKindOf(n) {
	case matrixByMatrix:
		if v := g.convolution(n); v != nil {
			return v
		}
		return g.matMul(g.factor(n, 0), g.factor(n, 1))
	case batchedProduct:
		return g.matMul(g.factor(n, 0), g.factor(n, 1))
	case matrixByVector: // which reads each element once, so that a sum is as fast as a product's kernel
		if isTransposed(n, 0) {
			return vectorTimes(b, a)
		}
		return timesVector(a, b)
	case dotProduct:
		return timesVector(a.Reshape(1, a.Size()), b)
	case outerProduct:
		return a.Reshape(a.Size(), 1).Mul(b.Reshape(1, b.Size()))
	}
	return nil
}

func timesVector(matrix, vector *ir.Value) *ir.Value {
	return matrix.Mul(vector.Reshape(1, matrix.Shape[1])).Reduce(expr.Sum, 1)
}

func vectorTimes(vector, matrix *ir.Value) *ir.Value {
	return matrix.Mul(vector.Reshape(matrix.Shape[0], 1)).Reduce(expr.Sum, 0)
}

func tensordot(g *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	a, b := asMatrix(inputs[0], setting[[]int](n, "aAxes")), asMatrix(inputs[1], setting[[]int](n, "bAxes"))
	return g.matMul(a, b.TransposeMatrices())
}

// asMatrix returns a tensor with the given axes along each row, and the others down each column.
func asMatrix(v *ir.Value, axes []int) *ir.Value {
	var others []int
	rows := 1
	for axis, size := range v.Shape {
		if !slices.Contains(axes, axis) {
			others, rows = append(others, axis), rows*size
		}
	}
	return v.Transpose(slices.Concat(others, axes)...).Reshape(rows, v.Size()/rows)
}
