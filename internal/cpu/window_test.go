package cpu

import (
	"bytes"
	"cmp"
	"math"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/testkit/cases"
)

func TestAnOutputDependsOnItsWindowAlone(t *testing.T) {
	onEveryTarget(t, func(t *testing.T, d *device, o conformance.Options) {
		for _, s := range d.Solvers() {
			if s.Info().Naive && d.isa.Name != Open().Info().Target {
				continue // it uses no kernel
			}
			if err := conformance.RunWindows(d, s, o).Err(); err != nil {
				t.Error(err)
			}
		}
	})
}

// A small hole costs Winograd only the slabs around it, with any number of threads.
func TestWinogradRepairsASmallHole(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	l := conv.Layer{X: ints{3, 128, 48, 47}, W: ints{128, 64, 3, 3}, Pad: ints{1, 1}, Groups: 2}
	for _, pass := range []conv.Pass{conv.Forward, conv.BackwardData} {
		p, err := l.Problem(pass)
		if err != nil {
			t.Fatal(err)
		}
		p.Bias = true
		workspace, run := prepared(t, solverNamed("cpu-winograd"), p)
		data := conv.SeededTensors[float32](p)
		clean := execute(t, p, data, workspace, run)

		// The hole is in the second group of the second example.
		const row, column, firstPlane, pixels = 19, 23, 128 + 64, 48 * 47
		for at := range points(conv.Axes{firstPlane, row - 1, column - 1}, conv.Axes{firstPlane + 64, row + 2, column + 2}) {
			(*data.Of(pass.Operands()[0]))[indexOf(at, conv.Axes{0, 48, 47})] = 0
		}
		var results [2][]float32
		for i, threads := range []int{1, 5} {
			runtime.GOMAXPROCS(threads)
			results[i] = execute(t, p, data, workspace, run)
		}
		got := results[0]
		if !bytes.Equal(driver.Bytes(got), driver.Bytes(results[1])) {
			t.Errorf("%v differs between 1 thread and 5", pass)
		}
		if !slices.Equal(got[:firstPlane*pixels], clean[:firstPlane*pixels]) {
			t.Errorf("%v summed other groups and examples directly too", pass)
		}
		for channel := range 64 {
			if v := got[(firstPlane+channel)*pixels+row*47+column]; v != data.Bias[64+channel] {
				t.Fatalf("%v gives %v for a window of zeros, want the bias, %v", pass, v, data.Bias[64+channel])
			}
		}
		checkSample(t, "cpu-winograd", p, data, got, 2000)
	}
}

func TestAMaskedFilterHidesLaterInput(t *testing.T) {
	l := conv.Layer{X: ints{1, 16, 12, 12}, W: ints{16, 16, 3, 3}, Pad: ints{1, 1}}
	eachPlan(t, l, func(name string, p conv.Problem, workspace int, run func(driver.Args) error) {
		if p.Pass != conv.Forward {
			return
		}
		data := conv.SeededTensors[float32](p)
		for filter := range slices.Chunk(data.W, 9) {
			clear(filter[5:]) // the taps after the centre
		}
		before := execute(t, p, data, workspace, run)
		const cut = 5*12 + 5
		for plane := range slices.Chunk(data.X, 144) {
			slices.Reverse(plane[cut:])
		}
		for i, v := range execute(t, p, data, workspace, run) {
			if i%144 < cut && v != before[i] {
				t.Fatalf("%s: element %d went from %v to %v", name, i, before[i], v)
			}
		}
	})
}

func solverNamed(name string) driver.Solver {
	list := Open().Solvers()
	return list[slices.IndexFunc(list, func(s driver.Solver) bool { return s.Info().Name == name })]
}

// prepared returns a solver's plan for its default parameters.
func prepared(t testing.TB, s driver.Solver, p conv.Problem) (workspace int, run func(driver.Args) error) {
	t.Helper()
	params := s.Params(p)[0]
	plan, err := s.Prepare(p, params)
	if err != nil {
		t.Fatal(err)
	}
	return s.Workspace(p, params), func(args driver.Args) error { return plan.Run(nil, args) }
}

// BenchmarkMasked times Winograd on masked data, in turns with every direct solver, for the passes of the
// suite at which it is estimated to win. x-direct is its time as a multiple of the fastest of those.
func BenchmarkMasked(b *testing.B) {
	nan := float32(math.NaN())
	masks := []struct {
		name   string
		covers func(plane, row, column int) bool
		value  float32
	}{
		{"none", func(_, _, _ int) bool { return false }, 0},
		{"hole", func(plane, row, column int) bool { return plane == 0 && row == 0 && column == 0 }, nan},
		{"corners", func(_, row, column int) bool { return row == 0 && column == 0 }, -3.4e30},
		{"stripes", func(_, _, column int) bool { return column%6 < 3 }, 0},
		{"scattered", func(_, row, column int) bool { return row%4 == 1 && column%4 == 1 }, nan},
	}
	for _, c := range cases.Suite() {
		for _, pass := range conv.Passes {
			p, err := c.Problem(pass)
			if err != nil {
				b.Fatal(err)
			}
			for _, m := range masks {
				b.Run(c.Name+"/"+pass.String()+"/"+m.name, func(b *testing.B) {
					rivals := winogradAndRivals(b, p)
					data, source := conv.SeededTensors[float32](p), newStencil(p).source
					values := *data.Of(p.Pass.Operands()[0])
					for i := range values {
						if m.covers(i/source[2]/source[1], i/source[2]%source[1], i%source[2]) {
							values[i] = m.value
						}
					}
					timeInTurns(b, p, data, rivals)
				})
			}
		}
	}
}

// winogradAndRivals returns the cheapest solver, which must transform, and the direct ones near the cheapest of them.
func winogradAndRivals(b *testing.B, p conv.Problem) []driver.Solver {
	list := slices.DeleteFunc(Open().Solvers(), func(s driver.Solver) bool { return !s.Applies(p) })
	slices.SortFunc(list, func(s, other driver.Solver) int { return cmp.Compare(s.Cost(p), other.Cost(p)) })
	if !list[0].Info().Transforms {
		b.SkipNow()
	}
	rivals := list[:1]
	for _, s := range list {
		if !s.Info().Transforms && (len(rivals) == 1 || s.Cost(p) < 2*rivals[1].Cost(p)) {
			rivals = append(rivals, s)
		}
	}
	return rivals
}

func timeInTurns(b *testing.B, p conv.Problem, data conv.Tensors[float32], solvers []driver.Solver) {
	runs, best := make([]func() error, len(solvers)), slices.Repeat([]time.Duration{time.Hour}, len(solvers))
	for i, s := range solvers {
		workspace, run := prepared(b, s, p)
		args := argsFor(p, data, workspace)
		runs[i] = func() error { return run(args) }
	}
	for b.Loop() {
		for i, run := range runs {
			elapsed, err := stream{}.Time(run)
			if err != nil {
				b.Fatal(err)
			}
			best[i] = min(best[i], elapsed)
		}
	}
	b.ReportMetric(float64(best[0]), "ns/op")
	b.ReportMetric(float64(best[0])/float64(slices.Min(best[1:])), "x-direct")
}
