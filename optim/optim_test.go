package optim_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"github.com/findconv/findconv/optim"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got the error %v, want one with %q", err, phrase)
	}
}

func wantWeights(t *testing.T, weights gorgonia.Nodes, want ...float64) {
	t.Helper()
	var got []float64
	for _, w := range weights {
		got = append(got, graphtest.Floats(w.Value())...)
	}
	tolerance := map[tensor.Dtype]float64{tensor.Float32: 2e-6, tensor.Float64: 1e-13}[weights[0].Dtype()]
	if len(got) != len(want) || !(conv.RelativeError(got, want) <= tolerance) {
		t.Errorf("the weights are %v, want %v", got, want)
	}
}

// problem is that of testdata/pytorch.py: a matrix, a vector and a scalar.
func problem[T conv.Float]() (cost *gorgonia.Node, weights gorgonia.Nodes) {
	g, must := gorgonia.NewGraph(), gorgonia.Must
	w := graphtest.Variable(g, "w", tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]T{1, -2, 0.5, 0.25})))
	b := graphtest.Variable(g, "b", tensor.New(tensor.WithBacking([]T{0.5, -1, 2})))
	s := gorgonia.NodeFromAny(g, T(1.5), gorgonia.WithName("s"))
	terms := gorgonia.Nodes{
		must(gorgonia.Sum(must(gorgonia.Square(w)))),
		must(gorgonia.Sum(must(gorgonia.Sin(b)))),
		must(gorgonia.Square(s)),
	}
	return must(gorgonia.ReduceAdd(terms)), gorgonia.Nodes{w, b, s}
}

// newMachine returns a machine of a kind that computes the weights' gradients.
func newMachine(t *testing.T, kind string, cost *gorgonia.Node, weights gorgonia.Nodes) (m gorgonia.VM) {
	if kind == "lisp" {
		return lispMachine{g: cost.Graph()}
	}
	t.Cleanup(func() { m.Close() })
	_, err := gorgonia.Grad(cost, weights...)
	succeed(t, err)
	switch kind {
	case "tape":
		m = gorgonia.NewTapeMachine(cost.Graph())
	case "dual":
		m = gorgonia.NewTapeMachine(cost.Graph(), gorgonia.BindDualValues(weights...))
	default:
		m, err = machine.New(cost.Graph())
	}
	succeed(t, err)
	return m
}

// lispMachine makes a LispMachine for each run, since one cannot be reset.
type lispMachine struct {
	gorgonia.VM
	g *gorgonia.ExprGraph
}

func (m lispMachine) Reset()        { m.g.UnbindAllNonInputs() }
func (m lispMachine) RunAll() error { return gorgonia.NewLispMachine(m.g).RunAll() }

func run(t *testing.T, m gorgonia.VM) {
	t.Helper()
	m.Reset()
	succeed(t, m.RunAll())
}

type constructor = func(rate float64, opts ...optim.Option) (*optim.Solver, error)

func with(opts ...optim.Option) []optim.Option { return opts }

var decay = optim.WithWeightDecay(0.3)

var cases = map[string]struct {
	newSolver constructor
	opts      []optim.Option
}{
	"sgd":                {optim.NewSGD, nil},
	"sgd decay":          {optim.NewSGD, with(decay)},
	"momentum":           {optim.NewSGD, with(optim.WithMomentum(0.9))},
	"nesterov decay":     {optim.NewSGD, with(optim.WithMomentum(0.8), optim.WithNesterov(), decay)},
	"momentum clip":      {optim.NewSGD, with(optim.WithMomentum(0.9), optim.WithClipNorm(3))},
	"adam":               {optim.NewAdam, nil},
	"adam betas epsilon": {optim.NewAdam, with(optim.WithBetas(0.5, 0.9), optim.WithEpsilon(0.1))},
	"adam decay clip":    {optim.NewAdam, with(decay, optim.WithClipNorm(3))},
	"adamw":              {optim.NewAdamW, nil},
	"adamw decay":        {optim.NewAdamW, with(decay)},
}

