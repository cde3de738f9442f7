package cpu

import (
	"bytes"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/product"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/pkg/errors"
)

// onEveryTarget runs a test in both types on each instruction set of the machine. They share all their
// Go, so only the widest gets the whole suite, in float32, unless FINDCONV_TEST_SLOW is set.
func onEveryTarget(t *testing.T, test func(t *testing.T, d *device, o conformance.Options)) {
	t.Parallel()
	for i, isa := range simd.Available() {
		for _, typ := range []conv.Type{conv.Float32, conv.Float64} {
			o := conformance.Options{Type: typ, Random: 20, Seed: 1}
			switch {
			case testing.Short():
				o.Random, o.Once, o.MaxFLOP = 0, true, 3e5
			case os.Getenv("FINDCONV_TEST_SLOW") != "":
				o.Random, o.AllParams = 100, true
			case i > 0 && isa.Name == "go":
				o.Random, o.Once, o.MaxFLOP = 0, true, 5e5
			case i > 0 || typ == conv.Float64:
				o.Random, o.Once = 0, true
			}
			t.Run(isa.Name+"/"+typ.String(), func(t *testing.T) {
				t.Parallel()
				test(t, newDevice(isa), o)
			})
		}
	}
}

// eachSolverPasses runs a suite on every solver and target.
func eachSolverPasses(t *testing.T, suite func(driver.Device, driver.Solver, conformance.Options) conformance.Report) {
	onEveryTarget(t, func(t *testing.T, d *device, o conformance.Options) {
		for _, s := range d.Solvers() {
			if s.Info().Naive && d.isa.Name != Open().Info().Target {
				continue // it uses no kernel
			}
			if err := suite(d, s, o).Err(); err != nil {
				t.Error(errors.Wrap(err, s.Info().Name))
			}
		}
	})
}

func TestSolversConform(t *testing.T) { eachSolverPasses(t, conformance.Run) }

func TestGEMMConforms(t *testing.T) {
	onEveryTarget(t, func(t *testing.T, d *device, o conformance.Options) {
		if err := conformance.RunGEMM(d, o).Err(); err != nil {
			t.Error(err)
		}
	})
}

type ints = []int

// prepared returns a solver's plan for its default parameters.
func prepared(t testing.TB, s driver.Solver, p conv.Problem) (workspace int, run runner) {
	t.Helper()
	params := s.Params(p)[0]
	plan, err := s.Prepare(p, params)
	if err != nil {
		t.Fatal(err)
	}
	return s.Workspace(p, params), func(args driver.Args) error { return plan.Run(nil, args) }
}

// runner runs a plan.
type runner = func(driver.Args) error

// eachPlan prepares every solver but the naive one for each pass of a layer that it applies to.
func eachPlan(t *testing.T, l conv.Layer, visit func(name string, p conv.Problem, workspace int, run runner)) {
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
			workspace, run := prepared(t, s, p)
			visit(s.Info().Name+" "+string(s.Params(p)[0]), p, workspace, run)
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
	t.Logf("%.1e: %s on %v", e, name, p)
	if e > p.Tolerance() {
		t.Errorf("%s on %v: relative error %.3g", name, p, e)
	}
}

func TestBitsDoNotDependOnThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, l := range []conv.Layer{
		{X: ints{5, 40, 23, 29}, W: ints{72, 20, 3, 3}, Pad: ints{1, 1}, Groups: 2},
		{X: ints{7, 150, 11, 13}, W: ints{70, 150, 1, 1}},
		{X: ints{1, 1, 9000}, W: ints{66, 1, 256}, Stride: ints{64}},
		{X: ints{3, 35, 9, 21, 20}, W: ints{35, 1, 3, 3, 3}, Pad: ints{1, 1, 1}, Stride: ints{1, 2, 2}, Groups: 35},
	} {
		var names [2]string
		var results [2][]byte
		for i, threads := range []int{1, 7} {
			runtime.GOMAXPROCS(threads)
			eachPlan(t, l, func(name string, p conv.Problem, workspace int, run runner) {
				names[i] += name
				result := execute(t, p, conv.SeededTensors[float32](p), workspace, run)
				results[i] = append(results[i], driver.Bytes(result)...)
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
	t.Parallel()
	for _, l := range []conv.Layer{
		{X: ints{2, 1024, 12, 12}, W: ints{32, 1024, 3, 3}, Pad: ints{1, 1}},
		{X: ints{1, 256, 12, 12}, W: ints{32, 256, 5, 5}, Pad: ints{2, 2}},
		{X: ints{1, 256, 12, 12}, W: ints{16, 256, 7, 7}, Pad: ints{3, 3}},
		{X: ints{1, 256, 8, 8, 8}, W: ints{16, 256, 3, 3, 3}, Pad: ints{1, 1, 1}},
		{X: ints{1, 64, 8, 8, 8}, W: ints{16, 64, 5, 5, 5}, Pad: ints{2, 2, 2}},
		{X: ints{4, 4, 500, 500}, W: ints{4, 2, 3, 3}, Groups: 2},
	} {
		eachPlan(t, l, func(name string, p conv.Problem, workspace int, run runner) {
			data := conv.SeededTensors[float32](p)
			for i := range data.X {
				data.X[i]++
			}
			samples := min(200, 1+1e7*p.Len(p.Pass.Result())/int(p.FLOP()))
			checkSample(t, name, p, data, execute(t, p, data, workspace, run), samples)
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

func TestAShortBufferIsRefused(t *testing.T) {
	l := conv.Layer{X: ints{2, 4, 9, 9}, W: ints{4, 4, 3, 3}}
	eachPlan(t, l, func(name string, p conv.Problem, workspace int, run runner) {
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
		eachPlan(t, l, func(name string, p conv.Problem, workspace int, run runner) {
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

// The pointwise solver takes these as one product over the batch, with the channels along its rows.
func TestImagesOfOnePixel(t *testing.T) {
	for _, l := range []conv.Layer{
		{X: ints{8, 96, 1, 1}, W: ints{24, 96, 1, 1}, Groups: 1},
		{X: ints{37, 15, 1}, W: ints{57, 5, 1}, Groups: 3},
		{X: ints{3, 2200, 1, 1}, W: ints{150, 1100, 1, 1}, Groups: 2},
		{X: ints{600, 3, 1, 1}, W: ints{1, 3, 1, 1}, Groups: 1},
	} {
		for _, pass := range conv.Passes {
			p, s := must(l.Problem(pass)), product.Solvers(simd.Available()[0])[0]
			if pass != conv.BackwardWeights {
				p.Epilogue = conv.Epilogue{Bias: true, Rectify: true, Slope: 0.25}
			}
			for _, params := range s.Params(p) {
				if err := conformance.Check(Open(), s, p, params); err != nil {
					t.Error(err)
				}
			}
		}
	}
}

func TestShortSumsAreNotLeftToTheNaiveSolver(t *testing.T) {
	for _, element := range []conv.Type{conv.Float32, conv.Float64} {
		for _, pass := range []conv.Pass{conv.Forward, conv.BackwardData} {
			p := must(conv.Layer{X: ints{1, 64, 56, 56}, W: ints{64, 1, 1, 1}, Groups: 64, Type: element}.Problem(pass))
			for _, s := range Open().Solvers() {
				if s.Info().Naive && s.Cost(p) < cheapest(p).Cost(p) {
					t.Errorf("%s is estimated the fastest on %v", s.Info().Name, p)
				}
			}
		}
	}
}
