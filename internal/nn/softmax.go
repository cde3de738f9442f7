package nn

import (
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
)

// Softmax subtracts the greatest along the axis first, so that no power overflows.
func Softmax(x *ir.Value, axis int) *ir.Value {
	powers := x.Sub(x.Reduce(expr.Greatest, axis)).Map(expr.Exp)
	return powers.Div(powers.Reduce(expr.Sum, axis))
}

// LogSoftmax is the logarithm of Softmax, and is finite where that underflows.
func LogSoftmax(x *ir.Value, axis int) *ir.Value {
	shifted := x.Sub(x.Reduce(expr.Greatest, axis))
	return shifted.Sub(shifted.Map(expr.Exp).Reduce(expr.Sum, axis).Map(expr.Log))
}
