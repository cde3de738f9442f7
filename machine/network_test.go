package machine_test

import (
	"fmt"
	"hash"
	"slices"
	"strings"
	"testing"

	"github.com/chewxy/hm"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"github.com/findconv/findconv/optim"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks that an error matches a sentinel, which may be nil, and holds some phrases.
func wantError(t testing.TB, err, sentinel error, phrases ...string) {
	t.Helper()
	if err == nil || sentinel != nil && !errors.Is(err, sentinel) {
		t.Fatalf("got the error %v, want %v with %q", err, sentinel, phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error %q lacks %q", err, phrase)
		}
	}
}

// wantFloats compares a value's elements with those of a float64 computation.
func wantFloats(t testing.TB, name string, got gorgonia.Value, want ...float64) {
	t.Helper()
	if got == nil {
		t.Fatalf("%s has no value", name)
	}
	floats := graphtest.Floats(got)
	if len(floats) != len(want) || len(want) == 0 || !(conv.RelativeError(floats, want) <= 1e-9) {
		t.Fatalf("%s is %.6g, want %.6g", name, floats[:min(len(floats), 8)], want[:min(len(want), 8)])
	}
}

func wantEqual(t testing.TB, name string, got, want gorgonia.Value) {
	t.Helper()
	wantFloats(t, name, got, graphtest.Floats(want)...)
}

func seeded(seed int, shape ...int) *tensor.Dense {
	return graphtest.Seeded(conv.Float64, seed, shape...)
}

func vectorOf(elements ...float64) *tensor.Dense { return tensor.New(tensor.WithBacking(elements)) }

func addVector(g *gorgonia.ExprGraph, name string, elements ...float64) *gorgonia.Node {
	return graphtest.Variable(g, name, vectorOf(elements...))
}

func named(name string, n *gorgonia.Node) *gorgonia.Node {
	gorgonia.WithName(name)(n)
	return n
}

func gradientOf(t testing.TB, n *gorgonia.Node) gorgonia.Value {
	t.Helper()
	value, err := n.Grad()
	succeed(t, err)
	return value
}

func differentiate(t testing.TB, cost *gorgonia.Node, of ...*gorgonia.Node) {
	t.Helper()
	_, err := gorgonia.Grad(cost, of...)
	succeed(t, err)
}

// open returns a machine that is closed when the test ends.
func open(t testing.TB, g *gorgonia.ExprGraph, opts ...machine.Option) *machine.Machine {
	t.Helper()
	m, err := machine.New(g, opts...)
	succeed(t, err)
	t.Cleanup(func() { m.Close() })
	return m
}

// openAndRun is open and a first run.
func openAndRun(t testing.TB, g *gorgonia.ExprGraph, opts ...machine.Option) *machine.Machine {
	t.Helper()
	m := open(t, g, opts...)
	succeed(t, m.RunAll())
	return m
}

func newAdam(t testing.TB, opts ...optim.Option) *optim.Solver {
	t.Helper()
	solver, err := optim.NewAdam(0.01, opts...)
	succeed(t, err)
	return solver
}

// convNet is a convolution, a batch norm, a ReLU and a linear layer, with a squared error.
// Two that are built alike start with the same numbers.
type convNet struct {
	t                       testing.TB
	g                       *gorgonia.ExprGraph
	x, target               *gorgonia.Node
	filter, scale, bias, fc *gorgonia.Node
	hidden, y, cost         *gorgonia.Node
	norm                    *op.BatchNormOp
}

// newConvNet builds the forward pass.
func newConvNet(t testing.TB, batch int, opts ...op.Option) *convNet {
	t.Helper()
	n := &convNet{t: t, g: gorgonia.NewGraph()}
	input := func(name string, seed int, shape ...int) *gorgonia.Node {
		return graphtest.Variable(n.g, name, seeded(seed, shape...))
	}
	n.x, n.target = input("x", 1, batch, 4, 4, 4), input("target", 2, batch, 2)
	n.filter, n.fc = input("filter", 3, 3, 4, 3, 3), input("fc", 4, 48, 2)
	n.scale, n.bias = input("scale", 5, 3), input("bias", 6, 3)

	convolved := named("conv", gorgonia.Must(op.Conv2D(n.x, n.filter, nil, []int{1, 1}, nil, nil, opts...)))
	normalized, _, _, norm, err := op.BatchNorm(convolved, n.scale, n.bias, 0.1, 1e-5)
	succeed(t, err)
	n.norm, n.hidden = norm, gorgonia.Must(op.Rectify(named("norm", normalized)))
	n.y = named("y", gorgonia.Must(gorgonia.Mul(gorgonia.Must(gorgonia.Reshape(n.hidden, []int{batch, 48})), n.fc)))
	squares := gorgonia.Must(gorgonia.Square(gorgonia.Must(gorgonia.Sub(n.y, n.target))))
	n.cost = named("cost", gorgonia.Must(gorgonia.Mean(squares)))
	return n
}

// newTrainee builds the network with the gradients of its weights.
func newTrainee(t testing.TB, opts ...op.Option) *convNet {
	t.Helper()
	n := newConvNet(t, 2, opts...)
	differentiate(t, n.cost, n.weights()...)
	return n
}

func (n *convNet) weights() gorgonia.Nodes { return gorgonia.Nodes{n.filter, n.scale, n.bias, n.fc} }

func (n *convNet) step(solver gorgonia.Solver) error {
	return solver.Step(gorgonia.NodesToValueGrads(n.weights()))
}

func (n *convNet) run(m gorgonia.VM) {
	n.t.Helper()
	m.Reset()
	succeed(n.t, m.RunAll())
}

func (n *convNet) train(m gorgonia.VM, solver gorgonia.Solver, steps int) {
	n.t.Helper()
	for range steps {
		n.run(m)
		succeed(n.t, n.step(solver))
	}
}

// tape returns a TapeMachine with dual values, which is the tests' reference.
func (n *convNet) tape() gorgonia.VM {
	m := gorgonia.NewTapeMachine(n.g, gorgonia.BindDualValues(n.weights()...))
	n.t.Cleanup(func() { m.Close() })
	return m
}

// state returns a copy of the weights and the running statistics, end to end.
func (n *convNet) state() (all []float64) {
	mean, variance := n.norm.Stats()
	for _, w := range n.weights() {
		all = append(all, graphtest.Floats(w.Value())...)
	}
	return slices.Concat(all, graphtest.Floats(mean), graphtest.Floats(variance))
}

func (n *convNet) wantState(want []float64) {
	n.t.Helper()
	wantFloats(n.t, "the weights and statistics", vectorOf(n.state()...), want...)
}

// predict returns y for a batch, from a TapeMachine in evaluation on a copy of the network's present state.
func (n *convNet) predict(x gorgonia.Value) gorgonia.Value {
	n.t.Helper()
	twin := newConvNet(n.t, x.Shape()[0], op.WithDevice("cpu"))
	succeed(n.t, gorgonia.Let(twin.x, x))
	for i, w := range n.weights() {
		copy(twin.weights()[i].Value().Data().([]float64), graphtest.Floats(w.Value()))
	}
	var y gorgonia.Value
	gorgonia.Read(twin.y, &y)
	m := gorgonia.NewTapeMachine(twin.g, gorgonia.EvalMode())
	defer m.Close()
	succeed(n.t, twin.norm.SetStats(n.norm.Stats()))
	twin.run(m)
	return y
}

// userOp is an op of one input that the machine does not know.
type userOp struct {
	name string
	do   func(x *tensor.Dense) (gorgonia.Value, error)
}

func (o *userOp) Arity() int            { return 1 }
func (o *userOp) Type() hm.Type         { return hm.NewFnType(hm.TypeVariable('a'), hm.TypeVariable('a')) }
func (o *userOp) ReturnsPtr() bool      { return true }
func (o *userOp) CallsExtern() bool     { return false }
func (o *userOp) OverwritesInput() int  { return -1 }
func (o *userOp) WriteHash(h hash.Hash) { fmt.Fprint(h, o.name) }
func (o *userOp) Hashcode() uint32      { return uint32(len(o.name)) }
func (o *userOp) String() string        { return o.name }

func (o *userOp) InferShape(in ...gorgonia.DimSizer) (tensor.Shape, error) {
	return in[0].(tensor.Shape).Clone(), nil
}

func (o *userOp) Do(in ...gorgonia.Value) (gorgonia.Value, error) { return o.do(in[0].(*tensor.Dense)) }

// applyUserOp adds a node with the op's name.
func applyUserOp(name string, x *gorgonia.Node, do func(x *tensor.Dense) (gorgonia.Value, error)) *gorgonia.Node {
	return named(name, gorgonia.Must(gorgonia.ApplyOp(&userOp{name, do}, x)))
}
