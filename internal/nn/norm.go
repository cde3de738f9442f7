package nn

import (
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
)

// Normalize gives x a mean of 0 and a variance of 1 along axes, then multiplies by scale and
// adds bias. Those are broadcast, and either may be nil.
//
// The derived gradient of x is two sums and one pass, as one written by hand would be.
func Normalize(x, scale, bias *ir.Value, epsilon float64, axes ...int) *ir.Value {
	mean, variance := x.Reduce(expr.Mean, axes...), x.Reduce(expr.Variance, axes...)
	y := x.Sub(mean).Mul(inverseDeviation(variance, epsilon))
	switch {
	case scale != nil && bias != nil:
		return y.MulAdd(scale, bias)
	case scale != nil:
		return y.Mul(scale)
	case bias != nil:
		return y.Add(bias)
	}
	return y
}

func inverseDeviation(variance *ir.Value, epsilon float64) *ir.Value {
	return variance.Filled(1).Div(variance.Plus(epsilon).Map(expr.Sqrt))
}

// GroupNorm normalises each group of channels of each example of x, which is [N, C, ...].
// The scale and the bias are nil, or have C elements.
func GroupNorm(x, scale, bias *ir.Value, groups int, epsilon float64) *ir.Value {
	members := x.Shape[1] / groups
	grouped := x.Reshape(x.Shape[0], groups, members, ir.Size(x.Shape[2:]))
	scale, bias = reshapeOptional(scale, groups, members, 1), reshapeOptional(bias, groups, members, 1)
	return Normalize(grouped, scale, bias, epsilon, 2, 3).Reshape(x.Shape...)
}

// LayerNorm normalises x over the axes from first up to, but not including, end.
// The scale and the bias are nil, or have an element for each point of those axes.
func LayerNorm(x, scale, bias *ir.Value, first, end int, epsilon float64) *ir.Value {
	size := ir.Size(x.Shape[first:end])
	merged := x.Reshape(ir.Size(x.Shape[:first]), size, ir.Size(x.Shape[end:]))
	scale, bias = reshapeOptional(scale, size, 1), reshapeOptional(bias, size, 1)
	return Normalize(merged, scale, bias, epsilon, 1).Reshape(x.Shape...)
}

func reshapeOptional(v *ir.Value, shape ...int) *ir.Value {
	if v == nil {
		return nil
	}
	return v.Reshape(shape...)
}
