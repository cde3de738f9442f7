package op_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"gorgonia.org/gorgonia"
)

// checkByDifferences compares the gradients of a cost with central differences.
// Our layers are piecewise linear in each input, so a small step is nearly exact.
func checkByDifferences(t *testing.T, cost *gorgonia.Node, of gorgonia.Nodes, opts ...gorgonia.VMOpt) {
	const step = 1e-6
	var value gorgonia.Value
	gorgonia.Read(cost, &value)
	grads := grad(t, cost, of...)
	machine := gorgonia.NewTapeMachine(cost.Graph(), opts...)
	defer machine.Close()
	evaluate := func() float64 {
		machine.Reset()
		ok(t, machine.RunAll())
		return graphtest.Floats(value)[0]
	}
	for i, n := range of {
		evaluate()
		all := graphtest.Floats(grads[i].Value())
		var got, want []float64
		data := n.Value().Data().([]float64)
		for j := 0; j < len(data); j += 1 + len(data)/12 {
			centre := data[j]
			data[j] = centre + step
			above := evaluate()
			data[j] = centre - step
			below := evaluate()
			data[j] = centre
			got, want = append(got, all[j]), append(want, (above-below)/(2*step))
		}
		near(t, "the gradient of "+n.Name(), got, want, 1e-6)
	}
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	for name, l := range machineLayers {
		t.Run(name, func(t *testing.T) {
			l.Type = conv.Float64
			m := newModel(t, l)
			checkByDifferences(t, dot(must(gorgonia.Square(m.Y)), "dy", 3), m.Inputs)
		})
	}
}

// Gorgonia differentiates each node only once, so the second cost is taken with
// respect to the inputs that the first Backpropagate left alone.
func TestGradientsOfGradients(t *testing.T) {
	for name, l := range machineLayers {
		l.Type = conv.Float64
		for first := range newModel(t, l).Inputs {
			t.Run(name, func(t *testing.T) {
				m := newModel(t, l)
				dy := m.DY()
				grads, err := gorgonia.Backpropagate(gorgonia.Nodes{m.Y}, gorgonia.Nodes{dy}, m.Inputs[first:][:1])
				ok(t, err)
				second := gorgonia.Nodes{dy}
				if first < 2 {
					second = append(second, m.Inputs[1-first])
				}
				checkByDifferences(t, dot(must(gorgonia.Square(grads[0])), "probe", 7), second)
			})
		}
	}
}

func TestThirdDerivatives(t *testing.T) {
	l := machineLayers["2D bias ReLU"]
	l.Type = conv.Float64
	m := newModel(t, l)
	dy, probe := m.DY(), variable(m.Graph, "probe", 7, l.W[0])
	first, err := gorgonia.Backpropagate(gorgonia.Nodes{m.Y}, gorgonia.Nodes{dy}, m.Inputs[2:])
	ok(t, err)
	second, err := gorgonia.Backpropagate(first, gorgonia.Nodes{probe}, gorgonia.Nodes{dy})
	ok(t, err)
	checkByDifferences(t, dot(must(gorgonia.Square(second[0])), "weights", 8), gorgonia.Nodes{probe})
}
