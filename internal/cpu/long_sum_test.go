package cpu

import (
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/schedule"
)

// Equal terms are the worst for a running sum, which rounds the same way each time. A solver's
// first schedule has its smallest blocks, and so a sum as long as a gigabyte's in the usual ones.
func TestLongSumsOfEqualTermsAreAccurate(t *testing.T) {
	if testing.Short() {
		t.Skip("the sums are long")
	}
	t.Parallel()
	const term float32 = 0.7
	for _, c := range []struct {
		pass conv.Pass
		x, w ints
	}{
		{conv.BackwardWeights, ints{4, 1, 500, 500}, ints{1, 1, 3, 3}},
		{conv.BackwardWeights, ints{4, 1, 500, 500}, ints{1, 1, 1, 1}},
		{conv.Forward, ints{1, 1 << 17, 3, 3}, ints{1, 1 << 17, 3, 3}},
	} {
		p, err := conv.Layer{X: c.x, W: c.w, Groups: 1}.Problem(c.pass)
		if err != nil {
			t.Fatal(err)
		}
		var data conv.Tensors[float32]
		for _, r := range []conv.Role{conv.X, conv.W, conv.Y} {
			if r != p.Pass.Result() {
				*data.Of(r) = slices.Repeat([]float32{term}, p.Len(r))
			}
		}
		for _, s := range Open().Solvers() {
			if s.Info().Naive {
				continue
			}
			for first := range s.(*schedule.Solver).Schedules(p) {
				got := execute(t, p, data, first.Workspace(), runnerOf(first))
				want := p.FLOP() / 2 / float64(len(got)) * float64(term) * float64(term)
				e := conv.RelativeError(got, slices.Repeat([]float64{want}, len(got)))
				t.Logf("%.1e: %s on %v", e, s.Info().Name, p)
				if !(e <= p.Tolerance()) {
					t.Errorf("%s on %v: relative error %.3g", s.Info().Name, p, e)
				}
				break
			}
		}
	}
}
