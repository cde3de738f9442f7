package machine_test

import (
	"context"
	"testing"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Each failure strikes a network in the midst of training, which must then go on as if it had not happened.
func TestAFailedRunChangesNothing(t *testing.T) {
	var inUserOp func() error
	var unbound *gorgonia.Node
	background := func(m *machine.Machine) error { return m.RunAll() }
	withUserOp := func(do func() error, run func(*machine.Machine) error) func(*convNet, *machine.Machine) error {
		return func(_ *convNet, m *machine.Machine) error {
			inUserOp = do
			defer func() { inUserOp = nil }()
			return run(m)
		}
	}
	withValue := func(n *gorgonia.Node, value gorgonia.Value, m *machine.Machine) error {
		defer bridge.Bind(n, n.Value())
		bridge.Bind(n, value) // Let checks the shape, but a tensor can be reshaped afterwards
		return m.RunAll()
	}
	ended, end := context.WithCancel(t.Context())
	end()
	ending, cancel := context.WithCancel(t.Context())
	defer cancel()
	own := errors.New("the op's own error")

	failures := []struct {
		fail     func(*convNet, *machine.Machine) error
		sentinel error
		phrases  []string
	}{
		{func(n *convNet, m *machine.Machine) error { return withValue(n.target, nil, m) },
			machine.ErrUnbound, []string{`"target"`}},
		{func(_ *convNet, m *machine.Machine) error { return withValue(unbound, nil, m) },
			machine.ErrUnbound, []string{`"only read"`}},
		{func(n *convNet, m *machine.Machine) error { return withValue(n.x, seeded(1, 4, 2, 4, 4), m) },
			machine.ErrShape, []string{`"x"`, "(4, 2, 4, 4)", "(2, 4, 4, 4)"}},
		{func(_ *convNet, m *machine.Machine) error { return withValue(unbound, seeded(1, 3), m) },
			machine.ErrShape, []string{`"only read"`}},
		{func(n *convNet, m *machine.Machine) error {
			return withValue(n.target, graphtest.Seeded(conv.Float32, 1, 2, 2), m)
		}, machine.ErrShape, []string{`"target"`, "float32"}},
		{func(_ *convNet, m *machine.Machine) error { return m.Run(ended) }, context.Canceled, []string{`node "`}},
		{withUserOp(func() error { cancel(); return nil }, func(m *machine.Machine) error { return m.Run(ending) }),
			context.Canceled, []string{`node "`}},
		{withUserOp(func() error { panic("out of luck") }, background), nil, []string{`"watcher"`, "out of luck"}},
		{withUserOp(func() error { return own }, background), own, []string{`"watcher"`}},
	}

	n, solver := newConvNet(t, 2), newAdam(t)
	applyUserOp("watcher", n.y, func(y *tensor.Dense) (gorgonia.Value, error) {
		if inUserOp != nil {
			return y, inUserOp()
		}
		return y, nil
	})
	differentiate(t, n.cost, n.weights()...)
	unbound = addVector(n.g, "only read", 1, 2)
	gorgonia.Read(unbound, new(gorgonia.Value))
	m := open(t, n.g)
	for _, f := range failures {
		n.train(m, solver, 1)
		wantError(t, f.fail(n, m), f.sentinel, f.phrases...)
		if n.cost.Value() != nil || gradientOf(t, n.fc) != nil {
			t.Errorf("after %q, the cost or a gradient has a value", f.phrases)
		}
		wantError(t, n.step(solver), nil, `"filter"`, "run the machine")
	}
	n.wantState(trainedState(t, len(failures)))
}

func TestUseAfterClose(t *testing.T) {
	n := newTrainee(t)
	m := open(t, n.g)
	n.train(m, newAdam(t), 2)
	succeed(t, m.Close())
	wantError(t, m.RunAll(), machine.ErrClosed, `"cost"`)
	wantError(t, m.Sync(), machine.ErrClosed)
	succeed(t, m.Close())
	if m.Profile() != nil || n.cost.Value() == nil {
		t.Error("want no profile, and the cost of the last run")
	}
	n.wantState(trainedState(t, 2))
}

func TestALayerRefusesAnotherShapeThanDeclared(t *testing.T) {
	g := gorgonia.NewGraph()
	do := firstTwo
	x := addVector(g, "x", 1, -2, 3)
	cut := applyUserOp("cut", x, func(x *tensor.Dense) (gorgonia.Value, error) { return do(x) })
	y := gorgonia.Must(op.Rectify(cut))
	m := open(t, g)
	wantError(t, m.RunAll(), machine.ErrShape, `"cut"`, "(2)", "(3)")
	do = func(x *tensor.Dense) (gorgonia.Value, error) { return x, nil }
	succeed(t, m.RunAll())
	wantFloats(t, "y", y.Value(), 1, 0, 3)
}

func TestBadArguments(t *testing.T) {
	n, stranger := newTrainee(t), gorgonia.NewGraph()
	foreign := addVector(stranger, "scale", 1, 2)
	for phrase, opt := range map[string]machine.Option{
		"option 1 of 1 is nil":          nil,
		"name is empty":                 machine.WithDevice(""),
		`unknown device "tpu"`:          machine.WithDevice("tpu"),
		"99":                            machine.WithFindMode(99),
		"unknown precision 9":           machine.WithPrecision(9),
		"has no nodes":                  machine.WithOutputs(),
		"output 2 of 2 is nil":          machine.WithOutputs(n.y, nil),
		`"scale" is not in the machine`: machine.WithOutputs(foreign),
		"frozen node 1 of 1 is nil":     machine.WithFrozen(nil),
		`"y" is computed`:               machine.WithFrozen(n.y),
		"to share weights with is nil":  machine.WithWeightsOf(nil),
		"threads is 0":                  machine.WithThreads(0),
	} {
		_, err := machine.New(n.g, opt)
		wantError(t, err, nil, "machine.New", phrase)
	}
	_, err := machine.New(nil)
	wantError(t, err, nil, "the graph is nil")
	gorgonia.Must(gorgonia.Neg(foreign))
	_, err = machine.New(stranger, machine.WithWeightsOf(open(t, n.g)))
	wantError(t, err, machine.ErrShape, `"scale"`)
	var none context.Context
	wantError(t, open(t, n.g).Run(none), nil, "the context is nil")
}
