package unfold

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/schedule"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// InSlabs is an algorithm that cuts any problem into about so many slabs, as the solver does only with large ones.
func InSlabs[T conv.Float](count int, frames bool) schedule.Algorithm[T] {
	return func(k *simd.Kernels[T], p conv.Problem) iter.Seq[schedule.Schedule] {
		return func(yield func(schedule.Schedule) bool) {
			yield(newBlocking(k, p, grid.CutSlabs(p.N, p.Out, conv.CeilDiv(p.N*p.Out.Volume(), count)), frames))
		}
	}
}
