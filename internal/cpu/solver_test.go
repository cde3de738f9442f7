package cpu

import (
	"bytes"
	"runtime"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

// onEveryTarget runs a test in both types on each instruction set of the machine.
func onEveryTarget(t *testing.T, test func(t *testing.T, d *device, o conformance.Options)) {
	for i, isa := range simd.Available() {
		for _, typ := range []conv.Type{conv.Float32, conv.Float64} {
			o := conformance.Options{Type: typ, Random: 20, Seed: 1, Once: isa.Name == "go" && i > 0}
			if testing.Short() {
				o.Random, o.Once, o.MaxFLOP = 0, true, 3e5
			}
			t.Run(isa.Name+"/"+typ.String(), func(t *testing.T) {
				t.Parallel()
				test(t, newDevice(isa), o)
			})
		}
	}
}

func TestSolversConform(t *testing.T) {
	onEveryTarget(t, func(t *testing.T, d *device, o conformance.Options) {
		for _, s := range d.Solvers() {
			if s.Info().Naive && d.isa.Name != Open().Info().Target {
				continue // it uses no kernel
			}
			if err := conformance.Run(d, s, o).Err(); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestGEMMConforms(t *testing.T) {
	onEveryTarget(t, func(t *testing.T, d *device, o conformance.Options) {
		if err := conformance.RunGEMM(d, o).Err(); err != nil {
			t.Error(err)
		}
	})
}

type ints = []int

// eachPlan prepares every solver but the naive one for each pass of a layer that it applies to.
func eachPlan(t *testing.T, l conv.Layer, visit func(name string, p conv.Problem, workspace int, run func(driver.Args) error)) {
	t.Helper()
	l.Groups = max(l.Groups, 1)
	for _, pass := range conv.Passes {
		p, err := l.Problem(pass)
		if err != nil {
			t.Fatal(err)
		}
		for _, s := range Open().Solvers() {
			if s.Info().Naive || !s.Applies(p) {
				continue
			}
			params := s.Params(p)[0]
			plan, err := s.Prepare(p, params)
			if err != nil {
				t.Fatal(err)
			}
			visit(s.Info().Name+" "+string(params), p, s.Workspace(p, params), func(args driver.Args) error { return plan.Run(stream{}, args) })
		}
	}
}

// checkSample compares some elements of a result with the reference.
func checkSample(t *testing.T, name string, p conv.Problem, data conv.Tensors[float32], result []float32, count int) {
	t.Helper()
	var got []float32
	var want []float64
	for i := 0; i < len(result); i += len(result)/count | 1 {
		got, want = append(got, result[i]), append(want, conv.ReferenceAt(p, data, i))
	}
	e := conv.RelativeError(got, want)
	if t.Logf("%.1e: %s on %v", e, name, p); e > p.Tolerance() {
		t.Errorf("%s on %v: relative error %.3g", name, p, e)
	}
}

func TestBitsDoNotDependOnThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, l := range []conv.Layer{
		{X: ints{5, 40, 23, 29}, W: ints{72, 20, 3, 3}, Pad: ints{1, 1}, Groups: 2},
		{X: ints{7, 150, 11, 13}, W: ints{70, 150, 1, 1}},
		{X: ints{3, 35, 9, 21, 20}, W: ints{35, 1, 3, 3, 3}, Pad: ints{1, 1, 1}, Stride: ints{1, 2, 2}, Groups: 35},
	} {
		var names [2]string
		var results [2][]byte
		for i, threads := range []int{1, 7} {
			runtime.GOMAXPROCS(threads)
			eachPlan(t, l, func(name string, p conv.Problem, workspace int, run func(driver.Args) error) {
				names[i] += name
				results[i] = append(results[i], driver.Bytes(execute(t, p, conv.SeededTensors[float32](p), workspace, run))...)
			})
		}
		if names[0] != names[1] || !bytes.Equal(results[0], results[1]) {
			t.Errorf("%v by %v differs between 1 thread and 7", l.X, l.W)
		}
	}
}

// Activations are not centred on zero, which is harder on Winograd and on long sums than the suite's data.
func TestDeepSumsOfPositiveInputsAreAccurate(t *testing.T) {
	if testing.Short() {
		t.Skip("the sums are long")
	}
	for _, l := range []conv.Layer{
		{X: ints{2, 1024, 12, 12}, W: ints{32, 1024, 3, 3}, Pad: ints{1, 1}},
		{X: ints{1, 256, 12, 12}, W: ints{32, 256, 5, 5}, Pad: ints{2, 2}},
		{X: ints{1, 256, 12, 12}, W: ints{16, 256, 7, 7}, Pad: ints{3, 3}},
		{X: ints{1, 256, 8, 8, 8}, W: ints{16, 256, 3, 3, 3}, Pad: ints{1, 1, 1}},
		{X: ints{1, 64, 8, 8, 8}, W: ints{16, 64, 5, 5, 5}, Pad: ints{2, 2, 2}},
		{X: ints{4, 4, 500, 500}, W: ints{4, 2, 3, 3}, Groups: 2},
	} {
		eachPlan(t, l, func(name string, p conv.Problem, workspace int, run func(driver.Args) error) {
			data := conv.SeededTensors[float32](p)
			for i := range data.X {
				data.X[i]++
			}
			checkSample(t, name, p, data, execute(t, p, data, workspace, run), min(200, 1+1e7*p.Len(p.Pass.Result())/int(p.FLOP())))
		})
	}
}

func argsFor(p conv.Problem, data conv.Tensors[float32], workspace int) driver.Args {
	for _, r := range []conv.Role{conv.X, conv.W, conv.Y} {
		if *data.Of(r) == nil {
			*data.Of(r) = make([]float32, p.Len(r))
		}
	}
	return driver.Args{
		X: driver.HostBuffer(data.X), W: driver.HostBuffer(data.W), Y: driver.HostBuffer(data.Y),
		Workspace: driver.HostBuffer(make([]float32, workspace/4)),
	}
}

func TestASteadyRunAllocatesLittle(t *testing.T) {
	const runs, limit = 3, 16 << 10
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for _, filter := range []int{1, 3} {
		l := conv.Layer{X: ints{64, 16, 20, 20}, W: ints{16, 8, filter, filter}, Groups: 2}
		eachPlan(t, l, func(name string, p conv.Problem, workspace int, run func(driver.Args) error) {
			args := argsFor(p, conv.Tensors[float32]{}, workspace)
			var stats [runs + 1]runtime.MemStats
			for i := range stats {
				if err := run(args); err != nil {
					t.Fatal(err)
				}
				runtime.ReadMemStats(&stats[i])
			}
			if bytes := (stats[runs].TotalAlloc - stats[0].TotalAlloc) / runs; bytes > limit {
				t.Errorf("%s on %v allocates %d bytes a run", name, p, bytes)
			}
		})
	}
}

func TestAShortBufferIsRefused(t *testing.T) {
	eachPlan(t, conv.Layer{X: ints{2, 4, 9, 9}, W: ints{4, 4, 3, 3}}, func(name string, p conv.Problem, workspace int, run func(driver.Args) error) {
		args := argsFor(p, conv.Tensors[float32]{}, workspace)
		args.Y = args.Y.Slice(0, args.Y.Size()-4)
		if err := run(args); err == nil || !strings.Contains(err.Error(), "y has 1564 bytes, want 1568") {
			t.Errorf("%s: got %v", name, err)
		}
	})
}

func TestTensorsPastTwoBillionElements(t *testing.T) {
	testenv.Slow(t)
	const batch, example = 8200, 64 * 64 * 64
	x := make([]float32, batch*example)
	for _, filter := range []int{1, 3} {
		l := conv.Layer{X: ints{batch, 64, 64, 64}, W: ints{2, 32, filter, filter}, Groups: 2}
		eachPlan(t, l, func(name string, p conv.Problem, workspace int, run func(driver.Args) error) {
			// All examples but the last are zero, so the result is that of the last alone.
			one := p
			one.N = 1
			last := conv.SeededTensors[float32](one)
			data := conv.Tensors[float32]{X: x, W: make([]float32, p.Len(conv.W)), Y: make([]float32, p.Len(conv.Y))}
			tail := func(r conv.Role) []float32 { return (*data.Of(r))[p.Len(r)-one.Len(r):] }
			for _, r := range p.Pass.Operands() {
				copy(tail(r), *last.Of(r))
			}
			if err := run(argsFor(p, data, workspace)); err != nil {
				t.Fatal(err)
			}
			checkSample(t, name, one, last, tail(p.Pass.Result()), 100)
			runtime.GC()
		})
	}
}
