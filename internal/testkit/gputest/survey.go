package gputest

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/checklist"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/gpu/layers"
	"github.com/findconv/findconv/internal/gpu/solver"
)

// Whole reports whether to run all cases, which takes hours, and not a sample.
func Whole() bool { return os.Getenv("FINDCONV_TEST_WHOLE") != "" }

// Survey is a target's checklist.Offer that compiles nothing, and tells which kernels a
// case needs. Tests that choose their cases by it cover a new solver or kernel unasked.
type Survey struct {
	t       testing.TB
	target  kernel.Target
	solvers []driver.Solver
	asked   []kernel.Spec
}

// NewSurvey returns a survey for one goroutine.
func NewSurvey(t testing.TB, target kernel.Target) *Survey {
	s := &Survey{t: t, target: target}
	s.solvers = solver.All(s)
	return s
}

// Solvers implements checklist.Offer.
func (s *Survey) Solvers() []driver.Solver { return s.solvers }

// GEMM implements checklist.Offer.
func (s *Survey) GEMM() driver.GEMM { return solver.GEMM(s) }

// Layers implements checklist.Offer.
func (s *Survey) Layers() driver.Layers { return layers.New(s) }

// Target implements kernel.Loader.
func (s *Survey) Target() kernel.Target { return s.target }

// Load implements kernel.Loader.
func (s *Survey) Load(specs ...kernel.Spec) ([]kernel.Kernel, error) {
	s.asked = append(s.asked, specs...)
	return make([]kernel.Kernel, len(specs)), nil
}

// Specs returns the kernels that a case loads.
func (s *Survey) Specs(c checklist.Case) []kernel.Spec {
	s.asked = nil
	if err := c.Prepare(s); err != nil {
		s.t.Fatalf("%v: %v", c, err)
	}
	return s.asked
}

// Suite returns the conformance suite's cases. The largest come first, as they have the
// most tiles and edges.
func (s *Survey) Suite(formats ...checklist.Format) []checklist.Case {
	var cases []checklist.Case
	for _, f := range formats {
		cases = append(cases, checklist.Suite(s, f)...)
	}
	slices.SortStableFunc(cases, func(a, b checklist.Case) int { return cmp.Compare(b.FLOP, a.FLOP) })
	return cases
}

// SmallDefaults returns the suite's default cases up to a size. After them comes the smallest
// case of each kernel of a solver that has none so small, or the size would hide that kernel.
func (s *Survey) SmallDefaults(maxFLOP float64, format checklist.Format) []checklist.Case {
	large := func(c checklist.Case) bool { return c.FLOP > maxFLOP }
	cases := checklist.Defaults(s.Suite(format))
	small := slices.DeleteFunc(slices.Clone(cases), large)
	slices.Reverse(cases)
	for _, c := range s.Cover(cases, BySolver) {
		if large(c) {
			small = append(small, c)
		}
	}
	return small
}

// WindowSample returns float32 checks of windows: the smallest for each pass of each dynamic solver, and the
// smallest in which a stride cuts backward-data into phases.
func (s *Survey) WindowSample() []checklist.Case {
	cases := checklist.Windows(s, checklist.Formats[0])
	cases = slices.DeleteFunc(cases, func(c checklist.Case) bool {
		p := c.Subject.(*conv.Problem)
		return !c.Solver.Dynamic || p.In[1] == 1 || p.Filter.Volume() == 1 && c.Solver.Name != "gpu-pointwise"
	})
	slices.SortStableFunc(cases, func(a, b checklist.Case) int { return cmp.Compare(a.FLOP, b.FLOP) })
	return s.Cover(cases, func(c checklist.Case, spec kernel.Spec) string {
		return fmt.Sprint(BySolver(c, spec), slices.Contains(spec.Defines, "PHASED=1"))
	})
}

// Kind names what a kernel stands for in a sample.
type Kind func(checklist.Case, kernel.Spec) string

// ByFunction has one kernel stand for a device function in a format.
func ByFunction(c checklist.Case, s kernel.Spec) string { return fmt.Sprint(c.Format, " ", s.Name) }

// BySolver has one kernel stand for a device function in one pass of a solver, in a format.
func BySolver(c checklist.Case, s kernel.Spec) string {
	return c.Solver.Name + c.Pass + ByFunction(c, s)
}

var seed = maphash.MakeSeed()

// Exactly has a kernel stand only for itself.
func Exactly(_ checklist.Case, s kernel.Spec) string {
	return fmt.Sprint(s.Name, s.Template, s.Defines, s.Threads, maphash.String(seed, strings.Join(s.Sources, "")))
}

// Cover returns the cases that have a kernel of a kind that none before them had.
func (s *Survey) Cover(cases []checklist.Case, kind Kind) []checklist.Case {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(cases), func(c checklist.Case) bool {
		before := len(seen)
		for _, spec := range s.Specs(c) {
			seen[kind(c, spec)] = true
		}
		return len(seen) == before
	})
}

// Sharing returns the cases that need no kernel beyond those of a sample.
func (s *Survey) Sharing(cases, sample []checklist.Case) []checklist.Case {
	compiled := map[string]bool{}
	for _, c := range sample {
		for _, spec := range s.Specs(c) {
			compiled[Exactly(c, spec)] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(cases), func(c checklist.Case) bool {
		return slices.ContainsFunc(s.Specs(c), func(spec kernel.Spec) bool { return !compiled[Exactly(c, spec)] })
	})
}

// Conform checks the cases on a device, in a parallel subtest for each solver.
func Conform(t *testing.T, device driver.Device, cases []checklist.Case, fully bool) {
	bySolver := map[string][]checklist.Case{}
	for _, c := range cases {
		bySolver[c.Solver.Name] = append(bySolver[c.Solver.Name], c)
	}
	if len(cases) == 0 {
		t.Error("there is no case to check")
	}
	for name, cases := range bySolver {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, c := range cases {
				if err := c.Check(device, fully && c.Default); err != nil {
					t.Fatal(err)
				}
			}
			t.Logf("%d cases", len(cases))
		})
	}
}
