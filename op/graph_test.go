package op_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// convolution is op.Conv2D or gorgonia.Conv2d, 3×3 and keeping the size, and then a ReLU.
type convolution func(x, w *gorgonia.Node) *gorgonia.Node

func ours(x, w *gorgonia.Node) *gorgonia.Node {
	return must(op.Conv2D(x, w, nil, ints{1, 1}, nil, nil, op.WithReLU()))
}

func gorgonias(x, w *gorgonia.Node) *gorgonia.Node {
	return must(gorgonia.Rectify(must(gorgonia.Conv2d(x, w, tensor.Shape{3, 3}, ints{1, 1}, ints{1, 1}, ints{1, 1}))))
}

// topologies wire convolutions of x and the filters v and w into a graph's output.
var topologies = map[string]func(c convolution, x, v, w *gorgonia.Node) *gorgonia.Node{
	"chain":         func(c convolution, x, v, w *gorgonia.Node) *gorgonia.Node { return c(c(x, v), w) },
	"shared filter": func(c convolution, x, v, w *gorgonia.Node) *gorgonia.Node { return c(c(c(x, v), w), v) },
	"several readers": func(c convolution, x, v, w *gorgonia.Node) *gorgonia.Node {
		y := c(x, v)
		return must(gorgonia.Add(must(gorgonia.Add(c(y, w), y)), must(gorgonia.Tanh(y))))
	},
	"output overwritten in place": func(c convolution, x, v, w *gorgonia.Node) *gorgonia.Node {
		return c(must(gorgonia.Neg(c(x, v))), w)
	},
	"one gradient into two layers": func(c convolution, x, v, w *gorgonia.Node) *gorgonia.Node {
		return must(gorgonia.Add(c(x, w), c(c(x, v), w)))
	},
}

// train takes three steps on new data each, and returns all the gradients that it saw.
func train(t *testing.T, c convolution, topology string, ofInput bool) (seen []float64) {
	g := gorgonia.NewGraph()
	x, v, w := variable(g, "x", 1, 2, 3, 5, 6), variable(g, "v", 2, 3, 3, 3, 3), variable(g, "w", 3, 3, 3, 3, 3)
	wrt := gorgonia.Nodes{v, w}
	if ofInput {
		wrt = append(wrt, x)
	}
	grad(t, dot(topologies[topology](c, x, v, w), "dy", 4), wrt...)
	machine := gorgonia.NewTapeMachine(g)
	defer machine.Close()
	solver := gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.01))
	for step := range 3 {
		ok(t, gorgonia.Let(x, graphtest.Seeded(conv.Float64, 10+step, x.Shape()...)))
		ok(t, machine.RunAll())
		for _, n := range wrt {
			seen = append(seen, graphtest.Floats(gradOf(t, n))...)
		}
		ok(t, solver.Step(gorgonia.NodesToValueGrads(wrt[:2])))
		machine.Reset()
	}
	return seen
}

func TestTrainingMatchesGorgonia(t *testing.T) {
	for topology := range topologies {
		t.Run(topology, func(t *testing.T) {
			for _, ofInput := range []bool{false, true} {
				near(t, "the gradients", train(t, ours, topology, ofInput),
					train(t, gorgonias, topology, ofInput), 1e-11)
			}
		})
	}
}

func TestReLUHasGorgoniasGradientAtZero(t *testing.T) {
	gradient := func(c convolution) gorgonia.Value {
		g := gorgonia.NewGraph()
		x := graphtest.Variable(g, "x", tensor.New(tensor.Of(tensor.Float64), tensor.WithShape(2, 3, 5, 6)))
		grad(t, dot(c(x, variable(g, "w", 2, 3, 3, 3, 3)), "dy", 3), x)
		run(t, g)
		return gradOf(t, x)
	}
	equal(t, "dx", gradient(ours), gradient(gorgonias))
}

