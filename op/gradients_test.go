package op_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
)

func TestAMachineComputesWhatGradientsReturnsAndNoMore(t *testing.T) {
	g := gorgonia.NewGraph()
	x, w, v := variable(g, "x", 1, 2, 3), variable(g, "w", 2, 4, 3), variable(g, "v", 3, 4, 5)
	inner := must(op.Linear(x, w, nil))
	y := must(gorgonia.Tanh(must(gorgonia.Mul(inner, v))))
	grads, err := op.Gradients(y, inner, x)
	ok(t, err)
	results := append(grads, y)

	vm, err := machine.New(g)
	ok(t, err)
	defer vm.Close()
	ok(t, vm.RunAll())
	var got [][]float64
	for _, n := range results {
		if n.Value() == nil {
			t.Fatalf("%q has no value", n.Name())
		}
		got = append(got, graphtest.Floats(n.Value()))
	}
	for _, n := range g.AllNodes() {
		if !n.IsVar() && (n.Shape().Eq(w.Shape()) || n.Shape().Eq(v.Shape())) && n.Value() != nil {
			t.Errorf("%q was computed, though no weight's gradient was asked for", n.Name())
		}
	}

	want := make([]gorgonia.Value, len(results))
	for i, n := range results {
		gorgonia.Read(n, &want[i])
	}
	run(t, g)
	for i, n := range results {
		near(t, n.Name(), got[i], graphtest.Floats(want[i]), 1e-12)
	}
}

func TestGradientsAgreesWithGradBeforeAndAfterIt(t *testing.T) {
	test := func(t *testing.T, elementType conv.Type, run func(nodes) []gorgonia.Value) {
		in := seededFormula{Inputs: [][]int{{4, 3}, {6, 5}, {1, 5}}}.inputs(elementType, 1)
		y := must(gorgonia.Concat(1, in[0], must(gorgonia.Rectify(in[0]))))
		y = must(gorgonia.BroadcastAdd(must(gorgonia.Mul(y, in[1])), in[2], nil, []byte{0}))
		y = must(gorgonia.Slice(must(gorgonia.SoftMax(must(op.GELU(y)))), gorgonia.S(1, 3)))
		cost := must(gorgonia.Mean(must(gorgonia.Square(y))))
		before, err := op.Gradients(cost, in...)
		ok(t, err)
		want := grad(t, cost, in...)
		after, err := op.Gradients(cost, in...)
		ok(t, err)
		values := run(slices.Concat(want, before, after))
		for i, got := range values[len(in):] {
			near(t, fmt.Sprint("gradient ", i), graphtest.Floats(got), graphtest.Floats(values[i%len(in)]), 1e-6)
		}
	}
	onBothMachines(t, "Gorgonia's ops", test)
}
