package product

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/schedule"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/findconv/findconv/internal/parallel"
)

// version is raised when stored timings or parameters no longer hold.
const version = 2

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
		g := pointwiseProduct(p)
		for s := range blockings(k, &g.geometry) {
			if !yield(pointwiseSchedule[T]{s, &p, g.roles}) {
				return
			}
		}
	}
}

// pointwiseGeometry is the product that a pass is, with the tensor that each matrix is.
type pointwiseGeometry struct {
	geometry
	roles [3]conv.Role // of A, B and C
}

func pointwiseProduct(p conv.Problem) *pointwiseGeometry {
	channels, filters, pixels := p.C/p.Groups, p.K/p.Groups, p.In.Volume()
	// The elements of a group in each tensor.
	size := [...]int{conv.X: channels * pixels, conv.W: filters * channels, conv.Y: filters * pixels}
	source, result, sources, results := conv.X, conv.Y, channels, filters
	if p.Pass == conv.BackwardData {
		source, result, sources, results = result, source, results, sources
	}
	g := &pointwiseGeometry{geometry: geometry{terms: once}}
	switch {
	// Images of one pixel are the rows of one matrix, as in a dense layer.
	case pixels == 1 && p.Pass == conv.BackwardWeights:
		g.roles = [3]conv.Role{conv.Y, conv.X, conv.W}
		g.Geometry = gemm.Geometry{
			M: filters, N: channels, K: p.N, TransA: true, LDA: p.K, LDB: p.C, LDC: channels, Batch: 1,
		}
	case pixels == 1:
		g.roles, g.channelsAcross = [3]conv.Role{source, conv.W, result}, true
		g.Geometry = gemm.Geometry{
			M: p.N, N: results, K: sources, TransB: p.Pass == conv.Forward,
			LDA: p.Groups * sources, LDB: channels, LDC: p.Groups * results, Batch: 1,
		}
	case p.Pass == conv.BackwardWeights:
		g.roles = [3]conv.Role{conv.Y, conv.X, conv.W}
		g.terms = repetition{count: p.N, a: p.K * pixels, b: p.C * pixels}
		g.Geometry = gemm.Geometry{
			M: filters, N: channels, K: pixels, TransB: true, LDA: pixels, LDB: pixels, LDC: channels, Batch: 1,
		}
	default:
		g.roles = [3]conv.Role{conv.W, source, result}
		g.Geometry = gemm.Geometry{
			M: results, N: pixels, K: sources, TransA: p.Pass == conv.BackwardData,
			LDA: channels, LDB: pixels, LDC: pixels,
			Batch: p.N, StrideB: p.Groups * size[source], StrideC: p.Groups * size[result],
		}
	}
	g.groups = repetition{p.Groups, size[g.roles[0]], size[g.roles[1]], size[g.roles[2]]}
	return g
}

type pointwiseSchedule[T conv.Float] struct {
	*blocking[T]
	problem *conv.Problem
	roles   [3]conv.Role
}

func (s pointwiseSchedule[T]) Prepare() driver.Plan {
	p := &pointwisePlan[T]{pointwiseSchedule: s, plain: s.plan()}
	g, c := *s.geometry, *s.blocking
	c.geometry = &g
	// The packed filter has each group's matrix transposed back.
	switch {
	case g.TransA && s.roles[0] == conv.W:
		p.rows, p.pitch = g.M, work.InLines[T](g.K)
		g.TransA, g.LDA, g.groups.a = false, p.pitch, p.rows*p.pitch
	case g.TransB && s.roles[1] == conv.W:
		p.rows, p.pitch = g.K, work.InLines[T](g.N)
		g.TransB, g.LDB, g.groups.b = false, p.pitch, p.rows*p.pitch
	default:
		return p
	}
	p.packed = c.plan()
	return p
}

type pointwisePlan[T conv.Float] struct {
	pointwiseSchedule[T]
	// The two have the same blocks, and so give the same bits. There is no second if the filter is read as it is.
	plain, packed *plan[T]
	rows, pitch   int // of a group of the packed filter
}

func (p *pointwisePlan[T]) Run(stream driver.Stream, args driver.Args) error {
	t, product := stencil.TensorsOf[T](p.problem, stream, args), p.plain
	if len(t.Packed) > 0 && p.packed != nil {
		product, args.W = p.packed, args.Packed
	}
	matrix := func(i int) []T { return driver.Elements[T](*args.Of(p.roles[i])) }
	return product.run(t.Limit, arrays[T]{
		a: matrix(0), b: matrix(1), c: matrix(2), workspace: t.Workspace, alpha: 1, Epilogue: t.Epilogue,
	})
}

func (p *pointwisePlan[T]) PackedBytes() int {
	return cost.BytesOf[T](p.groups.count * p.rows * p.pitch)
}

func (p *pointwisePlan[T]) Pack(stream driver.Stream, w, packed driver.Buffer) error {
	filters := p.problem.K / p.problem.Groups
	to, from := grid.Multiples(p.rows, p.pitch), grid.Multiples(filters, p.rows)
	return parallel.For(parallel.LimitOf(stream), p.groups.count, func(group int) {
		dst, src := driver.Elements[T](packed)[group*p.rows*p.pitch:], driver.Elements[T](w)[group*filters*p.rows:]
		p.k.Transpose(dst, to, src, from)
	})
}
