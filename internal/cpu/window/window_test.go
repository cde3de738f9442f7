package window_test

import (
	"bytes"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/cpu/simd"
	cpuwindow "github.com/findconv/findconv/internal/cpu/window"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/internal/window"
)

// onISA is the CPU with its pooling on a given instruction set.
type onISA struct {
	driver.Device
	isa simd.ISA
}

func (d onISA) Windows() driver.Windows { return cpuwindow.New(d.isa) }

func TestConformance(t *testing.T) {
	o := conformance.Options{Random: 10}
	if testing.Short() {
		o = conformance.Options{MaxFLOP: 5000, Once: true}
	}
	for _, isa := range simd.Available() {
		t.Run(isa.Name, func(t *testing.T) {
			t.Parallel()
			o := o
			for _, o.Type = range []conv.Type{conv.Float32, conv.Float64} {
				if err := conformance.RunPooling(onISA{cpu.Open(), isa}, o).Err(); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestSameBitsAtAnyThreadCount(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, p := range conformance.PoolingProblems(conformance.Options{}) {
		if p.Len() < 30000 {
			continue
		}
		var outputs [2][][]byte
		for i, threads := range []int{1, 5} {
			runtime.GOMAXPROCS(threads)
			var err error
			if outputs[i], err = conformance.PoolingOutputs(cpu.Open(), p); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.EqualFunc(outputs[0], outputs[1], bytes.Equal) {
			t.Errorf("%v differs between one thread and five", p)
		}
	}
}

// zeroArgs returns buffers of zeros for a problem.
func zeroArgs(p window.Problem) driver.WindowArgs {
	zeros := func(size int) driver.Buffer { return driver.HostBuffer(make([]float64, size/8+1)).Slice(0, size) }
	var args driver.WindowArgs
	inputs, outputs := p.Sizes()
	for _, size := range inputs {
		args.Inputs = append(args.Inputs, zeros(size))
	}
	for _, size := range outputs {
		args.Outputs = append(args.Outputs, zeros(size))
	}
	return args
}

func prepare(t *testing.T, p window.Problem) driver.WindowPlan {
	t.Helper()
	plan, err := cpu.Open().Windows().Prepare(p)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestAllocationsDoNotGrowWithTheTensor(t *testing.T) {
	testenv.NeedPools(t)
	// The tensor makes 128 tasks. The limit allows for scratch memory that a pool has dropped.
	const most = 32
	for kind := range window.Kinds {
		p := window.Problem{
			Kind: kind, N: 64, C: 64, In: conv.Axes{1, 32, 32}, Dilation: conv.Axes{1, 1, 1},
			Window: conv.Axes{1, 3, 3}, Stride: conv.Axes{1, 2, 2}, Out: conv.Axes{1, 16, 16},
		}
		plan, args := prepare(t, p), zeroArgs(p)
		allocations := testing.AllocsPerRun(1, func() {
			if err := plan.Run(nil, args); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > most {
			t.Errorf("%v allocates %v times", kind, allocations)
		}
	}
}

func TestWrongBuffersAreRefused(t *testing.T) {
	ones, row := conv.Axes{1, 1, 1}, conv.Axes{1, 1, 5}
	p := window.Problem{
		Kind: window.MaxPoolGradient, N: 2, C: 3, In: row, Window: ones, Stride: ones, Dilation: ones, Out: row,
	}
	for want, spoil := range map[string]func(*driver.WindowArgs){
		"got 1 inputs, and need 2":            func(a *driver.WindowArgs) { a.Inputs = a.Inputs[:1] },
		"input 0 has 60 bytes, and needs 120": func(a *driver.WindowArgs) { a.Inputs[0] = a.Inputs[1] },
		"output 0 has 0 bytes, and needs 120": func(a *driver.WindowArgs) { a.Outputs[0] = driver.Buffer{} },
	} {
		args := zeroArgs(p)
		spoil(&args)
		if err := prepare(t, p).Run(nil, args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
