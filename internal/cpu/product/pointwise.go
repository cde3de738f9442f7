package product

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/schedule"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
)

// version is raised when stored timings or parameters no longer hold.
const version = 1

// Solvers returns the package's solvers for an instruction set.
func Solvers(isa simd.ISA) []driver.Solver {
	return []driver.Solver{
		schedule.NewSolver(driver.SolverInfo{
			Name: "cpu-pointwise", Number: 5, Version: version,
			Summary: "1×1 filters as a plain matrix product",
		}, isa, pointwise, pointwise),
	}
}

// pointwise takes the layers in which each output meets just the input at its own
// place, so that the tensors are already the matrices of a product.
func pointwise[T conv.Float](k *simd.Kernels[T], p conv.Problem) iter.Seq[schedule.Schedule] {
	return func(yield func(schedule.Schedule) bool) {
		if p.Filter != grid.Ones || p.Stride != grid.Ones || p.Pad != (conv.Axes{}) || p.In != p.Out {
			return
		}
		for s := range blockings(k, pointwiseProduct(p)) {
			if !yield(pointwiseSchedule[T]{s, &p}) {
				return
			}
		}
	}
}

func pointwiseProduct(p conv.Problem) *geometry {
	channels, filters, pixels := p.C/p.Groups, p.K/p.Groups, p.In.Volume()
	// The elements of a group in each tensor.
	x, w, y := channels*pixels, filters*channels, filters*pixels
	if p.Pass == conv.BackwardWeights {
		return &geometry{
			gemm.Geometry{
				M: filters, N: channels, K: pixels, TransB: true, LDA: pixels, LDB: pixels, LDC: channels, Batch: 1,
			},
			repetition{p.Groups, y, x, w}, repetition{count: p.N, a: p.Groups * y, b: p.Groups * x},
		}
	}
	g := gemm.Geometry{M: filters, N: pixels, K: channels, LDA: channels, LDB: pixels, LDC: pixels, Batch: p.N}
	from := x
	to := y
	if p.Pass == conv.BackwardData {
		g.M, g.K, g.TransA, from, to = channels, filters, true, y, x
	}
	g.StrideB, g.StrideC = p.Groups*from, p.Groups*to
	return &geometry{g, repetition{p.Groups, w, from, to}, once}
}

type pointwiseSchedule[T conv.Float] struct {
	*blocking[T]
	problem *conv.Problem
}

func (s pointwiseSchedule[T]) Prepare() func(driver.Stream, driver.Args) error {
	p := s.plan()
	return func(stream driver.Stream, args driver.Args) error {
		t := stencil.TensorsOf[T](s.problem, stream, args)
		a := &arrays[T]{a: t.Filter, b: t.Source, c: t.Result, workspace: t.Workspace, alpha: 1, Epilogue: t.Epilogue}
		if s.problem.Pass == conv.BackwardWeights {
			a.a, a.c = t.Result, t.Filter
		}
		return p.run(t.Limit, a)
	}
}
