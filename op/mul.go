package op

import (
	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Mul is gorgonia.Mul. It is faster, and runs on a GPU, when a and b are both matrices.
func Mul(a, b *gorgonia.Node) (product *gorgonia.Node, err error) {
	defer bridge.Explain("op.Mul", &err)
	if err := checkOperands(a, b); err != nil {
		return nil, err
	}
	if a.IsScalar() || b.IsScalar() || a.Dims() > 2 || b.Dims() > 2 {
		return gorgonia.Mul(a, b)
	}
	// An inner node of one element may hold a scalar, whatever its type, and Gorgonia's
	// products panic on that. Its dot product also panics on a result that is not a float.
	mayHoldScalar := func(n *gorgonia.Node) bool { return n.DataSize() == 1 && !n.IsVar() }
	mayPanic := mayHoldScalar(a) || mayHoldScalar(b) || !areFloats(a, b) && a.IsVector() && b.IsVector()
	if !mayPanic && !(areFloats(a, b) && a.IsMatrix() && b.IsMatrix()) {
		return gorgonia.Mul(a, b)
	}

	// A vector is a row on the left and a column on the right, and adds no axis to the product.
	m, k, rows, n := 1, a.DataSize(), b.DataSize(), 1
	var result []int
	if a.IsMatrix() && !a.IsVector() {
		m, k = a.Shape()[0], a.Shape()[1]
		result = append(result, m)
	}
	if b.IsMatrix() && !b.IsVector() {
		rows, n = b.Shape()[0], b.Shape()[1]
		result = append(result, n)
	}
	if k != rows {
		return nil, errors.Errorf("cannot multiply %v by %v: want %d rows in the second", a.Shape(), b.Shape(), k)
	}
	return addLayer("×", gorgonia.Nodes{a, b}, func(t conv.Type) *nn.Layer {
		return nn.MatMul(t, a.Shape(), b.Shape(), result, m, k, n)
	})
}