func TestSolversMatchPyTorch(t *testing.T) {
	file, err := os.ReadFile("testdata/pytorch.json")
	succeed(t, err)
	var want map[string][]float64
	succeed(t, json.Unmarshal(file, &want))
	problems := map[string]func() (*gorgonia.Node, gorgonia.Nodes){
		"float32": problem[float32], "float64": problem[float64],
	}
	for _, kind := range []string{"machine", "tape", "dual", "lisp"} {
		for name, c := range cases {
			for dtype, build := range problems {
				t.Run(kind+"/"+name+"/"+dtype, func(t *testing.T) {
					solver, err := c.newSolver(0.1, c.opts...)
					succeed(t, err)
					cost, weights := build()
					m := newMachine(t, kind, cost, weights)
					for step := range 6 {
						if step == 3 {
							succeed(t, solver.SetRate(0.05))
						}
						run(t, m)
						succeed(t, solver.Step(gorgonia.NodesToValueGrads(weights)))
					}
					wantWeights(t, weights, want[name]...)
				})
			}
		}
	}
}

func TestSolversMatchPyTorchOnTheDouble(t *testing.T) {
	t.Parallel()
	double := gputest.NewDouble(t, gputest.Options{})
	pattern := "^TestSolversMatchPyTorch$/^machine$/^(nesterov_decay|adam_decay_clip|adamw)$/^float32$"
	if testenv.Long() {
		pattern = "^TestSolversMatchPyTorch$/^machine$/./."
	}
	testenv.Rerun(t, pattern, append(double.Env(), "FINDCONV_DEVICE=rocm")...)
	if double.Counts().Launches == 0 {
		t.Error("nothing ran on the GPU")
	}
}

// pair is a weight that is not a node.
type pair struct{ value, gradient gorgonia.Value }

func (p pair) Value() gorgonia.Value         { return p.value }
func (p pair) Grad() (gorgonia.Value, error) { return p.gradient, nil }

func vector(elements ...float64) *tensor.Dense { return tensor.New(tensor.WithBacking(elements)) }

func newSGD(t *testing.T, rate float64, opts ...optim.Option) *optim.Solver {
	solver, err := optim.NewSGD(rate, opts...)
	succeed(t, err)
	return solver
}

func TestATransposedWeightThatIsNoNode(t *testing.T) {
	weight := tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float64{10, 20, 30, 40}))
	gradient := tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float64{1, 2, 3, 4}))
	succeed(t, weight.T())
	succeed(t, newSGD(t, 1).Step([]gorgonia.ValueGrad{pair{weight, gradient}}))
	if got := fmt.Sprint(weight.Data(), gradient.Data()); got != "[9 17 28 36] [0 0 0 0]" {
		t.Errorf("the weight's memory and the gradient are %s", got)
	}
}

func TestEachWeightCountsItsOwnSteps(t *testing.T) {
	together, err := optim.NewAdam(0.1)
	succeed(t, err)
	train := func(solverOf func(i int) *optim.Solver) gorgonia.Nodes {
		cost, weights := problem[float64]()
		m := newMachine(t, "machine", cost, weights)
		for _, stepped := range [][]int{{0}, {1, 0}, {2, 1}, {0, 1, 2}} {
			run(t, m)
			models := map[*optim.Solver][]gorgonia.ValueGrad{}
			for _, i := range stepped {
				models[solverOf(i)] = append(models[solverOf(i)], weights[i])
			}
			for solver, model := range models {
				succeed(t, solver.Step(model))
			}
		}
		return weights
	}
	var apart [3]*optim.Solver
	for i := range apart {
		apart[i], err = optim.NewAdam(0.1)
		succeed(t, err)
	}
	var want []float64
	for _, w := range train(func(i int) *optim.Solver { return apart[i] }) {
		want = append(want, graphtest.Floats(w.Value())...)
	}
	wantWeights(t, train(func(int) *optim.Solver { return together }), want...)
}

// The gradient of a + b is Gorgonia's constant 1, which a step must not clear.
func TestAConstantGradientIsKept(t *testing.T) {
	for _, kind := range []string{"machine", "tape"} {
		g := gorgonia.NewGraph()
		a := gorgonia.NodeFromAny(g, 1.0, gorgonia.WithName("a"))
		b := gorgonia.NodeFromAny(g, 2.0, gorgonia.WithName("b"))
		weights := gorgonia.Nodes{a, b}
		m, solver := newMachine(t, kind, gorgonia.Must(gorgonia.Add(a, b)), weights), newSGD(t, 1)
		for range 3 {
			run(t, m)
			succeed(t, solver.Step(gorgonia.NodesToValueGrads(weights)))
		}
		wantWeights(t, weights, -2, -1)
	}
}

