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

// SoftmaxGradient returns that of the input, from the output y of a Softmax or a LogSoftmax and its gradient.
func SoftmaxGradient(y, dy *ir.Value, axis int, isLog bool) *ir.Value {
	if isLog {
		return dy.Sub(y.Map(expr.Exp).Mul(dy.Reduce(expr.Sum, axis)))
	}
	return y.Mul(dy.Sub(y.Mul(dy).Reduce(expr.Sum, axis)))
}
