package solver

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
)

// Sliced returns a solver that cuts every batch into slices of at most so many examples.
func Sliced(s driver.Solver, examples int) driver.Solver {
	sliced := s.(solver)
	whole := sliced.algorithm
	sliced.algorithm = func(m machine, p conv.Problem) []setting {
		settings := whole(m, p)
		for i, c := range settings {
			settings[i].write = func(s *schedule, p conv.Problem, o operands) {
				s.sliceLen = examples * max(p.Len(conv.X), p.Len(conv.Y)) / p.N
				s.inSlices(p, c, o)
			}
		}
		return settings
	}
	return sliced
}
