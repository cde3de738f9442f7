package machine_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"github.com/findconv/findconv/optim"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func TestGorgoniasSolversTrainAsOnATapeMachine(t *testing.T) {
	rate := gorgonia.WithLearnRate(0.01)
	for name, newSolver := range map[string]func() gorgonia.Solver{
		"vanilla":         func() gorgonia.Solver { return gorgonia.NewVanillaSolver(rate) },
		"momentum":        func() gorgonia.Solver { return gorgonia.NewMomentum(rate) },
		"adam":            func() gorgonia.Solver { return gorgonia.NewAdamSolver(rate) },
		"adamw":           func() gorgonia.Solver { return gorgonia.NewAdamW(rate) },
		"rmsprop":         func() gorgonia.Solver { return gorgonia.NewRMSPropSolver(rate) },
		"adagrad":         func() gorgonia.Solver { return gorgonia.NewAdaGradSolver(rate) },
		"barzilaiborwein": func() gorgonia.Solver { return gorgonia.NewBarzilaiBorweinSolver(rate) },
	} {
		t.Run(name, func(t *testing.T) {
			got, want := newTrainee(t), newTrainee(t, op.WithDevice("cpu"))
			got.train(open(t, got.g), newSolver(), 3)
			want.train(want.tape(), newSolver(), 3)
			got.wantState(want.state())
			wantEqual(t, "the cost", got.cost.Value(), want.cost.Value())
		})
	}
}

// trainedState returns the state after steps of Adam on a TapeMachine.
func trainedState(t testing.TB, steps int, opts ...optim.Option) []float64 {
	n := newTrainee(t, op.WithDevice("cpu"))
	n.train(n.tape(), newAdam(t, opts...), steps)
	return n.state()
}

func TestOptimTrainsAsOnATapeMachine(t *testing.T) {
	for _, opts := range [][]optim.Option{nil, {optim.WithClipNorm(0.1)}} {
		n := newTrainee(t)
		n.train(open(t, n.g), newAdam(t, opts...), 4)
		n.wantState(trainedState(t, 4, opts...))
	}
}

func TestMachinesOfBothKindsTakeTurns(t *testing.T) {
	n, solver := newTrainee(t), newAdam(t)
	tape := n.tape()
	n.train(tape, solver, 1) // which leaves dual values
	m := open(t, n.g)
	for range 2 {
		n.train(m, solver, 2)
		succeed(t, m.Sync())
		n.train(tape, solver, 1)
	}
	n.wantState(trainedState(t, 7))
}

func TestATapeMachineFollowsAClosedMachine(t *testing.T) {
	n, solver := newTrainee(t), newAdam(t)
	m := open(t, n.g)
	n.train(m, solver, 2)
	succeed(t, m.Close())
	n.train(n.tape(), solver, 2)
	want := trainedState(t, 4)
	weights := len(want) - 6 // making a TapeMachine resets the statistics
	wantFloats(t, "the weights", vectorOf(n.state()[:weights]...), want[:weights]...)
}

// sharedGradient returns sum((a + b)²), whose two weights have one node for a gradient.
func sharedGradient(t *testing.T) (a, b *gorgonia.Node) {
	g := gorgonia.NewGraph()
	a, b = addVector(g, "a", 1, 2), addVector(g, "b", 3, 4)
	squares := gorgonia.Must(gorgonia.Square(gorgonia.Must(gorgonia.Add(a, b))))
	differentiate(t, gorgonia.Must(gorgonia.Sum(squares)), a, b)
	if a.Deriv() != b.Deriv() {
		t.Fatal("the gradients have a node each")
	}
	return a, b
}

func TestWeightsThatShareAGradientBothTrain(t *testing.T) {
	ours, err := optim.NewSGD(0.125)
	succeed(t, err)
	for _, solver := range []gorgonia.Solver{ours, gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.125))} {
		a, b := sharedGradient(t)
		m := open(t, a.Graph())
		for range 3 { // each halves a + b
			succeed(t, m.RunAll())
			succeed(t, solver.Step(gorgonia.NodesToValueGrads(gorgonia.Nodes{a, b})))
		}
		wantFloats(t, "a", a.Value(), -0.75, -0.625)
		wantFloats(t, "b", b.Value(), 1.25, 1.375)
	}
}

func TestRunsOverwriteGradients(t *testing.T) {
	a, b := sharedGradient(t)
	succeed(t, openAndRun(t, a.Graph()).RunAll())
	wantFloats(t, "da", gradientOf(t, a), 8, 12)
	wantFloats(t, "db", gradientOf(t, b), 8, 12)
	wantFloats(t, "the gradient's node", a.Deriv().Value(), 8, 12)
}

func TestWithAccumulation(t *testing.T) {
	for name, newSolver := range map[string]func() gorgonia.Solver{
		"optim": func() gorgonia.Solver {
			solver, _ := optim.NewSGD(0.01)
			return solver
		},
		"gorgonia": func() gorgonia.Solver { return gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.01)) },
	} {
		t.Run(name, func(t *testing.T) {
			train := func(n *convNet, m gorgonia.VM) {
				solver := newSolver()
				for i := range 9 {
					succeed(t, gorgonia.Let(n.x, seeded(10+i, n.x.Shape()...)))
					n.run(m)
					if i%2 == 1 {
						succeed(t, n.step(solver))
					}
				}
			}
			got, want := newTrainee(t), newTrainee(t, op.WithDevice("cpu"))
			train(got, open(t, got.g, machine.WithAccumulation()))
			train(want, want.tape())
			got.wantState(want.state())
			wantEqual(t, "the last gradient", gradientOf(t, got.fc), gradientOf(t, want.fc))
		})
	}
}

