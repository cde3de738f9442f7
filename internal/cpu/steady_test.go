package cpu

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/internal/window"
)

// workload is a plan with its arguments.
type workload struct {
	name string
	run  func(driver.Stream) error
}

func (w workload) repeat(t *testing.T, s driver.Stream, times int) {
	for range times {
		if err := w.run(s); err != nil {
			t.Fatalf("%s: %v", w.name, err)
		}
	}
}

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

func zeros(bytes ...int) (buffers []driver.Buffer) {
	for _, n := range bytes {
		buffers = append(buffers, driver.HostBuffer(make([]float64, n/8+1)))
	}
	return buffers
}

// workloads returns plans of every kind, each large enough for several threads.
func workloads(d driver.Device) []workload {
	return slices.Concat(convolutions(d), products(d), poolings(d), []workload{sum(d)})
}

func convolutions(d driver.Device) (list []workload) {
	for _, l := range []conv.Layer{
		{X: ints{8, 16, 20, 20}, W: ints{16, 8, 3, 3}, Pad: ints{1, 1}, Groups: 2},
		{X: ints{8, 32, 20, 20}, W: ints{32, 32, 1, 1}, Groups: 1},
		{X: ints{8, 8, 30, 30}, W: ints{16, 8, 4, 4}, Stride: ints{2, 2}, Groups: 1},
		{X: ints{8, 8, 3, 12, 12}, W: ints{8, 4, 3, 3, 3}, Pad: ints{1, 1, 1}, Groups: 2},
		{X: ints{8, 16, 20, 20}, W: ints{20, 16, 3, 3}, Pad: ints{1, 1}, Groups: 1, ChannelsLast: true},
		{X: ints{8, 32, 30, 30}, W: ints{32, 1, 3, 3}, Pad: ints{1, 1}, Groups: 32, ChannelsLast: true},
	} {
		for _, pass := range conv.Passes {
			p := must(l.Problem(pass))
			for _, s := range d.Solvers() {
				if !s.Applies(p) || s.Info().Naive && p.Filter[2] > 1 {
					continue
				}
				params := s.Params(p)[0]
				plan := must(s.Prepare(p, params))
				add := func(name string, args driver.Args) {
					name = fmt.Sprint(s.Info().Name, " on ", p, name)
					list = append(list, workload{name, func(s driver.Stream) error { return plan.Run(s, args) }})
				}
				add("", argsFor(p, conv.SeededTensors[float32](p), s.Workspace(p, params)))
				if s.Info().Transforms {
					masked := conv.SeededTensors[float32](p)
					(*masked.Of(pass.Operands()[0]))[0] = float32(math.Inf(1))
					add(", falling back", argsFor(p, masked, s.Workspace(p, params)))
				}
			}
		}
	}
	return list
}

func products(d driver.Device) (list []workload) {
	g := gemm.Geometry{M: 70, N: 90, K: 1100, LDA: 1100, LDB: 90, LDC: 90, Batch: 1}
	for _, k := range d.GEMM().Kernels(g) {
		plan, b := must(d.GEMM().Prepare(g, k.Params)), zeros(4*g.M*g.K, 4*g.K*g.N, 4*g.M*g.N, k.Workspace)
		args := driver.GEMMArgs{Alpha: 1, A: b[0], B: b[1], C: b[2], Workspace: b[3]}
		run := func(s driver.Stream) error { return plan.Run(s, args) }
		list = append(list, workload{"GEMM " + string(k.Params), run})
	}
	return list
}

func poolings(d driver.Device) (list []workload) {
	for kind := range window.Kinds {
		p := window.Problem{
			Kind: kind, N: 8, C: 16, In: conv.Axes{1, 32, 32}, Dilation: conv.Axes{1, 1, 1},
			Window: conv.Axes{1, 3, 3}, Stride: conv.Axes{1, 2, 2}, Out: conv.Axes{1, 16, 16},
		}
		inputs, outputs := p.Sizes()
		plan := must(d.Windows().Prepare(p))
		args := driver.WindowArgs{Inputs: zeros(inputs...), Outputs: zeros(outputs...)}
		list = append(list, workload{p.String(), func(s driver.Stream) error { return plan.Run(s, args) }})
	}
	return list
}

