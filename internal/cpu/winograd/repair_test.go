package winograd_test

import (
	"math/rand/v2"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/cpu/winograd"
	"github.com/findconv/findconv/internal/driver/conformance"
)

// The conformance suite's images are so small that one output at risk usually sends the whole
// pass to a direct solver, which would hide any other that the screen has missed.
func TestTheScreenFindsEveryOutputAtRisk(t *testing.T) {
	winograd.AlwaysRepair(t)
	device, rng := cpu.Open(), rand.New(rand.NewPCG(3, 4))
	problems := conformance.WindowProblems(conv.Float32, conv.Exact)
	for range 60 {
		if p := conformance.Random(rng, conv.Float32, conv.Exact); p.FLOP() < 1e6 {
			problems = append(problems, p)
		}
	}
	// Many units of the screen, with tiles that overhang the images.
	for _, l := range []conv.Layer{
		{X: []int{1, 2, 75, 70}, W: []int{2, 2, 3, 3}, Pad: []int{1, 3}, Dilation: []int{1, 3}, Groups: 1},
		{X: []int{1, 2, 19, 17, 18}, W: []int{1, 2, 3, 1, 3}, Pad: []int{1, 0, 1}, Groups: 1},
		{X: []int{2, 2, 9001}, W: []int{2, 1, 3}, Pad: []int{2}, Dilation: []int{2}, Groups: 2},
	} {
		for _, pass := range conv.Passes {
			p, err := l.Problem(pass)
			if err != nil {
				t.Fatal(err)
			}
			problems = append(problems, p)
		}
	}
	for _, s := range device.Solvers() {
		for _, p := range problems {
			if s.Info().Transforms && s.Applies(p) {
				if err := conformance.CheckWindows(device, s, p, s.Params(p)[0]); err != nil {
					t.Error(err)
				}
			}
		}
	}
}
