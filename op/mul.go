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
	if !areFloatTensors(a, b) || !a.IsMatrix() || !b.IsMatrix() {
		return gorgonia.Mul(a, b)
	}
	if a.Shape()[1] != b.Shape()[0] {
		return nil, errors.Errorf("cannot multiply %v by %v: want %d rows in the second", a.Shape(), b.Shape(), a.Shape()[1])
	}
	return addLayer("Mul", "×", gorgonia.Nodes{a, b}, func(l *layerSpec) *step {
		s := productStep(l.typ, factor{shape: a.Shape()}, factor{shape: b.Shape()})
		s.name = ""
		return s
	})
}

// factor is a stored matrix, and how a product reads it.
type factor struct {
	shape      tensor.Shape
	transposed bool
}

func (f factor) transpose() factor { return factor{f.shape, !f.transposed} }

func (f factor) size() (rows, columns int) {
	if f.transposed {
		return f.shape[1], f.shape[0]
	}
	return f.shape[0], f.shape[1]
}

func productStep(t conv.Type, a, b factor) *step {
	g := gemm.Geometry{Type: t, TransA: a.transposed, TransB: b.transposed, LDA: a.shape[1], LDB: b.shape[1], Batch: 1}
	g.M, g.K = a.size()
	_, g.N = b.size()
	g.LDC = g.N
	c := factor{shape: tensor.Shape{g.M, g.N}}
	return &step{
		name: "gradient", inputs: shapes{a.shape, b.shape}, result: c.shape, work: engine.Work{FLOP: g.FLOP()},
		run: func(call *engine.Call, _ *layerState, inputs arrays, result *engine.Array) {
			call.Multiply(g, inputs[0], inputs[1], result)
		},
		gradients: func(apply applier, inputs []term, grad term) []term {
			// of returns left·right, the gradient of a factor as it is read, in the way that it is stored.
			of := func(f, left, right factor, l, r term) term {
				if f.transposed {
					return apply(productStep(t, right.transpose(), left.transpose()), r, l)
				}
				return apply(productStep(t, left, right), l, r)
			}
			return []term{of(a, c, b.transpose(), grad, inputs[1]), of(b, a.transpose(), c, inputs[0], grad)}
		},
	}
}
