package lower_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/randomgraph"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/machine"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// dtypeFor alternates between the float types.
func dtypeFor(seed uint64) tensor.Dtype {
	return [...]tensor.Dtype{tensor.Float64, tensor.Float32}[seed%2]
}

// limits returns the error that a graph's results may have, and whether it is far enough from any kink for that.
func limits(g *randomgraph.Graph) (tolerance float64, isFair bool) {
	if g.Dtype == tensor.Float32 {
		return 1e-3, g.Margin > 1e-5
	}
	return 1e-10, g.Margin > 1e-12
}

func expected(of *randomgraph.Tensor) (values, gradients []float64) {
	for _, n := range of.Elements {
		values, gradients = append(values, n.Value), append(gradients, n.Grad)
	}
	return values, gradients
}

// checkGradients compares the cost and every input's gradient, after a run of the graph or of a clone.
func checkGradients(t *testing.T, g *randomgraph.Graph, of *gorgonia.ExprGraph) {
	t.Helper()
	tolerance, _ := limits(g)
	got, want, err := g.Results(of)
	ok(t, err)
	near(t, "the cost", got[:1], want[:1], 10*tolerance) // whose terms cancel
	near(t, "the gradients", got[1:], want[1:], tolerance)
}

func TestEachOpIsTakenOver(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(randomgraph.Gorgonia)) {
		t.Run(name, func(t *testing.T) {
			checked := 0
			for seed := range uint64(8) {
				g := randomgraph.New(seed, dtypeFor(seed), 1, []randomgraph.Op{randomgraph.Gorgonia[name]})
				if _, isFair := limits(g); !isFair || len(g.Tensors) == 1 {
					continue
				}
				graph := g.ExprGraph
				if seed%4 >= 2 {
					graph = g.Clone().(*gorgonia.ExprGraph)
				}
				ok(t, g.Bind(graph))
				run(t, graph)
				checkGradients(t, g, graph)
				if t.Failed() {
					t.Fatalf("seed %d:\n%v", seed, g)
				}
				checked++
			}
			if checked < 4 {
				t.Errorf("only %d graphs had the op", checked)
			}
		})
	}
}

func TestRandomGraphs(t *testing.T) {
	seeds := uint64(120)
	switch {
	case testenv.InChild():
		seeds = 4
	case testenv.Long():
		seeds = 4000
	}
	ops, unfair := [][]randomgraph.Op{randomgraph.Everything(), randomgraph.Fusible}, uint64(0)
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := randomgraph.New(seed, dtypeFor(seed), 3+int(seed%23), ops[seed/2%2])
			if _, isFair := limits(g); !isFair {
				unfair++
				t.Skipf("the graph is within %.1g of a kink", g.Margin)
			}
			checkWholeGraph(t, g)
			checkInnerOutputs(t, g)
			if t.Failed() {
				t.Log(g)
			}
		})
	}
	if unfair > seeds/4 {
		t.Errorf("%d of %d graphs were not checked", unfair, seeds)
	}
}

// runTwice runs on other numbers first, so that whatever the machine wrongly keeps shows. Some variables are frozen.
func runTwice(t *testing.T, g *randomgraph.Graph, opts ...machine.Option) {
	t.Helper()
	thirds := g.Rand.IntN(4)
	for _, v := range g.Variables {
		if g.Rand.IntN(3) < thirds {
			opts = append(opts, machine.WithFrozen(v.Node))
		}
	}
	m := newMachine(t, g.ExprGraph, opts...)
	for _, factor := range []float64{-0.5, 1} {
		ok(t, g.BindTimes(g.ExprGraph, factor))
		ok(t, m.RunAll())
	}
}

func checkWholeGraph(t *testing.T, g *randomgraph.Graph) {
	t.Helper()
	runTwice(t, g)
	checkGradients(t, g, g.ExprGraph)
}

// checkInnerOutputs asks for a few tensors, which may be inputs or the same one twice, and perhaps for one gradient.
func checkInnerOutputs(t *testing.T, g *randomgraph.Graph) {
	t.Helper()
	var nodes gorgonia.Nodes
	var wanted [][]float64
	for range 1 + g.Rand.IntN(4) {
		output := g.Tensors[g.Rand.IntN(len(g.Tensors))]
		values, _ := expected(output)
		nodes, wanted = append(nodes, output.Node), append(wanted, values)
	}
	if g.Rand.IntN(2) == 0 {
		input := g.Inputs[g.Rand.IntN(len(g.Inputs))]
		_, gradients := expected(input)
		nodes, wanted = append(nodes, input.Deriv()), append(wanted, gradients)
	}
	runTwice(t, g, machine.WithOutputs(nodes...))
	tolerance, _ := limits(g)
	for i, n := range nodes {
		near(t, fmt.Sprintf("output %%%x", n.ID()), valueOf(n), wanted[i], tolerance)
	}
}

func TestRandomGraphsOnTheDouble(t *testing.T) {
	t.Parallel()
	double := gputest.NewDouble(t, gputest.Options{})
	env := append(double.Env(), "FINDCONV_DEVICE=rocm", "FINDCONV_ONLY_SOLVER=gpu-naive;cpu-naive")
	testenv.Rerun(t, "^TestRandomGraphs$", env...)
	if double.Counts().Launches == 0 {
		t.Error("nothing ran on the GPU")
	}
}
