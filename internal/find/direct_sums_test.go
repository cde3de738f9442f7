package find

import (
	"testing"

	"github.com/findconv/findconv/findmode"
)

func TestDirectSumsRuleOutTransformsInEveryMode(t *testing.T) {
	for mode := range modes {
		for _, deterministic := range []bool{false, true} {
			d, dir := newFake(), t.TempDir()
			d.add("winograd", ms/2, ms/2).info.Transforms = true
			free := Request{Mode: findmode.Hybrid, Deterministic: deterministic}
			expect(t, "unrestricted", summary(mustFind(t, d.finder(dir), d, free).Outcome), "winograd search")

			for _, size := range []int{6, 7} { // the stored problem, and one near it
				r := Request{Problem: sized(1, size, size), Mode: mode, Deterministic: deterministic, DirectSums: true}
				if c := mustFind(t, d.finder(dir), d, r); c.Solver == "winograd" || d.runs["winograd"] > 0 {
					t.Errorf("%v at size %d chose %s, and ran %q", mode, size, c.Solver, d.ran())
				}
			}
			expect(t, "unrestricted again", summary(mustFind(t, d.finder(dir), d, free).Outcome), "winograd db")
		}
	}
}
