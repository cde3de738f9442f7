package driver

import (
	"time"

	"github.com/findconv/findconv/internal/conv"
)

// CostModel is a Device whose solvers' estimates rest on weights that bench/fit can fit to timings.
type CostModel interface {
	// Weights returns the variables that the estimates read, by name. All are positive.
	// They may be changed only while nothing else uses the device.
	Weights() map[string]*float64
	// Estimator returns a function that estimates a run as Solver.Cost does, but for any
	// parameters that the solver lists now, and under the weights at the time of its call.
	Estimator(s Solver, p conv.Problem, params Params) (func() time.Duration, error)
}
