package checkpoint_test

import (
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/checkpoint"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"github.com/findconv/findconv/optim"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error is %v, want one with %q", err, part)
		}
	}
}

func wantEqual(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "model.safetensors") }

func random(seed uint64, shape ...int) *tensor.Dense {
	r, data := rand.New(rand.NewPCG(seed, 1)), make([]float32, tensor.Shape(shape).TotalSize())
	for i := range data {
		data[i] = r.Float32() - 0.5
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data))
}

// variable returns a float32 variable without a value.
func variable(g *gorgonia.ExprGraph, name string, shape ...int) *gorgonia.Node {
	return gorgonia.NewTensor(g, tensor.Float32, len(shape), gorgonia.WithShape(shape...), gorgonia.WithName(name))
}

func filled(g *gorgonia.ExprGraph, name string, seed uint64, shape ...int) *gorgonia.Node {
	n := variable(g, name, shape...)
	return must(n, gorgonia.Let(n, random(seed, shape...)))
}

func floats(v gorgonia.Value) []float32 { return slices.Clone(v.Data().([]float32)) }

const batchSize = 4

// model is the network of testdata/state_dicts.py.
type model struct {
	t              *testing.T
	g              *gorgonia.ExprGraph
	x, target, out *gorgonia.Node
	weights        gorgonia.Nodes
	norm           *op.BatchNormOp
	machine        *machine.Machine
	solver         *optim.Solver
	withEverything []checkpoint.Option
}

func newModel(t *testing.T, seed uint64, classes int) *model {
	m := &model{t: t, g: gorgonia.NewGraph()}
	weight := func(name string, shape ...int) *gorgonia.Node {
		m.weights = append(m.weights, filled(m.g, name, seed*100+uint64(len(m.weights)), shape...))
		return m.weights[len(m.weights)-1]
	}
	m.x, m.target = filled(m.g, "x", 0, batchSize, 2, 4, 4), filled(m.g, "target", 0, batchSize, classes)
	one := []int{1, 1}
	y := must(op.Conv2D(m.x, weight("conv1.weight", 3, 2, 3, 3), []int{3, 3}, one, one, one))
	y, _, _, norm, err := op.BatchNorm(y, weight("bn1.weight", 1, 3, 1, 1), weight("bn1.bias", 1, 3, 1, 1), 0.1, 1e-5)
	succeed(t, err)
	y = must(op.Dropout(must(op.Rectify(y)), 0.25))
	// This filter has the shape of a bias.
	y = must(op.Conv2D(y, weight("conv2.weight", 1, 3, 1, 1), one, []int{0, 0}, one, one))
	y = must(gorgonia.Reshape(y, []int{batchSize, 16}))
	m.out, m.norm = must(op.Linear(y, weight("fc.weight", classes, 16), weight("fc.bias", classes))), norm
	return m
}

func (m *model) open(opts ...machine.Option) *model {
	m.machine = must(machine.New(m.g, opts...))
	m.t.Cleanup(func() { _ = m.machine.Close() })
	return m
}

func adamW() *optim.Solver { return must(optim.NewAdamW(0.01, optim.WithClipNorm(1))) }

// newTrainee returns a model that is ready to train. The seed is that of the weights and of the dropout.
func newTrainee(t *testing.T, seed uint64, solver *optim.Solver) *model {
	m := newModel(t, seed, 2)
	loss := must(gorgonia.Mean(must(gorgonia.Square(must(gorgonia.Sub(m.out, m.target))))))
	must(gorgonia.Grad(loss, m.weights...))
	m.open(machine.WithDeterminism(), machine.WithSeed(seed))
	m.solver = solver
	m.withEverything = []checkpoint.Option{checkpoint.WithSolver(solver), checkpoint.WithMachine(m.machine)}
	return m
}

// train takes the steps from one number up to another. Each epoch has its own shuffle, and halves the rate.
func (m *model) train(from, to int) {
	const batches = 3
	for step := from; step < to; step++ {
		epoch := step / batches
		if step > 0 && step%batches == 0 {
			succeed(m.t, m.solver.SetRate(0.01/float64(int(1)<<epoch)))
		}
		batch := uint64(rand.New(rand.NewPCG(7, uint64(epoch))).Perm(batches)[step%batches])
		succeed(m.t, gorgonia.Let(m.x, random(batch, m.x.Shape()...)))
		succeed(m.t, gorgonia.Let(m.target, random(batch+batches, m.target.Shape()...)))
		succeed(m.t, m.machine.RunAll())
		succeed(m.t, m.solver.Step(gorgonia.NodesToValueGrads(m.weights)))
	}
}

// state returns the weights, and then the running statistics.
func (m *model) state() (state [][]float32) {
	for _, w := range m.weights {
		state = append(state, floats(w.Value()))
	}
	mean, variance := m.norm.Stats()
	return append(state, floats(mean), floats(variance))
}

func (m *model) output() []float32 {
	succeed(m.t, m.machine.RunAll())
	return floats(m.out.Value())
}
