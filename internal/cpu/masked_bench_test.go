package cpu

import (
	"cmp"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/testkit/cases"
)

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
					data, source := conv.SeededTensors[float32](p), stencil.New(p).Source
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
