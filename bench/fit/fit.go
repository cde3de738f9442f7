package main

import (
	"math"
	"time"

	"github.com/pkg/errors"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// sample is one timing, with the model's estimate of it under the present weights.
type sample struct {
	measured time.Duration
	estimate func() time.Duration
}

func (s sample) logError() float64 { return math.Log(float64(s.estimate()) / float64(s.measured)) }

// typicalError returns by what share the estimates are off, as a root mean square of logarithms.
func typicalError(samples []sample) float64 {
	var squares float64
	for _, s := range samples {
		squares += math.Pow(s.logError(), 2)
	}
	return math.Expm1(math.Sqrt(squares / float64(len(samples))))
}

// fit sets the weights to those with the least squared logError, by Gauss and Newton's method.
// Its unknowns are the logarithms of the factors by which the weights change, so they keep their
// signs. A small penalty on those holds a weight in place if the samples say little about it.
func fit(weights []*float64, samples []sample) error {
	const rounds, penalty, halvings = 20, 0.3, 8
	start := make([]float64, len(weights))
	for i, w := range weights {
		start[i] = *w
	}
	residuals := func(dst, changes []float64) {
		for i, change := range changes {
			*weights[i] = start[i] * math.Exp(change)
			dst[len(samples)+i] = penalty * change
		}
		for i, s := range samples {
			dst[i] = s.logError()
		}
	}

	rows := len(samples) + len(weights)
	changes, now, trial := make([]float64, len(weights)), make([]float64, rows), make([]float64, rows)
	jacobian := mat.NewDense(rows, len(weights), nil)
	for range rounds {
		fd.Jacobian(jacobian, residuals, changes, &fd.JacobianSettings{Formula: fd.Central, Step: 0.01})
		residuals(now, changes)
		var step mat.VecDense
		if err := step.SolveVec(jacobian, mat.NewVecDense(rows, now)); err != nil {
			return errors.Wrap(err, "solving for the weights")
		}
		// The estimates have kinks, so a full step may overshoot.
		for i := range halvings {
			next := floats.AddScaledTo(make([]float64, len(weights)), changes,
				-math.Ldexp(1, -i), step.RawVector().Data)
			residuals(trial, next)
			if floats.Norm(trial, 2) < floats.Norm(now, 2) {
				changes = next
				break
			}
		}
	}
	residuals(now, changes)
	return nil
}
