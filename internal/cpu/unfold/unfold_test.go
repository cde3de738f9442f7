package unfold_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/cpu/schedule"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/unfold"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
)

type ints = []int

func solver() driver.Solver { return unfold.Solvers(simd.Available()[0])[0] }

func problem(t *testing.T, l conv.Layer, pass conv.Pass) conv.Problem {
	t.Helper()
	l.Groups = max(l.Groups, 1)
	p, err := l.Problem(pass)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestSlabsConform(t *testing.T) {
	for _, frames := range []bool{false, true} {
		t.Run(fmt.Sprint("frames=", frames), func(t *testing.T) {
			t.Parallel()
			const slabs = 5
			s := schedule.NewSolver(solver().Info(), simd.Available()[0],
				unfold.InSlabs[float32](slabs, frames), unfold.InSlabs[float64](slabs, frames))
			o := conformance.Options{Random: 40, Seed: 2, Once: true, MaxFLOP: 3e5}
			err := cmp.Or(conformance.Run(cpu.Open(), s, o).Err(), conformance.RunWindows(cpu.Open(), s, o).Err())
			if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestLongFiltersAndBlankLayers(t *testing.T) {
	for _, l := range []conv.Layer{
		{X: ints{1, 18, 21}, W: ints{18, 1, 128}, Stride: ints{32}, Pad: ints{64}, Transposed: true},
		{X: ints{3, 4, 700}, W: ints{10, 2, 50}, Stride: ints{70}, Pad: ints{7}, Groups: 2},
		{X: ints{5, 3, 34, 50}, W: ints{7, 3, 16, 16}, Stride: ints{16, 16}},
		{X: ints{2, 3, 900}, W: ints{5, 3, 2}, Pad: ints{1000}, Dilation: ints{2000}}, // every tap misses
	} {
		l.Epilogue = conv.Epilogue{Bias: true, Rectify: true, Slope: 0.25}
		for _, pass := range conv.Passes {
			p := problem(t, l, pass)
			if !solver().Applies(p) {
				t.Fatalf("it does not apply to %v", p)
			}
			for _, params := range solver().Params(p) {
				if err := conformance.CheckFully(cpu.Open(), solver(), p, params); err != nil {
					t.Error(err)
				}
			}
		}
	}
}

func TestTheMostOverlapIsAccurate(t *testing.T) {
	frames := func(n int) conv.Problem {
		return problem(t, conv.Layer{X: ints{1, 1, n}, W: ints{1, 1, n}, Transposed: true}, conv.Forward)
	}
	p := frames(1024)
	if err := conformance.CheckEqualTerms(cpu.Open(), solver(), p, solver().Params(p)[0]); err != nil {
		t.Error(err)
	}
	if solver().Applies(frames(1025)) {
		t.Error("it adds up more frames than are known to be accurate")
	}
}

func TestAnInverseSTFTIsEstimatedCheapestAsAProduct(t *testing.T) {
	for _, batch := range []int{1, 64} {
		l := conv.Layer{X: ints{batch, 514, 3000}, W: ints{514, 1, 512}, Stride: ints{128}, Transposed: true}
		p := problem(t, l, conv.Forward)
		solvers := slices.DeleteFunc(cpu.Open().Solvers(), func(s driver.Solver) bool { return !s.Applies(p) })
		best := slices.MinFunc(solvers, func(a, b driver.Solver) int { return cmp.Compare(a.Cost(p), b.Cost(p)) })
		if workspace := best.Workspace(p, best.Params(p)[0]); best.Info() != solver().Info() || workspace > 40<<20 {
			t.Errorf("%v gets %s, with a workspace of %d bytes", p, best.Info().Name, workspace)
		}
	}
}
