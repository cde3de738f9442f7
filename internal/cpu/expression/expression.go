// Package expression is the CPU's driver.Expressions.
package expression

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/expr"
)

// New returns the back end on an instruction set.
func New(isa simd.ISA) driver.Expressions { return backEnd{isa} }

type backEnd struct{ isa simd.ISA }

func (backEnd) Prepare(kernels ...expr.Kernel) ([]driver.ExpressionPlan, error) {
	plans := make([]driver.ExpressionPlan, len(kernels))
	for i, k := range kernels {
		if err := k.Check(); err != nil {
			return nil, err
		}
		if k.Type == conv.Float32 {
			plans[i] = plan[float32]{k.Simplify()}
		} else {
			plans[i] = plan[float64]{k.Simplify()}
		}
	}
	return plans, nil
}

// plan runs a kernel one point at a time.
type plan[T conv.Float] struct{ expr.Kernel }

func (plan[T]) Workspace() int { return 0 }

func (p plan[T]) Run(_ driver.Stream, args driver.ExpressionArgs) error {
	if err := args.Check(p.Kernel, 0); err != nil {
		return err
	}
	terms := map[[2]int][]float64{} // by output and element
	results, point := make([]float64, len(p.Code)), make([]int, len(p.Shape))
	for range p.Points() {
		for i, in := range p.Code {
			value := in.Value
			switch {
			case in.Op == expr.Load && p.Inputs[in.Index].Random:
				value = expr.Uniform(args.Keys[in.Index], p.Inputs[in.Index].At(point))
			case in.Op == expr.Load:
				value = float64(driver.Elements[T](args.Inputs[in.Index])[p.Inputs[in.Index].At(point)])
			case in.Op == expr.Scalar:
				value = args.Scalars[in.Index]
			case in.Op != expr.Const:
				value = in.Op.Apply(results[in.Args[0]], results[in.Args[1]], results[in.Args[2]])
			}
			results[i] = float64(T(value))
		}
		for i, out := range p.Outputs {
			at := out.At(point)
			if out.Reduction == expr.None {
				driver.Elements[T](args.Outputs[i])[at] = T(results[out.Value])
			} else {
				terms[[2]int{i, at}] = append(terms[[2]int{i, at}], results[out.Value])
			}
		}
		expr.Next(point, p.Shape)
	}
	for key, values := range terms {
		driver.Elements[T](args.Outputs[key[0]])[key[1]] = T(p.Outputs[key[0]].Reduction.Apply(values))
	}
	return nil
}
