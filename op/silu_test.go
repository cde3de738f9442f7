package op_test

import (
	"math"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func gorgoniasSiLU(x *gorgonia.Node) (*gorgonia.Node, error) {
	return gorgonia.HadamardProd(x, must(gorgonia.Sigmoid(x)))
}

// siluDerivatives returns SiLU and its derivatives up to an order. It calls SymDiff itself,
// since Backpropagate differentiates with respect to a node only once.
func siluDerivatives(x *gorgonia.Node, order int) gorgonia.Nodes {
	all := gorgonia.Nodes{must(op.SiLU(x))}
	for i := range order {
		ones := graphtest.Variable(x.Graph(), "ones", tensor.Ones(x.Dtype(), x.Shape()...))
		grads, err := all[i].Op().(gorgonia.SDOp).SymDiff(bridge.Children(all[i]), all[i], ones)
		if err != nil {
			panic(err)
		}
		all = append(all, grads[0])
	}
	return all
}

// siluSeries sums all that siluDerivatives builds, since a LispMachine wants one root.
// The gradient of that takes in the derivative of the next order.
func siluSeries(order int) layerFunc {
	return func(in gorgonia.Nodes) (*gorgonia.Node, error) {
		siluDerivatives(in[0], order)
		return gorgonia.ReduceAdd(slices.DeleteFunc(slices.Clone(in[0].Graph().AllNodes()), (*gorgonia.Node).IsVar))
	}
}

// siluFormula returns SiLU and its first three derivatives.
func siluFormula(x float64) [4]float64 {
	s, rest := 1/(1+math.Exp(-x)), 1/(1+math.Exp(x))
	first, second, third := s*rest, s*rest*(rest-s), s*rest*(1-6*s*rest) // of the sigmoid
	return [4]float64{x * s, s + x*first, 2*first + x*second, 3*second + x*third}
}

func TestSiLUMatchesItsFormula(t *testing.T) {
	xs := []float64{0, 0x1p-70, 0.25, 1, 2.5, 6, 20, 80, 90, 110, 700, 750, 1e4, 0x1p100, math.MaxFloat32}
	for _, x := range xs {
		xs = append(xs, -x)
	}
	for elementType, epsilon := range map[conv.Type]float64{conv.Float32: 0x1p-23, conv.Float64: 0x1p-52} {
		for order := range siluFormula(0) {
			value := tensor.New(tensor.Of(bridge.Dtype(elementType)), tensor.WithShape(len(xs)))
			for i, x := range xs {
				if elementType == conv.Float32 {
					value.Set(i, float32(x))
				} else {
					value.Set(i, x)
				}
			}
			y := siluDerivatives(graphtest.Variable(gorgonia.NewGraph(), "x", value), order)[order]
			run(t, y.Graph())
			for i, got := range graphtest.Floats(y.Value()) {
				want := siluFormula(xs[i])[order]
				// Below 1e-35 a float32 sigmoid underflows. A derivative subtracts the sigmoid from 1,
				// so its error is absolute.
				tolerance := 8*epsilon*math.Abs(want) + 1e-35
				if order > 0 {
					tolerance = 64 * epsilon
				}
				if !(math.Abs(got-want) <= tolerance) {
					t.Errorf("%v derivative %d at %v is %v, want %v", elementType, order, xs[i], got, want)
				}
			}
		}
	}
}
