//go:build unix

package op_test

import (
	"math/rand/v2"
	"runtime/debug"
	"syscall"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// An input of 2³³ elements that strides skip nearly all of needs only its address
// space, and the few pages that the windows touch.
func TestSolversIndexPast32Bits(t *testing.T) {
	for _, l := range []conv.Layer{
		{X: ints{2, 4, 1 << 15, 1 << 15}, W: ints{5, 4, 3, 3}, Stride: ints{1<<14 - 2, 1<<14 - 2}, Groups: 1},
		{X: ints{1, 2, 1 << 22, 1 << 10}, W: ints{2, 1, 3, 3}, Stride: ints{1<<21 - 2, 1}, Groups: 2},
		{X: ints{1, 1, 1 << 33}, W: ints{3, 1, 2}, Stride: ints{1<<31 + 1}, Dilation: ints{1 << 30}, Groups: 1},
	} {
		forward, err := l.Problem(conv.Forward)
		ok(t, err)
		memory, err := syscall.Mmap(-1, 0, forward.Bytes(conv.X), syscall.PROT_READ|syscall.PROT_WRITE,
			syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_NORESERVE)
		ok(t, err)
		defer syscall.Munmap(memory)

		data := conv.Tensors[float32]{X: driver.Elements[float32](driver.HostBuffer(memory))}
		for i := range forward.Len(conv.Y) {
			forward.Terms(i, func(run conv.Run) {
				for j := range run.Count {
					data.X[run.A+j*run.StepA] = float32(conv.Seeded(1, run.A+j*run.StepA))
				}
			})
		}
		for _, p := range []conv.Problem{forward, forward.As(conv.BackwardWeights)} {
			for _, solver := range cpu.Open().Solvers() {
				if solver.Applies(p) {
					data.W = conv.SeededSlice[float32](2, p.Len(conv.W))
					data.Y = conv.SeededSlice[float32](3, p.Len(conv.Y))
					runOnCPU(t, solver, p, data)
					checkSamples(t, solver.Info().Name, p, data, *data.Of(p.Pass.Result()), 50)
				}
			}
		}
	}
}

func runOnCPU(t *testing.T, solver driver.Solver, p conv.Problem, data conv.Tensors[float32]) {
	device, params := cpu.Open(), solver.Params(p)[0]
	plan, err := solver.Prepare(p, params)
	ok(t, err)
	workspace, err := device.Alloc(solver.Workspace(p, params))
	ok(t, err)
	defer device.Free(workspace)
	stream, err := device.Stream()
	ok(t, err)
	defer stream.Close()
	ok(t, plan.Run(stream, driver.Args{
		X: driver.HostBuffer(data.X), W: driver.HostBuffer(data.W), Y: driver.HostBuffer(data.Y), Workspace: workspace,
	}))
}

// checkSamples compares the last element, and others at random, with the reference.
func checkSamples(
	t *testing.T, name string, p conv.Problem, data conv.Tensors[float32], result []float32, samples int,
) {
	rng := rand.New(rand.NewPCG(1, 1))
	var got, want []float64
	for i := len(result) - 1; len(got) < samples; i = rng.IntN(len(result)) {
		got, want = append(got, float64(result[i])), append(want, conv.ReferenceAt(p, data, i))
	}
	near(t, name+" on "+p.String(), got, want, p.Tolerance())
}

// This takes 19 GB: two tensors of 1.06 × 2³¹ elements.
func TestTensorsPast2To31(t *testing.T) {
	testenv.Slow(t)
	l := conv.Layer{X: ints{34, 16, 2048, 2048}, W: ints{16, 16, 3, 3}, Pad: ints{1, 1}, Groups: 1}
	x, w := graphtest.Seeded(l.Type, 1, l.X...), graphtest.Seeded(l.Type, 2, l.W...)
	data := conv.Tensors[float32]{X: x.Float32s(), W: w.Float32s(), Y: x.Float32s()}
	for _, l.Transposed = range []bool{false, true} {
		g := gorgonia.NewGraph()
		input, filter := graphtest.Variable(g, "x", x), graphtest.Variable(g, "w", w)
		y := must(graphtest.Apply(l, input, filter, nil))
		grads, err := gorgonia.Backpropagate(gorgonia.Nodes{y},
			gorgonia.Nodes{graphtest.Variable(g, "dy", x)}, gorgonia.Nodes{filter})
		ok(t, err)
		run(t, g)
		t.Log("\n" + op.Table(op.Choices(g)))

		p, err := l.Problem(conv.Forward)
		ok(t, err)
		checkSamples(t, "y", p, data, y.Value().(*tensor.Dense).Float32s(), 2000)
		checkSamples(t, "dw", p.As(conv.BackwardWeights), data, grads[0].Value().(*tensor.Dense).Float32s(), 8)
		for measure().heap > 3*int(x.MemSize())/2 { // until the graph's result is collected
			debug.FreeOSMemory()
		}
	}
}
