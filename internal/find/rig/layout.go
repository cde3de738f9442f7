package rig

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
)

// Layout describes a problem's data.
type Layout struct {
	elementType conv.Type
	tolerance   float64
	operands    [3]int // elements of the two factors and the bias
	result      int    // elements that the result spans
	outputs     int    // of which so many are written
	termsEach   int    // on average
	reference   func(output int) sample
}

// Bytes returns the memory that a rig takes.
func (l Layout) Bytes() int {
	return (l.operands[0] + l.operands[1] + l.operands[2] + l.result) * l.elementType.Size()
}

// sample is the right value of one element of the result.
type sample struct {
	index    int
	want     float64
	variance float64 // that the value would have over other seeds
}

// variance returns that of a sum of products of seeded values. An empty sum counts
// as one product, since a fast algorithm lends it the rounding of its neighbours.
func variance(terms int) float64 { return float64(max(terms, 1)) / 9 }

// ForConv returns the layout of a convolution.
func ForConv(p conv.Problem) Layout {
	operands, outputs := p.Pass.Operands(), p.Len(p.Pass.Result())
	return Layout{
		elementType: p.Type, tolerance: p.Tolerance(),
		operands: [3]int{p.Len(operands[0]), p.Len(operands[1]), p.BiasLen()},
		result:   outputs, outputs: outputs, termsEach: int(p.FLOP()/2/float64(outputs)) + 1,
		reference: func(output int) sample { return convSample(p, output) },
	}
}

func convSample(p conv.Problem, output int) sample {
	var sum float64
	terms := 0
	channel := p.Terms(output, func(run conv.Run) {
		sum += dot(run)
		terms += run.Count
	})
	if p.Bias {
		sum += patterns()[2].at(channel)
	}
	if p.Rectify && sum < 0 {
		sum *= p.Slope
	}
	return sample{output, sum, variance(terms) * max(p.Slope*p.Slope, 1)}
}

// ForGEMM returns the layout of a matrix product.
func ForGEMM(g gemm.Geometry) Layout {
	a, b, c := g.Lens()
	return Layout{
		elementType: g.Type, tolerance: conv.Tolerance(g.Type, g.Precision),
		operands: [3]int{a, b}, result: c, outputs: g.Batch * g.M * g.N, termsEach: g.K,
		reference: func(output int) sample {
			batch, i, j := output/g.N/g.M, output/g.N%g.M, output%g.N
			a, b := g.IndexA(batch, i, 0), g.IndexB(batch, 0, j)
			run := conv.Run{A: a, StepA: g.IndexA(batch, i, 1) - a, B: b, StepB: g.IndexB(batch, 1, j) - b, Count: g.K}
			return sample{g.IndexC(batch, i, j), dot(run), variance(g.K)}
		},
	}
}

// Subject is a plan of either kind, with the bytes of workspace that it needs.
type Subject struct {
	workspace int
	enqueue   func(r *Rig, workspace driver.Buffer) error
}

// Conv returns the subject for a convolution's plan.
func Conv(plan driver.Plan, pass conv.Pass, workspace int) Subject {
	return Subject{workspace, func(r *Rig, workspace driver.Buffer) error {
		args := driver.Args{Bias: r.inputs[2], Workspace: workspace}
		for i, role := range pass.Operands() {
			*args.Of(role) = r.inputs[i]
		}
		*args.Of(pass.Result()) = r.output
		return plan.Run(r.stream, args)
	}}
}

// GEMM returns the subject for a matrix product's plan.
func GEMM(plan driver.GEMMPlan, workspace int) Subject {
	return Subject{workspace, func(r *Rig, workspace driver.Buffer) error {
		return plan.Run(r.stream, driver.GEMMArgs{Alpha: 1, A: r.inputs[0], B: r.inputs[1], C: r.output, Workspace: workspace})
	}}
}
