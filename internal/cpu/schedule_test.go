package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/schedule"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
)

// execute runs a pass with NaN in the result and the workspace, and returns the result.
func execute[T conv.Float](t testing.TB, p conv.Problem, data conv.Tensors[T], workspace int, run runner) []T {
	t.Helper()
	nans := func(n int) []T { return slices.Repeat([]T{T(math.NaN())}, n) }
	result := nans(p.Len(p.Pass.Result()))
	*data.Of(p.Pass.Result()) = result
	err := run(driver.Args{
		X: driver.HostBuffer(data.X), W: driver.HostBuffer(data.W), Y: driver.HostBuffer(data.Y),
		Bias: driver.HostBuffer(data.Bias), Workspace: driver.HostBuffer(nans(workspace / cost.BytesOf[T](1))),
	})
	if err != nil {
		t.Fatalf("%v: %v", p, err)
	}
	return result
}

func runnerOf(s schedule.Schedule) runner {
	plan := s.Prepare()
	return func(args driver.Args) error { return plan.Run(nil, args) }
}

// alongRows draws layers whose steps take several taps of a row at once: depthwise ones,
// and those of a few channels.
func alongRows(t *testing.T, rng *rand.Rand, layers int) (problems []conv.Problem) {
	for i := range layers {
		channels := 1 + rng.IntN(20)
		l := conv.Layer{X: ints{1 + rng.IntN(3), channels}, W: ints{channels, 1}, Groups: channels}
		if i%3 == 0 {
			l.W, l.Groups = ints{1 + rng.IntN(20), channels}, 1
		}
		for axis := rng.IntN(3); axis < 3; axis++ {
			size, taps, stride := 3+rng.IntN(4), 1+rng.IntN(3), 1+rng.IntN(2)
			if axis == 2 {
				size, taps, stride = 12+rng.IntN(30), 2+rng.IntN(11), 1
				if l.Groups == 1 {
					taps, stride = 4*(1+rng.IntN(3)), 1+rng.IntN(4)
				}
			}
			l.X, l.W, l.Stride = append(l.X, size), append(l.W, taps), append(l.Stride, stride)
			l.Pad, l.PadEnd = append(l.Pad, rng.IntN(taps+1)), append(l.PadEnd, rng.IntN(taps+1))
		}
		for _, pass := range conv.Passes {
			p, err := l.Problem(pass)
			if err != nil {
				t.Fatal(err)
			}
			problems = append(problems, p)
		}
	}
	return problems
}

// Another machine's caches would shortlist other schedules, so all must be right. The
// twins take the widest shape, as they check the bounds that assembly cannot.
func TestUnlistedSchedulesAreRight(t *testing.T) {
	t.Parallel()
	sets := simd.Available()
	twins := sets[0]
	twins.Name, twins.Float32 = "twins", twins.Float32.Twin()
	rng := rand.New(rand.NewPCG(1, 2))
	problems := conformance.Problems(conv.Float32, conv.Exact)
	for range 100 {
		problems = append(problems, conformance.Random(rng, conv.Float32, conv.Exact))
	}
	problems = append(problems, alongRows(t, rng, 30)...)
	for i, p := range problems {
		if testing.Short() && p.FLOP() > 1e5 {
			continue
		}
		data := conv.SeededTensors[float32](p)
		want := conv.Reference(p, data)
		check := func(isa simd.ISA, samples int) {
			for _, s := range solvers(isa)[1:] {
				all := slices.Collect(s.(*schedule.Solver).Schedules(p))
				all = slices.DeleteFunc(all, func(c schedule.Schedule) bool { return !c.Estimate().Feasible() })
				for _, j := range rng.Perm(len(all))[:min(len(all), samples)] {
					got := execute(t, p, data, all[j].Workspace(), runnerOf(all[j]))
					if e := conv.RelativeError(got, want); e > p.Tolerance() {
						t.Errorf("%s %q with %s on %v: relative error %.3g",
							s.Info().Name, all[j].Params(), isa.Name, p, e)
					}
				}
			}
		}
		check(sets[i%max(len(sets)-1, 1)], 4)
		if p.FLOP() < 1e6 {
			check(twins, 1)
		}
	}
}
