package cpu

import (
	"cmp"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/pkg/errors"
)

// matrixProducts is the device's GEMM.
type matrixProducts struct{ isa simd.ISA }

func (m matrixProducts) Kernels(g gemm.Geometry) []driver.GEMMKernel {
	if g.Type == conv.Float32 {
		return gemmKernels(m.isa.Float32, g)
	}
	return gemmKernels(m.isa.Float64, g)
}

func (m matrixProducts) Prepare(g gemm.Geometry, params driver.Params) (driver.GEMMPlan, error) {
	if err := g.Check(); err != nil {
		return nil, err
	}
	if g.Type == conv.Float32 {
		return prepareGEMM(m.isa.Float32, g, params)
	}
	return prepareGEMM(m.isa.Float64, g, params)
}

// gemmShortlist always has a schedule that does not split, and so needs no workspace.
func gemmShortlist[T conv.Float](k *simd.Kernels[T], g gemm.Geometry) []ranked[*productSchedule[T]] {
	all := productSchedules(k, &product{g, once, once})
	list := shortlist(all)
	whole := func(r ranked[*productSchedule[T]]) bool { return r.schedule.parts == 1 }
	if slices.ContainsFunc(list, whole) {
		return list
	}
	unsplit := slices.DeleteFunc(slices.Collect(all), func(s *productSchedule[T]) bool { return s.parts > 1 })
	return append(list, shortlist(slices.Values(unsplit))[0])
}

func gemmKernels[T conv.Float](k *simd.Kernels[T], g gemm.Geometry) (list []driver.GEMMKernel) {
	for _, r := range gemmShortlist(k, g) {
		list = append(list, driver.GEMMKernel{Params: r.params, Workspace: r.schedule.workspace(), Splits: r.schedule.parts, Deterministic: true})
	}
	return list
}

func prepareGEMM[T conv.Float](k *simd.Kernels[T], g gemm.Geometry, params driver.Params) (driver.GEMMPlan, error) {
	r, ok := named(gemmShortlist(k, g), params)
	if !ok {
		return nil, errors.Errorf("the CPU's GEMM has no parameters %q for %v", params, g)
	}
	return gemmPlan[T]{r.schedule.plan(), r.schedule.workspace()}, nil
}

type gemmPlan[T conv.Float] struct {
	*productPlan[T]
	workspace int
}

func (p gemmPlan[T]) Run(_ driver.Stream, args driver.GEMMArgs) error {
	if min(args.OffsetA, args.OffsetB, args.OffsetC) < 0 {
		return errors.Errorf("GEMM %v: offsets %d, %d and %d, want none negative", p.Geometry, args.OffsetA, args.OffsetB, args.OffsetC)
	}
	lenA, lenB, lenC := p.Lens()
	err := cmp.Or(
		holds("A", args.A, bytesOf[T](args.OffsetA+lenA)),
		holds("B", args.B, bytesOf[T](args.OffsetB+lenB)),
		holds("C", args.C, bytesOf[T](args.OffsetC+lenC)),
		holds("the workspace", args.Workspace, p.workspace),
	)
	if err != nil {
		return errors.Wrapf(err, "GEMM %v", p.Geometry)
	}
	return p.run(&productArgs[T]{
		a: driver.Elements[T](args.A)[args.OffsetA:], b: driver.Elements[T](args.B)[args.OffsetB:], c: driver.Elements[T](args.C)[args.OffsetC:],
		workspace: driver.Elements[T](args.Workspace), alpha: T(args.Alpha), beta: T(args.Beta),
	})
}
