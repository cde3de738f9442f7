package product

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/schedule"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
)

// Schedule is a blocking of a product that is a step of another solver.
type Schedule interface {
	Estimate() cost.Estimate
	Workspace() int // bytes
	Prepare() driver.GEMMPlan
}

// Cheapest returns the blocking that has the best estimate.
func Cheapest[T conv.Float](k *simd.Kernels[T], g gemm.Geometry) Schedule {
	best := schedule.Shortlist(blockings(k, &geometry{Geometry: g, groups: once, terms: once}))[0]
	return gemmSchedule[T]{best.Schedule}
}

type gemmSchedule[T conv.Float] struct{ *blocking[T] }

func (s gemmSchedule[T]) Prepare() driver.GEMMPlan { return gemmPlan[T]{s.plan(), s.Workspace()} }
