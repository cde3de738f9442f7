package nn

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
)

// Elementwise returns a layer that applies a function to a tensor of a shape.
func Elementwise(name string, t conv.Type, shape []int, f func(*ir.Value) *ir.Value) *Layer {
	return NewLayer(name, t, [][]int{shape}, func(in ...*ir.Value) *ir.Value { return f(in[0]) })
}

// Dropout returns a layer that in training zeroes each element with a probability, and
// scales the rest to keep their mean. Its gradient draws the same mask again.
func Dropout(t conv.Type, shape []int, probability float64) *Layer {
	l := &Layer{Name: "Dropout", Type: t, HasMode: true}
	l.Output = l.function("", [][]int{shape}, func(c *tracer, in []*ir.Value) *ir.Value {
		x := in[0]
		switch {
		case !c.training || probability == 0:
			return x
		case probability == 1:
			return x.Times(0)
		}
		kept := ir.Apply(expr.LessEqual, x.Filled(probability), c.graph.Random(0, t, shape))
		return x.Mul(kept.Times(1 / (1 - probability)))
	})
	return l
}

// SiLU is x times its sigmoid.
func SiLU(x *ir.Value) *ir.Value { return x.Mul(x.Map(expr.Sigmoid)) }

// GELU is x times the probability that a standard normal number is less.
func GELU(x *ir.Value) *ir.Value {
	half := x.Filled(0.5)
	return x.Mul(x.Times(1/math.Sqrt2).Map(expr.Erf).MulAdd(half, half))
}

// GELUTanh is x·(1 + tanh u)/2, where u is √(2/π)·(x + 0.044715·x³). That is x times the sigmoid of 2u.
func GELUTanh(x *ir.Value) *ir.Value {
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	return x.Mul(x.Mul(x).MulAdd(x.Filled(0.044715*linear), x.Filled(linear)).Mul(x).Map(expr.Sigmoid))
}

// In what follows, the order of the operands of Max and Min sets the gradient at a kink: the first gets it.

// HardSigmoid rises in a line from 0 at −3 to 1 at 3. Its gradient is 0 at both.
func HardSigmoid(x *ir.Value) *ir.Value {
	return ir.Apply(expr.Min, x.Filled(3), ir.Apply(expr.Max, x.Filled(-3), x)).Plus(3).Times(1.0 / 6)
}

// HardSwish is x times its HardSigmoid.
func HardSwish(x *ir.Value) *ir.Value { return x.Mul(HardSigmoid(x)) }

// Clip limits x to a range, whose ends are broadcast. The gradient at either end is x's.
func Clip(x, low, high *ir.Value) *ir.Value {
	return ir.Apply(expr.Min, ir.Apply(expr.Max, x, low), high)
}

// PReLU is x where that is positive, and elsewhere x times a slope, which is broadcast.
func PReLU(x, slope *ir.Value) *ir.Value {
	zero := x.Filled(0)
	return ir.Apply(expr.Min, x, zero).MulAdd(slope, ir.Apply(expr.Max, zero, x))
}
