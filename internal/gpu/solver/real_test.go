package solver_test

import (
	"testing"

	"github.com/findconv/findconv/internal/checklist"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/gpu/solver"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

// withoutMatrixUnits hides a GPU's name from the solvers, which then use what every GPU has.
type withoutMatrixUnits struct{ kernel.Loader }

func (l withoutMatrixUnits) Target() kernel.Target {
	target := l.Loader.Target()
	target.Arch = "unknown"
	return target
}

func TestThePlainUnitOnARealGPU(t *testing.T) {
	device := gputest.RealGPU(t)
	for _, name := range []string{"gpu-igemm", "gpu-pointwise", "gpu-winograd"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := named(solver.All(withoutMatrixUnits{device}), name)
			must(t, conformance.Run(device, s, conformance.Options{}).Err())
		})
	}
}

func TestLargeCasesOnARealGPU(t *testing.T) {
	device := gputest.RealGPU(t)
	testenv.Slow(t)
	for _, format := range checklist.Formats {
		t.Run(format.String(), func(t *testing.T) {
			t.Parallel()
			for _, c := range cases.Large() {
				c.Type, c.Precision = format.Type, format.Precision
				if c.Type == conv.Float64 {
					checkLarge[float64](t, device, c)
				} else {
					checkLarge[float32](t, device, c)
				}
			}
		})
	}
}

func checkLarge[T conv.Float](t *testing.T, device driver.Device, c cases.Case) {
	// The digests were computed in float32.
	tolerance := conv.Tolerance(conv.Float32, c.Precision)
	digests := [...]cases.Digest{conv.X: c.Want.DX, conv.W: c.Want.DW, conv.Y: c.Want.Y}
	for _, pass := range conv.Passes {
		p := problem(t, c.Layer, pass)
		b := newBench(t, device, p)
		for _, r := range p.Pass.Operands() {
			seed := [...]int{conv.X: cases.SeedX, conv.W: cases.SeedW, conv.Y: cases.SeedDY}[r]
			must(t, b.stream.Upload(*b.args.Of(r), driver.Bytes(conv.SeededSlice[T](seed, p.Len(r)))))
		}
		r := p.Pass.Result()
		got := make([]T, p.Len(r))
		b.eachSolver(true, func(name string) {
			must(t, b.stream.Download(driver.Bytes(got), *b.args.Of(r)))
			if err := cases.Verify(digests[r], p.Shape(r, len(c.X)-2), got, tolerance); err != nil {
				t.Errorf("%s on %v: %v", name, p, err)
			}
			clear(got)
			must(t, b.stream.Upload(*b.args.Of(r), driver.Bytes(got)))
		})
	}
}

// Example n is the seeded sequence from its nth element on, so that the host holds only one.
func TestABatchPast32BitsOnARealGPU(t *testing.T) {
	device := gputest.RealGPU(t)
	testenv.Slow(t)
	t.Parallel()
	layer := conv.Layer{X: ints{130, 8, 2000, 1035}, W: ints{8, 8, 3, 3}, Pad: ints{1, 1}}
	for _, pass := range conv.Passes {
		p := problem(t, layer, pass)
		one := p
		one.N = 1
		values := conv.SeededSlice[float32](1, one.Len(conv.X)+2*p.N)
		example := func(n int) conv.Tensors[float32] {
			return conv.Tensors[float32]{X: values[n:], Y: values[2*p.N-n:], W: values}
		}
		b := newBench(t, device, p)
		for _, r := range pass.Operands() {
			for n := range p.Len(r) / one.Len(r) {
				data := example(n)
				must(t, b.stream.Upload(b.args.Of(r).Slice(n*one.Bytes(r), one.Bytes(r)),
					driver.Bytes((*data.Of(r))[:one.Len(r)])))
			}
		}
		r := pass.Result()
		places, want := ints{1, p.Len(r) / 3, p.Len(r) / 2, p.Len(r) - 2}, make([]float64, 4)
		for i, at := range places {
			for n := range p.N {
				if r == conv.W || n == at/one.Len(r) {
					want[i] += conv.ReferenceAt(one, example(n), at%one.Len(r))
				}
			}
		}
		b.eachSolver(false, func(name string) {
			got := make([]float32, len(places))
			for i, at := range places {
				must(t, b.stream.Download(driver.Bytes(got[i:i+1]), b.args.Of(r).Slice(4*at, 4)))
				must(t, b.stream.Upload(b.args.Of(r).Slice(4*at, 4), make([]byte, 4)))
			}
			if conv.RelativeError(got, want) > p.Tolerance() {
				t.Errorf("%s on %v gives %v, want %v", name, p, got, want)
			}
		})
	}
}

// bench holds a problem's tensors on a device.
type bench struct {
	t       testing.TB
	device  driver.Device
	stream  driver.Stream
	problem conv.Problem
	args    driver.Args
}

func newBench(t testing.TB, device driver.Device, p conv.Problem) *bench {
	stream, err := device.Stream()
	must(t, err)
	b := &bench{t: t, device: device, stream: stream, problem: p}
	b.args = driver.Args{X: b.alloc(p.Bytes(conv.X)), W: b.alloc(p.Bytes(conv.W)), Y: b.alloc(p.Bytes(conv.Y))}
	b.args.Workspace = b.alloc(1)
	return b
}

func (b *bench) alloc(bytes int) driver.Buffer {
	buffer, err := b.device.Alloc(bytes)
	must(b.t, err)
	return buffer
}

// eachSolver runs each solver that applies and checks its result, and then frees the tensors.
func (b *bench) eachSolver(naiveToo bool, check func(name string)) {
	var ran []string
	for _, s := range b.device.Solvers() {
		if !s.Applies(b.problem) || s.Info().Naive && !naiveToo {
			continue
		}
		must(b.t, b.prepare(s).Run(b.stream, b.args))
		check(s.Info().Name)
		ran = append(ran, s.Info().Name)
	}
	if len(ran) < 2 {
		b.t.Errorf("only %v apply to %v", ran, b.problem)
	}
	b.t.Log(b.problem.Pass, ran)
	b.close()
}

// prepare returns a solver's default plan, and gives the arguments its workspace in place of the last one's.
func (b *bench) prepare(s driver.Solver) driver.Plan {
	params := s.Params(b.problem)[0]
	plan, err := s.Prepare(b.problem, params)
	must(b.t, err)
	must(b.t, b.stream.Wait())
	b.device.Free(b.args.Workspace)
	b.args.Workspace = b.alloc(max(s.Workspace(b.problem, params), 1))
	return plan
}

func (b *bench) upload(data conv.Tensors[float32]) {
	for _, r := range b.problem.Pass.Operands() {
		must(b.t, b.stream.Upload(*b.args.Of(r), driver.Bytes(*data.Of(r))))
	}
}

func (b *bench) close() {
	b.stream.Close()
	b.device.Free(b.args.Workspace)
	for r := range conv.Role(3) {
		b.device.Free(*b.args.Of(r))
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
