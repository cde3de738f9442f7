package main

import (
	"math/rand/v2"
	"testing"

	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
)

// The model's own estimates stand in for timings, so that a perfect fit exists.
func TestFitFindsTheWeightsThatMadeTheTimes(t *testing.T) {
	device, rng := cpu.Open(), rand.New(rand.NewPCG(1, 2))
	model := device.(driver.CostModel)
	var samples []sample
	for range 30 {
		p := randomProblem(rng, true)
		for _, s := range device.Solvers() {
			if s.Info().Naive || !s.Applies(p) {
				continue
			}
			estimate, err := model.Estimator(s, p, s.Params(p)[0])
			if err != nil {
				t.Fatal(err)
			}
			if estimate() != s.Cost(p) {
				t.Fatalf("%s on %v: the estimator gives %v, and Cost %v", s.Info().Name, p, estimate(), s.Cost(p))
			}
			samples = append(samples, sample{estimate(), estimate})
		}
	}
	var weights []*float64
	for _, w := range model.Weights() {
		defer func(v float64) { *w = v }(*w)
		*w *= 2
		weights = append(weights, w)
	}
	before := typicalError(samples)
	if err := fit(weights, samples); err != nil {
		t.Fatal(err)
	}
	if after := typicalError(samples); before < 0.5 || after > 0.1 {
		t.Errorf("the error went from %.2f to %.2f, want from over 0.5 to under 0.1", before, after)
	}
}
