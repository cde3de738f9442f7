package op_test

import (
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func checkSetTraining[Op normOp](t *testing.T,
	batchNorm func(x, scale, bias *gorgonia.Node, momentum, epsilon float64) (y, γ, β *gorgonia.Node, op Op, err error),
) {
	g := gorgonia.NewGraph()
	x, perChannel := input(g, "x", ints{1, 2, 1, 2}, 1, 2, 3, 4), ints{1, 2, 1, 1}
	y, _, _, norm, err := batchNorm(x, input(g, "scale", perChannel, 1, 1), input(g, "bias", perChannel, 0, 0), 0.5, 0)
	ok(t, err)
	var output gorgonia.Value
	gorgonia.Read(y, &output)
	grad(t, dot(y, "dy", 9), x) // since Gorgonia's gradient op resets the statistics too
	training := gorgonia.NewTapeMachine(g)
	gorgonia.NewTapeMachine(g, gorgonia.EvalMode())

	step := func(isTraining bool, wantY, wantStats []float64) {
		t.Helper()
		ok(t, op.SetTraining(g, isTraining))
		training.Reset()
		ok(t, training.RunAll())
		mean, variance := norm.Stats()
		near(t, "y", graphtest.Floats(output), wantY, 1e-5)
		near(t, "the statistics", slices.Concat(graphtest.Floats(mean), graphtest.Floats(variance)), wantStats, 1e-5)
	}
	step(true, []float64{-1, 1, -1, 1}, []float64{0.75, 1.75, 0.75, 0.75})
	step(false, []float64{0.288675, 1.443376, 1.443376, 2.598076}, []float64{0.75, 1.75, 0.75, 0.75})
	step(true, []float64{-1, 1, -1, 1}, []float64{1.125, 2.625, 0.625, 0.625})
}

func TestSetTrainingKeepsTheStatistics(t *testing.T) {
	t.Run("ours", func(t *testing.T) { checkSetTraining(t, op.BatchNorm) })
	t.Run("Gorgonia's", func(t *testing.T) { checkSetTraining(t, gorgonia.BatchNorm) })
	mentions(t, op.SetTraining(nil, true), "op.SetTraining", "nil")
}

func TestSetTrainingSwitchesDropout(t *testing.T) {
	x := graphtest.Variable(gorgonia.NewGraph(), "x", tensor.Ones(tensor.Float64, 200))
	outputs := gorgonia.Nodes{must(op.Dropout(x, 0.5)), must(gorgonia.Dropout(x, 0.5))}
	machine := gorgonia.NewTapeMachine(x.Graph())
	for _, training := range []bool{false, true, false} {
		ok(t, op.SetTraining(x.Graph(), training))
		machine.Reset()
		ok(t, machine.RunAll())
		for _, y := range outputs {
			if dropped := slices.Contains(graphtest.Floats(y.Value()), 0); dropped != training {
				t.Errorf("%s: training is %v, but dropping is %v", y.Name(), training, dropped)
			}
		}
	}
}