func TestLayersThatDifferInOneOptionDoNotMerge(t *testing.T) {
	g := gorgonia.NewGraph()
	x, w := variable(g, "x", 1, 1, 2, 6, 6), variable(g, "w", 2, 2, 2, 2, 2)
	layer := func(pad, stride, dilation ints, opts ...op.Option) *gorgonia.Node {
		return must(op.Conv2D(x, w, nil, pad, stride, dilation, opts...))
	}
	with := func(opts ...op.Option) *gorgonia.Node { return layer(nil, nil, nil, opts...) }
	nodes := gorgonia.Nodes{
		with(),
		// These five have one output shape.
		layer(ints{1, 1}, nil, ints{2, 2}), layer(ints{2, 2}, nil, ints{4, 4}), layer(ints{3, 3}, ints{2, 2}, nil),
		with(op.WithAutoPad(op.SameUpper)), with(op.WithAutoPad(op.SameLower)),
		with(op.WithPadEnd(0, 1)), with(op.WithReLU()), with(op.WithLeakyReLU(0.1)),
		with(op.WithLeakyReLU(0.1 + 1e-12)),
		with(op.WithBias(variable(g, "b", 3, 2))), with(op.WithBias(variable(g, "c", 4, 2))),
		with(op.WithFindMode(findmode.Fast)), with(op.WithFindBudget(time.Second)), with(op.WithDeterminism()),
		with(op.WithWorkspaceLimit(0)), with(op.WithWorkspaceLimit(1 << 20)),
		must(op.ConvTranspose2D(x, w, nil, ints{1, 1}, nil, nil)),
	}
	for i, n := range nodes {
		collides := func(m *gorgonia.Node) bool { return m.Hashcode() == n.Hashcode() }
		if j := slices.IndexFunc(nodes[:i], collides); j >= 0 {
			t.Errorf("layers %d and %d merge", j, i)
		}
	}
	if !slices.Contains(nodes, with(op.WithWorkspaceLimit(0))) {
		t.Error("equal layers do not merge")
	}

	run(t, g)
	for i, l := range []conv.Layer{{Pad: ints{1, 1}, Dilation: ints{2, 2}}, {Pad: ints{2, 2}, Dilation: ints{4, 4}}} {
		l.X, l.W, l.Type = x.Shape(), w.Shape(), conv.Float64
		ok(t, newModel(t, l).Verify(nodes[1+i].Value()))
	}
}

func TestClonesRunAtOnce(t *testing.T) {
	l := machineLayers["2D bias ReLU"]
	l.Type = conv.Float64
	original := newModel(t, l)
	grad(t, dot(original.Y, "dy", 3), original.Inputs[1])
	run(t, original.Graph)

	const steps = 20
	gradients := func(g *gorgonia.ExprGraph, seed int) (seen []float64, err error) {
		machine := gorgonia.NewTapeMachine(g)
		defer machine.Close()
		for step := range steps {
			if err := gorgonia.Let(g.ByName("x")[0], graphtest.Seeded(l.Type, seed*steps+step, l.X...)); err != nil {
				return nil, err
			}
			if err := machine.RunAll(); err != nil {
				return nil, err
			}
			seen = append(seen, graphtest.Floats(g.ByName("w")[0].Deriv().Value())...)
			machine.Reset()
		}
		return seen, nil
	}
	graphs := []*gorgonia.ExprGraph{original.Graph}
	for range 3 {
		graphs = append(graphs, original.Graph.Clone().(*gorgonia.ExprGraph))
	}
	together, errs := make([][]float64, len(graphs)), make([]error, len(graphs))
	var running sync.WaitGroup
	for i, g := range graphs {
		running.Go(func() { together[i], errs[i] = gradients(g, i) })
	}
	running.Wait()

	for i, g := range graphs {
		ok(t, errs[i])
		alone, err := gradients(original.Graph, i)
		ok(t, err)
		near(t, "a clone's gradients", together[i], alone, 1e-12)
		if got := passesOf(g); got != "forward backward-weights" {
			t.Errorf("graph %d ran %q", i, got)
		}
	}
}

