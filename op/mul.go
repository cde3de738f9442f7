package op

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Mul is gorgonia.Mul. It is faster, and runs on a GPU, when a and b are both matrices.
func Mul(a, b *gorgonia.Node) (product *gorgonia.Node, err error) {
	defer explain("Mul", &err)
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
	left := factor{shape: a.Shape(), rows: 1, columns: a.DataSize()}
	right := factor{shape: b.Shape(), rows: b.DataSize(), columns: 1}
	result := tensor.Shape{}
	if a.IsMatrix() && !a.IsVector() {
		left.rows, left.columns = left.shape[0], left.shape[1]
		result = append(result, left.rows)
	}
	if b.IsMatrix() && !b.IsVector() {
		right.rows, right.columns = right.shape[0], right.shape[1]
		result = append(result, right.columns)
	}
	if left.columns != right.rows {
		return nil, errors.Errorf("cannot multiply %v by %v: want %d rows in the second",
			a.Shape(), b.Shape(), left.columns)
	}
	return addLayer("Mul", "×", gorgonia.Nodes{a, b}, func(l *layerSpec) *step {
		s := productStep(l.typ, left, right, result)
		s.name = ""
		return s
	})
}

// factor is a stored matrix, and how a product reads it.
type factor struct {
	shape         tensor.Shape // of its node, which may lack axes of length 1
	rows, columns int          // as it is stored
	transposed    bool
}

func (f factor) transpose() factor {
	f.transposed = !f.transposed
	return f
}

func (f factor) size() (rows, columns int) {
	if f.transposed {
		return f.columns, f.rows
	}
	return f.rows, f.columns
}

func productStep(t conv.Type, a, b factor, result tensor.Shape) *step {
	g := gemm.Geometry{Type: t, TransA: a.transposed, TransB: b.transposed, LDA: a.columns, LDB: b.columns, Batch: 1}
	g.M, g.K = a.size()
	_, g.N = b.size()
	g.LDC = g.N
	c := factor{shape: result, rows: g.M, columns: g.N}
	return &step{
		name: "gradient", inputs: shapes{a.shape, b.shape}, result: c.shape, work: engine.Work{FLOP: g.FLOP()},
		run: func(call *engine.Call, _ *layerState, inputs arrays, result *engine.Array) {
			call.Multiply(g, inputs[0], inputs[1], result)
		},
		gradients: func(apply applier, inputs []term, grad term) []term {
			// of returns left·right, the gradient of a factor as it is read, in the way that it is stored.
			of := func(f, left, right factor, l, r term) term {
				if f.transposed {
					return apply(productStep(t, right.transpose(), left.transpose(), f.shape), r, l)
				}
				return apply(productStep(t, left, right, f.shape), l, r)
			}
			return []term{of(a, c, b.transpose(), grad, inputs[1]), of(b, a.transpose(), c, inputs[0], grad)}
		},
	}
}
