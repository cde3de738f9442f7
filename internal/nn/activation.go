package nn

import (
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
