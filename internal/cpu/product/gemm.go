package product

import (
	"cmp"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/schedule"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/findconv/findconv/internal/parallel"
	"github.com/pkg/errors"
)

// GEMM is the device's GEMM.
type GEMM struct{ ISA simd.ISA }

func (m GEMM) Kernels(g gemm.Geometry) []driver.GEMMKernel {
	if g.Type == conv.Float32 {
		return gemmKernels(m.ISA.Float32, g)
	}
	return gemmKernels(m.ISA.Float64, g)
}

func (m GEMM) Prepare(g gemm.Geometry, params driver.Params) (driver.GEMMPlan, error) {
	if err := g.Check(); err != nil {
		return nil, err
	}
	if g.Type == conv.Float32 {
		return prepareGEMM(m.ISA.Float32, g, params)
	}
	return prepareGEMM(m.ISA.Float64, g, params)
}

// gemmShortlist always has a schedule that does not split, and so needs no workspace. The first suits any
// number of threads. The next suit few, with the deepest blocks, which the model tends to underrate.
func gemmShortlist[T conv.Float](k *simd.Kernels[T], g gemm.Geometry) []schedule.Ranked[*blocking[T]] {
	all := blockings(k, &geometry{Geometry: g, groups: once, terms: once})
	list := schedule.Shortlist(all)
	deepest := slices.DeleteFunc(slices.Collect(all), func(s *blocking[T]) bool {
		return s.depthBlocks.Count > conv.CeilDiv(g.K, simd.MaxDepth)
	})
	for _, threads := range []int{8, 2} {
		best := schedule.BestOn(slices.Values(deepest), threads)
		if best.Name != list[0].Name {
			list = slices.DeleteFunc(list, func(r schedule.Ranked[*blocking[T]]) bool { return r.Name == best.Name })
			list = slices.Insert(list, 1, best)
		}
	}
	whole := func(r schedule.Ranked[*blocking[T]]) bool { return r.Schedule.parts == 1 }
	if slices.ContainsFunc(list, whole) {
		return list
	}
	unsplit := slices.DeleteFunc(slices.Collect(all), func(s *blocking[T]) bool { return s.parts > 1 })
	return append(list, schedule.Shortlist(slices.Values(unsplit))[0])
}

func gemmKernels[T conv.Float](k *simd.Kernels[T], g gemm.Geometry) (list []driver.GEMMKernel) {
	for _, r := range gemmShortlist(k, g) {
		list = append(list, driver.GEMMKernel{
			Params: r.Name, Workspace: r.Schedule.Workspace(), Splits: r.Schedule.parts, Deterministic: true,
		})
	}
	return list
}

func prepareGEMM[T conv.Float](k *simd.Kernels[T], g gemm.Geometry, params driver.Params) (driver.GEMMPlan, error) {
	r, ok := schedule.Named(gemmShortlist(k, g), params)
	if !ok {
		return nil, errors.Errorf("the CPU's GEMM has no parameters %q for %v", params, g)
	}
	return gemmPlan[T]{r.Schedule.plan(), r.Schedule.Workspace()}, nil
}

type gemmPlan[T conv.Float] struct {
	*plan[T]
	workspace int
}

func (p gemmPlan[T]) Run(s driver.Stream, args driver.GEMMArgs) error {
	if min(args.OffsetA, args.OffsetB, args.OffsetC) < 0 {
		return errors.Errorf("GEMM %v: offsets %d, %d and %d, want none negative",
			p.Geometry, args.OffsetA, args.OffsetB, args.OffsetC)
	}
	lenA, lenB, lenC := p.Lens()
	err := cmp.Or(
		schedule.Holds("A", args.A, cost.BytesOf[T](args.OffsetA+lenA)),
		schedule.Holds("B", args.B, cost.BytesOf[T](args.OffsetB+lenB)),
		schedule.Holds("C", args.C, cost.BytesOf[T](args.OffsetC+lenC)),
		schedule.Holds("the workspace", args.Workspace, p.workspace),
	)
	if err != nil {
		return errors.Wrapf(err, "GEMM %v", p.Geometry)
	}
	return p.run(parallel.LimitOf(s), arrays[T]{
		a: driver.Elements[T](args.A)[args.OffsetA:], b: driver.Elements[T](args.B)[args.OffsetB:],
		c:         driver.Elements[T](args.C)[args.OffsetC:],
		workspace: driver.Elements[T](args.Workspace), alpha: T(args.Alpha), beta: T(args.Beta),
	})
}
