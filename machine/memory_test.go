package machine_test

import (
	"cmp"
	"math"
	"runtime"
	"testing"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"github.com/findconv/findconv/optim"
	"gorgonia.org/gorgonia"
)

// steadyStep returns a function that trains for a step on the CPU.
func steadyStep(t *testing.T, weights gorgonia.Nodes, opts ...machine.Option) func() {
	testenv.NeedPools(t)
	opts = append(opts, machine.WithDevice("cpu"), machine.WithFindMode(findmode.Fast))
	m, solver := open(t, weights[0].Graph(), opts...), newAdam(t, optim.WithClipNorm(1))
	model := gorgonia.NodesToValueGrads(weights)
	return func() { succeed(t, cmp.Or(m.RunAll(), solver.Step(model))) }
}

// The graph has no convolution or product, whose kernels have small allocations of their own.
func TestAStepAllocatesOnlyItsScalars(t *testing.T) {
	for _, opts := range [][]machine.Option{nil, {machine.WithAccumulation()}} {
		g := gorgonia.NewGraph()
		weights := gorgonia.Nodes{addVector(g, "scale", 1, 2), addVector(g, "bias", 3, 4)}
		y, _, _, _, err := op.BatchNorm(graphtest.Variable(g, "x", seeded(1, 8, 2)), weights[0], weights[1], 0.1, 1e-5)
		succeed(t, err)
		differentiate(t, gorgonia.Must(gorgonia.Mean(gorgonia.Must(gorgonia.Tanh(y)))), weights...)
		if allocations := testing.AllocsPerRun(20, steadyStep(t, weights, opts...)); allocations > 1 {
			t.Errorf("with %d options a step makes %v allocations, want 1", len(opts), allocations)
		}
	}
}

func TestAStepAllocatesNoTensor(t *testing.T) {
	_, weights := wideNet(t)
	step := steadyStep(t, weights, machine.WithThreads(1))
	least := uint64(math.MaxUint64) // of a few steps, since a collection empties the kernels' pools
	for range 5 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		step()
		runtime.ReadMemStats(&after)
		least = min(least, after.TotalAlloc-before.TotalAlloc)
	}
	if smallest := weights[0].Value().MemSize(); least >= uint64(smallest) {
		t.Errorf("a step allocates %d bytes, and the smallest tensor has %d", least, smallest)
	}
}