func passesOf(g *gorgonia.ExprGraph) string {
	var passes []string
	for _, c := range op.Choices(g) {
		passes = append(passes, c.Pass)
	}
	return strings.Join(passes, " ")
}

func TestUnreadGradientsAreNotComputed(t *testing.T) {
	for _, name := range []string{"1D", "transposed 1D"} {
		for input, want := range []string{"forward backward-data", "forward backward-weights"} {
			m := newModel(t, machineLayers[name])
			grad(t, dot(m.Y, "dy", 3), m.Inputs[input])
			run(t, m.Graph, gorgonia.WithNaNWatch(), gorgonia.BindDualValues(), gorgonia.TraceExec())
			if got := passesOf(m.Graph); got != want {
				t.Errorf("%s, gradient of input %d: ran %q, want %q", name, input, got, want)
			}
		}
	}
}

func TestGradientsBuiltByHandAreComputed(t *testing.T) {
	m := newModel(t, machineLayers["1D"])
	children := append(m.Inputs, m.Graph.ByName("findconv")...)
	grads, err := m.Y.Op().(gorgonia.SDOp).SymDiff(children, m.Y, m.DY())
	ok(t, err)
	run(t, m.Graph)
	ok(t, m.Verify(m.Y.Value(), grads[0].Value(), grads[1].Value()))
}

func TestEveryInputOfAGraphCanBeTrained(t *testing.T) {
	for topology, newSolver := range map[string]func() gorgonia.Solver{
		"chain":         func() gorgonia.Solver { return gorgonia.NewAdamSolver() },
		"shared filter": func() gorgonia.Solver { return gorgonia.NewBarzilaiBorweinSolver() },
	} {
		trained := func(c convolution) gorgonia.Value {
			g := gorgonia.NewGraph()
			x, v, w := variable(g, "x", 1, 2, 3, 5, 6), variable(g, "v", 2, 3, 3, 3, 3), variable(g, "w", 3, 3, 3, 3, 3)
			grad(t, dot(topologies[topology](c, x, v, w), "dy", 4), g.Inputs()...)
			solver := newSolver()
			for range 2 {
				run(t, g, gorgonia.BindDualValues(g.Inputs()...))
				ok(t, solver.Step(gorgonia.NodesToValueGrads(g.Inputs())))
			}
			return w.Value()
		}
		near(t, topology, graphtest.Floats(trained(ours)), graphtest.Floats(trained(gorgonias)), 1e-9)
	}
}

func TestResultsReuseTheirMemory(t *testing.T) {
	m := newModel(t, machineLayers["1D"])
	var read gorgonia.Value
	gorgonia.Read(m.Y, &read)
	run(t, m.Graph)
	kept, copied := m.Y.Value(), read
	read = nil

	m.Inputs[0].Value().(*tensor.Dense).Zero()
	run(t, m.Graph)
	if slices.Max(graphtest.Floats(kept)) != 0 {
		t.Error("a kept value did not change, so the docs are wrong")
	}
	ok(t, m.Verify(copied))
}

func TestAConstantFilter(t *testing.T) {
	m := newModel(t, machineLayers["1D"])
	g := gorgonia.NewGraph()
	x := graphtest.Variable(g, "x", m.Inputs[0].Value().(*tensor.Dense))
	y := must(graphtest.Apply(m.Layer, x, gorgonia.NewConstant(m.Inputs[1].Value()), nil))
	var read gorgonia.Value
	gorgonia.Read(y, &read)
	grad(t, dot(y, "dy", 3), x)
	run(t, g)
	ok(t, m.Verify(read, gradOf(t, x)))
}

func TestASubgraphRunsAlone(t *testing.T) {
	m := newModel(t, machineLayers["2D bias ReLU"])
	ok(t, m.Backpropagate())
	forward := m.Graph.SubgraphRoots(m.Y)
	run(t, forward)
	ok(t, m.Verify(m.Y.Value()))
	if got := passesOf(forward); got != "forward" {
		t.Errorf("ran %q, want forward alone", got)
	}
}