func sum(d driver.Device) workload {
	const n = 1 << 18
	plain := expr.View{Strides: ints{1}}
	plan := must(d.Expressions().Prepare(expr.Kernel{
		Shape: ints{n}, Inputs: []expr.Input{{View: plain}},
		Code:    []expr.Instruction{{Op: expr.Load}, {Op: expr.Add}},
		Outputs: []expr.Output{{View: plain, Value: 1}},
	}))[0]
	args := driver.ExpressionArgs{Inputs: zeros(4 * n), Outputs: zeros(4 * n)}
	return workload{"an expression", func(s driver.Stream) error { return plan.Run(s, args) }}
}

// Package parallel tests that a job keeps to its limit. This tests that every plan hands the limit on.
func TestALimitedDeviceStartsNoMoreThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	if Limited(2) != Limited(2) || Limited(2).Info().Threads != 2 || Limited(9).Info().Threads != 4 {
		t.Errorf("got %+v for 2 threads of 4, and %+v for 9", Limited(2).Info(), Limited(9).Info())
	}
	runtime.GC() // which starts the collector's goroutines
	before := runtime.NumGoroutine()
	started := func(w workload, d driver.Device) uint64 {
		for runtime.NumGoroutine() > before {
			time.Sleep(100 * time.Microsecond)
		}
		samples := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
		metrics.Read(samples)
		first := samples[0].Value.Uint64()
		w.repeat(t, must(d.Stream()), 1)
		metrics.Read(samples)
		return samples[0].Value.Uint64() - first
	}
	for _, w := range workloads(Limited(1)) {
		// A timer may start a goroutine too, but not twice in a row.
		if n := min(started(w, Limited(1)), started(w, Limited(1))); n > 0 {
			t.Errorf("%s starts %d goroutines on one thread", w.name, n)
		}
		if started(w, Open()) == 0 {
			t.Errorf("%s is too small for a second thread", w.name)
		}
	}
}

func TestASteadyRunAllocatesNothing(t *testing.T) {
	testenv.NeedPools(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	for _, threads := range []int{1, 2} {
		s := must(Limited(threads).Stream())
		for _, w := range workloads(Open()) {
			// Pools take a few runs to fill, and the runtime allocates now and then.
			const attempts, runs = 20, 2
			var before, after runtime.MemStats
			for attempt := 0; attempt == 0 || attempt < attempts && after.Mallocs > before.Mallocs; attempt++ {
				runtime.ReadMemStats(&before)
				w.repeat(t, s, runs)
				runtime.ReadMemStats(&after)
			}
			if n := after.Mallocs - before.Mallocs; n > 0 {
				t.Errorf("%s allocates %d times in %d runs on %d threads", w.name, n, runs, threads)
			}
		}
	}
}

// BenchmarkTiny times the fixed cost of a run, on the layers of a squeeze-and-excitation block.
func BenchmarkTiny(b *testing.B) {
	for _, l := range []conv.Layer{
		{X: ints{8, 96, 1, 1}, W: ints{24, 96, 1, 1}, Groups: 1},
		{X: ints{8, 24, 1, 1}, W: ints{96, 24, 1, 1}, Groups: 1},
	} {
		for _, pass := range conv.Passes {
			p := must(l.Problem(pass))
			s := cheapest(p)
			b.Run(fmt.Sprintf("%dto%d/%v/%s", p.C, p.K, pass, s.Info().Name), func(b *testing.B) {
				workspace, run := prepared(b, s, p)
				args := argsFor(p, conv.SeededTensors[float32](p), workspace)
				for b.Loop() {
					if err := run(args); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// cheapest returns the solver that has the best estimate.
func cheapest(p conv.Problem) driver.Solver {
	list := slices.DeleteFunc(Open().Solvers(), func(s driver.Solver) bool { return s.Info().Naive || !s.Applies(p) })
	return slices.MinFunc(list, func(s, other driver.Solver) int { return cmp.Compare(s.Cost(p), other.Cost(p)) })
}