func TestAllOfAGraphsInputsCanBeStepped(t *testing.T) {
	g := gorgonia.NewGraph()
	w := graphtest.Variable(g, "w", vector(1, -1))
	run(t, newMachine(t, "machine", gorgonia.Must(gorgonia.Sum(gorgonia.Must(op.Rectify(w)))), gorgonia.Nodes{w}))
	succeed(t, newSGD(t, 0.5).Step(gorgonia.NodesToValueGrads(g.Inputs()))) // among which is package op's own
	wantWeights(t, gorgonia.Nodes{w}, 0.5, -1)
}

func TestAnUnfitWeightChangesNone(t *testing.T) {
	g := gorgonia.NewGraph()
	good := pair{vector(1, 2), vector(1, 1)}
	integers := tensor.New(tensor.WithBacking([]int{1, 2}))
	for phrase, bad := range map[string]gorgonia.ValueGrad{
		"weight 2 of 2 is nil":            nil,
		"2 of 2 is nil":                   (*gorgonia.Node)(nil),
		`"unbound": the input has no`:     gorgonia.NewScalar(g, gorgonia.Float64, gorgonia.WithName("unbound")),
		"call gorgonia.Grad":              graphtest.Variable(g, "w", vector(1, 2)),
		"has not been computed":           pair{vector(1, 2), nil},
		"it is int: want float32":         pair{integers, integers},
		"has shape (3): want (2)":         pair{vector(1, 2), vector(1, 2, 3)},
		"is float32: want float64":        pair{vector(1, 2), tensor.New(tensor.WithBacking([]float32{1, 2}))},
		"weights 1 and 2 are the same me": good,
	} {
		wantError(t, newSGD(t, 1).Step([]gorgonia.ValueGrad{good, bad}), phrase)
		if got := fmt.Sprint(good.value.Data(), good.gradient.Data()); got != "[1 2] [1 1]" {
			t.Fatalf("after %q the good weight and its gradient are %s", phrase, got)
		}
	}
	solver := newSGD(t, 1)
	succeed(t, solver.Step(nil))
	succeed(t, solver.Step([]gorgonia.ValueGrad{good}))
	wantError(t, solver.Step([]gorgonia.ValueGrad{pair{vector(1, 2, 3), vector(1, 2, 3)}}), "at the first step")
}

func TestBadArguments(t *testing.T) {
	for phrase, c := range map[string]struct {
		newSolver constructor
		rate      float64
		opt       optim.Option
	}{
		"NewSGD: the learning rate is -1":     {optim.NewSGD, -1, optim.WithMomentum(0)},
		"NewAdam: the learning rate is NaN":   {optim.NewAdam, math.NaN(), optim.WithEpsilon(0)},
		"NewAdamW: the learning rate is +Inf": {optim.NewAdamW, math.Inf(1), optim.WithEpsilon(0)},
		"option 1 of 1 is nil":                {optim.NewSGD, 1, nil},
		"the momentum is -0.5":                {optim.NewSGD, 1, optim.WithMomentum(-0.5)},
		"WithNesterov needs a momentum":       {optim.NewSGD, 1, optim.WithNesterov()},
		"WithBetas applies only to Adam":      {optim.NewSGD, 1, optim.WithBetas(0.9, 0.9)},
		"WithMomentum applies only to SGD":    {optim.NewAdam, 1, optim.WithMomentum(0.9)},
		"the betas are 0.9 and 1":             {optim.NewAdam, 1, optim.WithBetas(0.9, 1)},
		"the epsilon is -1":                   {optim.NewAdam, 1, optim.WithEpsilon(-1)},
		"the weight decay is NaN":             {optim.NewAdamW, 1, optim.WithWeightDecay(math.NaN())},
		"the limit of the norm is 0":          {optim.NewSGD, 1, optim.WithClipNorm(0)},
	} {
		_, err := c.newSolver(c.rate, c.opt)
		wantError(t, err, phrase)
	}

	solver, weight := newSGD(t, 1), pair{vector(3, 4), vector(1, 1)}
	wantError(t, solver.SetRate(-1), "SetRate: the learning rate is -1")
	succeed(t, solver.Step([]gorgonia.ValueGrad{weight}))
	if fmt.Sprint(weight.value.Data()) != "[2 3]" {
		t.Errorf("after a rate was refused, a step gives %v", weight.value)
	}
	wantError(t, new(optim.Solver).Step([]gorgonia.ValueGrad{weight}), "NewSGD")
}
