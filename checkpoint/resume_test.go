package checkpoint_test

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/findconv/findconv/checkpoint"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"github.com/findconv/findconv/optim"
	"gorgonia.org/gorgonia"
)

func TestAResumedRunEndsWithTheSameBits(t *testing.T) {
	const stop, end = 4, 9
	for name, newSolver := range map[string]func() *optim.Solver{
		"AdamW":    adamW,
		"momentum": func() *optim.Solver { return must(optim.NewSGD(0.01, optim.WithMomentum(0.9))) },
		"SGD":      func() *optim.Solver { return must(optim.NewSGD(0.01)) },
	} {
		t.Run(name, func(t *testing.T) {
			whole := newTrainee(t, 1, newSolver())
			whole.train(0, end)

			path, stopped := newPath(t), newTrainee(t, 1, newSolver())
			stopped.train(0, stop)
			noted := checkpoint.WithMetadata(map[string]string{"step": strconv.Itoa(stop)})
			succeed(t, checkpoint.Save(path, stopped.weights, append(stopped.withEverything, noted)...))
			stopped.train(stop, end)
			wantEqual(t, "after a save", stopped.state(), whole.state())

			for name, m := range map[string]*model{"a new graph": newTrainee(t, 2, newSolver()), "rewound": stopped} {
				notes := map[string]string{}
				opts := append(m.withEverything, checkpoint.WithMetadata(notes))
				succeed(t, checkpoint.Load(path, m.weights, opts...))
				wantEqual(t, "the notes", notes, map[string]string{"step": "4"})
				m.train(stop, end)
				wantEqual(t, name, m.state(), whole.state())
			}

			for i := range whole.withEverything {
				m := newTrainee(t, 2, newSolver())
				succeed(t, checkpoint.Load(path, m.weights, m.withEverything[i]))
				m.train(stop, end)
				if reflect.DeepEqual(m.state(), whole.state()) {
					t.Errorf("option %d alone gives the same bits, so the test does not show that the other works", i)
				}
			}
		})
	}
}

func TestAFileFromBeforeTheFirstStepRewindsASolver(t *testing.T) {
	path, m := newPath(t), newTrainee(t, 1, adamW())
	succeed(t, checkpoint.Save(path, m.weights, m.withEverything...))
	m.train(0, 4)
	want := m.state()
	succeed(t, checkpoint.Load(path, m.weights, m.withEverything...))
	m.train(0, 4)
	wantEqual(t, "the second time", m.state(), want)
}

func TestLoadRefreezes(t *testing.T) {
	path, trained := newPath(t), newTrainee(t, 1, adamW())
	trained.train(0, 2)
	succeed(t, checkpoint.Save(path, trained.weights))
	outputs := map[bool][]float32{}
	for _, runsFirst := range []bool{false, true} {
		m := newModel(t, 2, 2)
		m.open(machine.WithEval(), machine.WithFrozen(m.weights...))
		if runsFirst {
			m.output()
		}
		succeed(t, checkpoint.Load(path, m.weights))
		outputs[runsFirst] = m.output()
	}
	wantEqual(t, "the output", outputs[true], outputs[false])
}

// A machine only samples a large frozen weight, so it must be told of a load that changes one element.
func TestLoadRefreezesAfterTheSmallestChange(t *testing.T) {
	path, g, one := newPath(t), gorgonia.NewGraph(), []int{1, 1}
	w := filled(g, "w", 1, 16, 16, 3, 3)
	y := must(op.Conv2D(filled(g, "x", 2, 1, 16, 4, 4), must(gorgonia.Square(w)), []int{3, 3}, one, one, one))
	m := &model{t: t, g: g, out: y}
	first := m.open(machine.WithFrozen(w)).output()

	changed := filled(gorgonia.NewGraph(), "w", 1, w.Shape()...)
	changed.Value().Data().([]float32)[13] = 5
	succeed(t, checkpoint.Save(path, gorgonia.Nodes{changed}))
	succeed(t, checkpoint.Load(path, gorgonia.Nodes{w}))
	if reflect.DeepEqual(m.output(), first) {
		t.Error("the machine still uses the old weight")
	}
}

func TestBorrowedWeightsAreTheLenders(t *testing.T) {
	path, lender := newPath(t), newTrainee(t, 1, adamW())
	lender.train(0, 2)
	want := lender.state()
	borrower := newModel(t, 2, 2).open(machine.WithEval(), machine.WithWeightsOf(lender.machine))
	succeed(t, checkpoint.Save(path, borrower.weights, checkpoint.WithMachine(borrower.machine)))
	lender.train(2, 3)
	succeed(t, checkpoint.Load(path, borrower.weights, checkpoint.WithMachine(borrower.machine)))
	wantEqual(t, "the lender", lender.state(), want)
}
