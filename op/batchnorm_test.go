package op_test

import (
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// normOp is what our BatchNormOp shares with Gorgonia's.
type normOp interface {
	SetTraining(bool) error
	Stats() (mean, variance tensor.Tensor)
	SetStats(mean, variance tensor.Tensor) error
	Reset() error
}

// normHistory takes a layer through every mode, and returns its outputs and statistics.
func normHistory[Op normOp](t *testing.T, f batchNormFunc[Op]) (seen []float64) {
	g := gorgonia.NewGraph()
	x := variable(g, "x", 1, image...)
	y, _, _, norm, err := f(x, variable(g, "scale", 2, 1, 3, 1, 1), variable(g, "bias", 3, 1, 3, 1, 1), 0.25, 1e-3)
	ok(t, err)
	steps := func(machine gorgonia.VM, count int) {
		for range count {
			ok(t, gorgonia.Let(x, graphtest.Seeded(conv.Float64, len(seen), image...)))
			machine.Reset()
			ok(t, machine.RunAll())
			mean, variance := norm.Stats()
			seen = slices.Concat(seen, graphtest.Floats(y.Value()), graphtest.Floats(mean), graphtest.Floats(variance))
		}
	}
	steps(gorgonia.NewTapeMachine(g), 3)
	machine := gorgonia.NewTapeMachine(g, gorgonia.EvalMode())
	steps(machine, 2)
	ok(t, norm.SetStats(graphtest.Seeded(conv.Float64, 4, 3), tensor.New(tensor.WithBacking([]float64{0.5, 2, 3}))))
	steps(machine, 1)
	ok(t, norm.SetTraining(true))
	steps(machine, 1)
	ok(t, norm.SetTraining(false))
	ok(t, norm.Reset())
	steps(machine, 1)
	return seen
}

func TestBatchNormKeepsGorgoniasStatistics(t *testing.T) {
	near(t, "the outputs and statistics", normHistory(t, op.BatchNorm), normHistory(t, gorgonia.BatchNorm), 1e-12)
}

func TestBatchNormGradientsInEvaluation(t *testing.T) {
	g := gorgonia.NewGraph()
	inputs := gorgonia.Nodes{variable(g, "x", 1, image...), variable(g, "scale", 2, 3), variable(g, "bias", 3, 3)}
	y, _, _, norm, err := op.BatchNorm(inputs[0], inputs[1], inputs[2], 0.1, 1e-3)
	ok(t, err)
	ok(t, norm.SetStats(graphtest.Seeded(conv.Float64, 4, 3), tensor.New(tensor.WithBacking([]float64{0.5, 2, 3}))))
	checkByDifferences(t, dot(must(gorgonia.Square(y)), "dy", 9), inputs, gorgonia.EvalMode())
}

func TestBatchNormMakesGorgoniasParameters(t *testing.T) {
	x := variable(gorgonia.NewGraph(), "x", 1, image...)
	y, scale, bias, _, err := op.BatchNorm(x, nil, nil, 0.1, 1e-3)
	ok(t, err)
	if scale.Name() != "x_γ" || bias.Name() != "x_β" || !slices.Equal(scale.Shape(), image) {
		t.Errorf("got %v of shape %v, and %v", scale, scale.Shape(), bias)
	}
	theirs, _, _, _, err := gorgonia.BatchNorm(x, scale, bias, 0.1, 1e-3)
	ok(t, err)
	run(t, x.Graph())
	equal(t, "y", y.Value(), theirs.Value())
}

func TestSetStatsRefusesWhatDoesNotFit(t *testing.T) {
	_, _, _, norm, err := op.BatchNorm(variable(gorgonia.NewGraph(), "x", 1, image...), nil, nil, 0.1, 1e-3)
	ok(t, err)
	good := graphtest.Seeded(conv.Float64, 1, 3)
	mentions(t, norm.SetStats(good, graphtest.Seeded(conv.Float64, 1, 4)), "variance", "(4)", "want (3)")
	mentions(t, norm.SetStats(graphtest.Seeded(conv.Float32, 1, 3), good), "mean", "float32")
	mentions(t, norm.SetStats(nil, good), "mean", "nil")
	if mean, _ := norm.Stats(); slices.Max(graphtest.Floats(mean)) != 0 {
		t.Error("a refused call changed the mean")
	}
}
