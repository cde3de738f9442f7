//go:build mpi

package mpi_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/mpi"
	"github.com/findconv/findconv/op"
	"github.com/findconv/findconv/optim"
	"gonum.org/v1/gonum/floats"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// random returns the tensor that starts so many tensors into the numbers of a seed.
func random(dtype tensor.Dtype, seed uint64, skip int, shape ...int) *tensor.Dense {
	r, t := rand.New(rand.NewPCG(seed, 1)), tensor.New(tensor.Of(dtype), tensor.WithShape(shape...))
	for i := range (skip + 1) * t.Size() {
		x := r.Float64() - 0.5
		if dtype == tensor.Float32 {
			t.Set(i%t.Size(), float32(x))
		} else {
			t.Set(i%t.Size(), x)
		}
	}
	return t
}

func filled(g *gorgonia.ExprGraph, name string, dtype tensor.Dtype, seed uint64, shape ...int) *gorgonia.Node {
	return gorgonia.NodeFromAny(g, random(dtype, seed, 0, shape...), gorgonia.WithName(name))
}

func elements(values ...gorgonia.Value) (all []float64) {
	for _, v := range values {
		switch data := v.Data().(type) {
		case []float64:
			all = append(all, data...)
		case []float32:
			for _, x := range data {
				all = append(all, float64(x))
			}
		}
	}
	return all
}

type network struct {
	g         *gorgonia.ExprGraph
	x, target *gorgonia.Node
	weights   gorgonia.Nodes
}

func newNetwork(dtype tensor.Dtype, seed uint64, batch int) *network {
	g := gorgonia.NewGraph()
	n := &network{g, filled(g, "x", dtype, 0, batch, 2, 4, 4), filled(g, "target", dtype, 0, batch, 2), gorgonia.Nodes{
		filled(g, "filter", dtype, seed, 3, 2, 3, 3), filled(g, "matrix", dtype, seed, 2, 48),
		filled(g, "bias", dtype, seed, 2),
	}}
	one := []int{1, 1}
	y := must(op.Rectify(must(op.Conv2D(n.x, n.weights[0], []int{3, 3}, one, one, one))))
	y = must(op.Linear(must(gorgonia.Reshape(y, []int{batch, 48})), n.weights[1], n.weights[2]))
	must(gorgonia.Grad(must(gorgonia.Mean(must(gorgonia.Square(must(gorgonia.Sub(y, n.target)))))), n.weights...))
	return n
}

// train takes some steps on one part of each batch, and returns the weights.
func (n *network) train(t *testing.T, vm gorgonia.VM, solver gorgonia.Solver, part int) []float64 {
	defer vm.Close()
	for step := range uint64(5) {
		for _, input := range []*gorgonia.Node{n.x, n.target} {
			succeed(t, gorgonia.Let(input, random(input.Dtype(), step, part, input.Shape()...)))
		}
		succeed(t, vm.RunAll())
		succeed(t, solver.Step(gorgonia.NodesToValueGrads(n.weights)))
		vm.Reset()
	}
	return elements(n.weights[0].Value(), n.weights[1].Value(), n.weights[2].Value())
}

// setup makes a machine and a solver. Gradient descent shows a wrong scale of the gradients, which Adam would hide.
type setup func(n *network, device string) (gorgonia.VM, gorgonia.Solver)

func ours(n *network, device string) (gorgonia.VM, gorgonia.Solver) {
	return must(machine.New(n.g, machine.WithDevice(device))), must(optim.NewSGD(0.1, optim.WithMomentum(0.9)))
}

func gorgonias(n *network, _ string) (gorgonia.VM, gorgonia.Solver) {
	return gorgonia.NewTapeMachine(n.g, gorgonia.BindDualValues(n.weights...)),
		gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.1))
}

func wantTheWeightsOfOneProcess(t *testing.T, world *mpi.World, dtype tensor.Dtype, open setup) {
	t.Helper()
	const batch = 3
	single := newNetwork(dtype, 0, 2*batch)
	vm, solver := open(single, "cpu")
	want := single.train(t, vm, solver, 0)

	n := newNetwork(dtype, uint64(world.Rank()), batch)
	vm, solver = open(n, world.Device())
	succeed(t, world.Broadcast(n.weights))
	got := n.train(t, vm, world.Solver(solver), world.Rank())
	tolerance := map[tensor.Dtype]float64{tensor.Float32: 1e-5, tensor.Float64: 1e-13}[dtype]
	if len(got) == 0 || !floats.EqualApprox(got, want, tolerance) {
		t.Errorf("the %v weights are\n%v, want\n%v", dtype, got, want)
	}
	for i, x := range got {
		if mean := must(world.Average(x)); mean != x {
			t.Errorf("element %d is %v here, and %v on average", i, x, mean)
		}
	}
}

func TestTwoProcessesTrainAsOneWithTwiceTheBatch(t *testing.T) {
	inTwoProcesses(t, func(world *mpi.World) {
		if mean := must(world.Average(float64(world.Rank()))); world.Size() != 2 || mean != 0.5 {
			t.Errorf("there are %d processes, whose mean rank is %v", world.Size(), mean)
		}
		for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
			wantTheWeightsOfOneProcess(t, world, dtype, ours)
			wantTheWeightsOfOneProcess(t, world, dtype, gorgonias)
		}
	})
}

func TestEachProcessTrainsOnItsOwnGPU(t *testing.T) {
	if !isLaunched() {
		double := gputest.NewDouble(t, gputest.Options{Targets: []string{"gfx90a", "gfx90a"}})
		launch(t, append(double.Env(), "FINDCONV_DEVICE=auto", "FINDCONV_FIND_MODE=fast",
			"FINDCONV_ONLY_SOLVER=gpu-naive;cpu-naive")...)
		if double.Counts().Launches == 0 {
			t.Error("nothing ran on the test double")
		}
		return
	}
	inTwoProcesses(t, func(world *mpi.World) {
		if got, want := world.Device(), fmt.Sprint("rocm:", world.Rank()); got != want {
			t.Errorf("the device is %q, want %q", got, want)
		}
		wantTheWeightsOfOneProcess(t, world, tensor.Float32, ours)
	})
}

func TestBroadcastBringsRunningStatistics(t *testing.T) {
	inTwoProcesses(t, func(world *mpi.World) {
		g, dtype, seed := gorgonia.NewGraph(), tensor.Float64, uint64(world.Rank())
		scale, bias := filled(g, "scale", dtype, seed, 3), filled(g, "bias", dtype, seed, 3)
		_, _, _, norm, err := op.BatchNorm(filled(g, "x", dtype, 0, 2, 3), scale, bias, 0.1, 1e-5)
		succeed(t, err)
		succeed(t, norm.SetStats(random(dtype, seed, 1, 3), random(dtype, seed, 2, 3)))
		succeed(t, world.Broadcast(gorgonia.Nodes{scale, bias}))
		mean, variance := norm.Stats()
		got, want := elements(scale.Value(), mean, variance), elements(random(dtype, 0, 0, 9))
		if !slices.Equal(got, want) {
			t.Errorf("the scale and statistics are %v, want %v", got, want)
		}
	})
}
