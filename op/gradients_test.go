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

func TestAPenaltyThroughGorgoniasOpsMatchesDifferences(t *testing.T) {
	unary := func(f func(node) (node, error)) func(node) node {
		return func(x node) node { return must(f(must(gorgonia.Exp(x)))) }
	}
	row := func(x node) node { return must(gorgonia.Reshape(must(gorgonia.Sum(x, 0)), ints{1, 3})) }
	for name, f := range map[string]func(x node) node{
		"Sigmoid": unary(gorgonia.Sigmoid), "Tanh": unary(gorgonia.Tanh), "Log": unary(gorgonia.Log),
		"Sqrt": unary(gorgonia.Sqrt), "Inverse": unary(gorgonia.Inverse), "Cube": unary(gorgonia.Cube),
		"Softplus": unary(gorgonia.Softplus), "Log1p": unary(gorgonia.Log1p), "Sin": unary(gorgonia.Sin),

		"Abs":          func(x node) node { return must(gorgonia.Abs(x)) },
		"Rectify":      func(x node) node { return must(gorgonia.Rectify(x)) },
		"LeakyRelu":    func(x node) node { return must(gorgonia.LeakyRelu(x, 0.1)) },
		"SoftMax":      func(x node) node { return must(gorgonia.SoftMax(x, 0)) },
		"LogSoftMax":   func(x node) node { return must(gorgonia.LogSoftMax(x)) },
		"Mean":         func(x node) node { return must(gorgonia.Mean(x, 1)) },
		"Max":          func(x node) node { return must(gorgonia.Max(x, 1)) },
		"Slice":        func(x node) node { return must(gorgonia.Slice(x, gorgonia.S(1, 3))) },
		"SliceRow":     func(x node) node { return must(gorgonia.Slice(x, gorgonia.S(2))) },
		"SliceColumns": func(x node) node { return must(gorgonia.Slice(x, nil, gorgonia.S(0, 2))) },
		"Concat":       func(x node) node { return must(gorgonia.Concat(1, x, must(op.GELU(x)))) },
		"Mul":          func(x node) node { return must(gorgonia.Mul(x, must(gorgonia.Transpose(x)))) },
		"Div":          func(x node) node { return must(gorgonia.HadamardDiv(x, must(gorgonia.Exp(x)))) },
		"Broadcast":    func(x node) node { return must(gorgonia.BroadcastHadamardProd(x, row(x), nil, []byte{0})) },
	} {
		t.Run(name, func(t *testing.T) {
			x := variable(gorgonia.NewGraph(), "x", 1, 4, 3)
			dx, err := op.Gradients(must(op.GELU(f(x))), x)
			ok(t, err)
			cost := innerProduct(dx[0], dx[0])
			gradient := grad(t, cost, x)[0]
			vm, err := machine.New(x.Graph())
			ok(t, err)
			defer vm.Close()
			ok(t, vm.RunAll())
			got, elements := graphtest.Floats(gradient.Value()), x.Value().Data().([]float64)

			const step = 1e-6
			want := make([]float64, len(got))
			for i, element := range elements {
				for _, side := range []float64{1, -1} {
					elements[i] = element + side*step
					ok(t, vm.RunAll())
					want[i] += side * graphtest.Floats(cost.Value())[0] / (2 * step)
				}
				elements[i] = element
			}
			near(t, "the penalty's gradient", got, want, 1e-6)
		})
	}
}

func TestGradientsRefusesOpsThatGorgoniaDifferentiatesOnlyOnce(t *testing.T) {
	g := gorgonia.NewGraph()
	x, w, ones := variable(g, "x", 1, 2, 2, 4, 4), variable(g, "w", 2, 2, 2, 1, 1), ints{1, 1}
	normed, _, _, _, err := gorgonia.BatchNorm(x, nil, nil, 0.1, 1e-5)
	ok(t, err)
	for _, y := range (nodes{
		normed, must(gorgonia.Conv2d(x, w, ones, nil, ones, ones)), must(gorgonia.Dropout(x, 0.5)),
		must(gorgonia.MaxPool2D(x, ones, ints{0, 0}, ones)), must(gorgonia.AveragePool2D(x, ones, ints{0, 0}, ones)),
		must(gorgonia.Upsample2D(x, 2)),
	}) {
		_, err := op.Gradients(y, x)
		mentions(t, err, "cannot differentiate again")
	}
}
