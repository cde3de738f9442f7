package cpu

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
)

// pointwise takes the layers in which each output meets just the input at its own
// place, so that the tensors are already the matrices of a product.
func pointwise[T conv.Float](k *simd.Kernels[T], p conv.Problem) iter.Seq[schedule] {
	return func(yield func(schedule) bool) {
		if p.Filter != ones || p.Stride != ones || p.Pad != (conv.Axes{}) || p.In != p.Out {
			return
		}
		for s := range productSchedules(k, pointwiseProduct(p)) {
			if !yield(pointwiseSchedule[T]{s, &p}) {
				return
			}
		}
	}
}

func pointwiseProduct(p conv.Problem) *product {
	channels, filters, pixels := p.C/p.Groups, p.K/p.Groups, p.In.Volume()
	// The elements of a group in each tensor.
	x, w, y := channels*pixels, filters*channels, filters*pixels
	if p.Pass == conv.BackwardWeights {
		return &product{
			gemm.Geometry{M: filters, N: channels, K: pixels, TransB: true, LDA: pixels, LDB: pixels, LDC: channels, Batch: 1},
			repetition{p.Groups, y, x, w}, repetition{count: p.N, a: p.Groups * y, b: p.Groups * x},
		}
	}
	g, from, to := gemm.Geometry{M: filters, N: pixels, K: channels, LDA: channels, LDB: pixels, LDC: pixels, Batch: p.N}, x, y
	if p.Pass == conv.BackwardData {
		g.M, g.K, g.TransA, from, to = channels, filters, true, y, x
	}
	g.StrideB, g.StrideC = p.Groups*from, p.Groups*to
	return &product{g, repetition{p.Groups, w, from, to}, once}
}

type pointwiseSchedule[T conv.Float] struct {
	*productSchedule[T]
	problem *conv.Problem
}

func (s pointwiseSchedule[T]) prepare() func(driver.Args) error {
	p := s.plan()
	return func(args driver.Args) error {
		t := tensorsOf[T](s.problem, args)
		a := &productArgs[T]{a: t.filter, b: t.source, c: t.result, workspace: t.workspace, alpha: 1, epilogue: t.epilogue}
		if s.problem.Pass == conv.BackwardWeights {
			a.a, a.c = t.result, t.filter
		}
		return p.run(a)
	}
}
