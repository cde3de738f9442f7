package lower_test

import (
	"math"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
)

func TestDropoutAndItsGradientShareAMask(t *testing.T) {
	const size, probability = 4000, 0.2
	g := gorgonia.NewGraph()
	ones := slices.Repeat([]float64{1}, size)
	x := input(g, "x", slices.Clone(ones), size)
	y := must(gorgonia.Dropout(x, probability))
	differentiate(t, y, x)
	outputs := machine.WithOutputs(y, x.Deriv())
	m := run(t, g, outputs, machine.WithSeed(1))

	var last []float64
	for _, training := range []bool{true, true, false, true} {
		ok(t, op.SetTraining(g, training))
		ok(t, m.RunAll())
		got := valueOf(y)
		near(t, "dx", valueOf(x.Deriv()), got, 0)
		if !training {
			near(t, "y in evaluation", got, ones, 0)
			continue
		}
		kept := slices.DeleteFunc(slices.Clone(got), func(v float64) bool { return v == 0 })
		near(t, "the kept elements", kept, slices.Repeat([]float64{1 / (1 - probability)}, len(kept)), 1e-15)
		if share := float64(len(kept)) / size; math.Abs(share-(1-probability)) > 0.03 || slices.Equal(got, last) {
			t.Errorf("kept a share of %v, or the same elements as before", share)
		}
		last = got
	}
	run(t, g, outputs, machine.WithEval())
	near(t, "y with WithEval", valueOf(y), ones, 0)
}

// normed is a graph with one of Gorgonia's batch norms.
type normed struct {
	*gorgonia.ExprGraph
	x, y *gorgonia.Node
	op   *gorgonia.BatchNormOp
}

func newNormed(t *testing.T, batch int, rest ...int) (n normed) {
	n.ExprGraph = gorgonia.NewGraph()
	const channels = 3
	perChannel := append([]int{1, channels}, slices.Repeat([]int{1}, len(rest))...)
	scale, bias := seeded(n.ExprGraph, "scale", perChannel...), seeded(n.ExprGraph, "bias", perChannel...)
	n.x = seeded(n.ExprGraph, "x", append([]int{batch, channels}, rest...)...)
	var err error
	n.y, _, _, n.op, err = gorgonia.BatchNorm(n.x, scale, bias, 0.25, 1e-3)
	ok(t, err)
	return n
}

func (n normed) statistics() []float64 {
	mean, variance := n.op.Stats()
	return slices.Concat(graphtest.Floats(mean), graphtest.Floats(variance))
}

func TestBatchNormFollowsATapeMachine(t *testing.T) {
	for _, rest := range [][]int{nil, {2, 5}} {
		ours, theirs := newNormed(t, 4, rest...), newNormed(t, 4, rest...)
		m, tape := newMachine(t, ours.ExprGraph), gorgonia.NewTapeMachine(theirs.ExprGraph)
		for _, training := range []bool{true, true, false, true, false} {
			ok(t, op.SetTraining(ours.ExprGraph, training))
			ok(t, op.SetTraining(theirs.ExprGraph, training))
			ok(t, m.RunAll())
			tape.Reset()
			ok(t, tape.RunAll())
			near(t, "y", valueOf(ours.y), valueOf(theirs.y), 1e-12)
			near(t, "the running statistics", ours.statistics(), theirs.statistics(), 1e-12)
		}
		if count(m, "host") > 0 {
			t.Errorf("an op was left to its Do:\n%v", m.Profile())
		}
	}
}

func TestBatchNormInEvaluationUsesAnotherGraphsStatistics(t *testing.T) {
	trained, other := newNormed(t, 4, 2, 5), newNormed(t, 2, 2, 5)
	differentiate(t, other.y, other.x)
	trainer := newMachine(t, trained.ExprGraph)
	validator := newMachine(t, other.ExprGraph,
		machine.WithEval(), machine.WithWeightsOf(trainer), machine.WithOutputs(other.y, other.x.Deriv()))
	for range 2 {
		ok(t, trainer.RunAll())
		stats := trained.statistics()
		ok(t, validator.RunAll())
		scale, bias := valueOf(trained.ByName("scale")[0]), valueOf(trained.ByName("bias")[0])
		var y, dx []float64
		for i, x := range valueOf(other.x) {
			c := i / 10 % 3
			factor := scale[c] / math.Sqrt(stats[3+c]+1e-3)
			y, dx = append(y, (x-stats[c])*factor+bias[c]), append(dx, factor)
		}
		near(t, "y", valueOf(other.y), y, 1e-12)
		near(t, "dx", valueOf(other.x.Deriv()), dx, 1e-12)
		near(t, "the running statistics", trained.statistics(), stats, 0)
	}
}