func TestAFailedRunAccumulatesNothing(t *testing.T) {
	a, b := sharedGradient(t)
	m := openAndRun(t, a.Graph(), machine.WithAccumulation())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, m.Run(ctx), context.Canceled)
	succeed(t, m.RunAll())
	wantFloats(t, "db", gradientOf(t, b), 16, 24)
}

func TestModesAreFollowedAtEveryRun(t *testing.T) {
	n := newTrainee(t)
	m, solver := open(t, n.g, machine.WithOutputs(n.y), machine.WithOutputs(derivs(n.weights())...)), newAdam(t)
	for range 2 {
		succeed(t, op.SetTraining(n.g, true))
		n.train(m, solver, 2)
		succeed(t, op.SetTraining(n.g, false))
		before := n.state()
		n.run(m)
		wantEqual(t, "y", n.y.Value(), n.predict(n.x.Value()))
		n.wantState(before)
	}
	n.wantState(trainedState(t, 4))
}

func derivs(nodes gorgonia.Nodes) (gradients gorgonia.Nodes) {
	for _, n := range nodes {
		gradients = append(gradients, n.Deriv())
	}
	return gradients
}

func TestOneBatchNormCanBeFrozen(t *testing.T) {
	g := gorgonia.NewGraph()
	x := graphtest.Variable(g, "x", tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float64{1, 2, 3, 6})))
	scale, bias := addVector(g, "scale", 1, 1), addVector(g, "bias", 0, 0)
	inner, _, _, frozen, err := op.BatchNorm(x, scale, bias, 0.5, 0)
	succeed(t, err)
	y, _, _, training, err := op.BatchNorm(inner, scale, bias, 0.5, 0)
	succeed(t, err)
	m := open(t, g)
	succeed(t, frozen.SetStats(vectorOf(1, 2), vectorOf(4, 16)))
	succeed(t, frozen.SetTraining(false))
	succeed(t, m.RunAll()) // the first layer gives 0, 0, 1, 1
	wantFloats(t, "y", y.Value(), -1, -1, 1, 1)
	mean, _ := frozen.Stats()
	wantFloats(t, "the frozen mean", mean, 1, 2)
	mean, variance := training.Stats()
	wantFloats(t, "the other mean", mean, 0.25, 0.25)
	wantFloats(t, "the other variance", variance, 0.75, 0.75)
}

func TestTwoMachinesOnOneGraph(t *testing.T) {
	n := newTrainee(t)
	trainer, solver := open(t, n.g), newAdam(t)
	n.train(trainer, solver, 2)
	evaluator := open(t, n.g, machine.WithEval(), machine.WithOutputs(n.y)) // which must reset nothing
	for range 2 {
		n.run(evaluator)
		wantEqual(t, "y", n.y.Value(), n.predict(n.x.Value()))
		if n.cost.Value() != nil {
			t.Error("the cost still has the value of an earlier run")
		}
		n.train(trainer, solver, 1)
	}
	succeed(t, evaluator.Close())
	n.train(trainer, solver, 1)
	n.wantState(trainedState(t, 5))
}

func TestMachinesRunAtOnce(t *testing.T) {
	want := trainedState(t, 3)
	original := newTrainee(t)
	succeed(t, op.SetTraining(original.g, false))
	original.run(open(t, original.g))
	for i := range 3 {
		n, clone := newTrainee(t), original.g.Clone().(*gorgonia.ExprGraph)
		t.Run(fmt.Sprint("graph ", i), func(t *testing.T) {
			t.Parallel()
			n.t = t
			n.train(open(t, n.g), newAdam(t), 3)
			n.wantState(want)
		})
		t.Run(fmt.Sprint("clone ", i), func(t *testing.T) {
			t.Parallel()
			succeed(t, openAndRun(t, clone).RunAll())
			wantEqual(t, "the cost", clone.ByName("cost")[0].Value(), original.cost.Value())
			wantEqual(t, "a gradient", gradientOf(t, clone.ByName("fc")[0]), gradientOf(t, original.fc))
		})
	}
}

func TestClonesTrainAtOnce(t *testing.T) {
	original, alone := newTrainee(t), newTrainee(t)
	alone.train(open(t, alone.g), newAdam(t), 3)
	before := graphtest.Floats(original.fc.Value())
	for i := range 3 {
		g := original.g.Clone().(*gorgonia.ExprGraph)
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			n := &convNet{t: t, filter: g.ByName("filter")[0], fc: g.ByName("fc")[0]}
			n.scale, n.bias = g.ByName("scale")[0], g.ByName("bias")[0]
			n.train(open(t, g), newAdam(t), 3)
			wantFloats(t, "the original's weight", original.fc.Value(), before...)
			wantEqual(t, "the clone's weight", n.fc.Value(), alone.fc.Value())
		})
	}
}
