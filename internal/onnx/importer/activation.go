package importer

import (
	"slices"

	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
)

func init() {
	for name, f := range map[string]func(n *node, x *ir.Value) *ir.Value{
		"Relu":      relu,
		"LeakyRelu": func(n *node, x *ir.Value) *ir.Value { return x.Rectify(n.real("alpha", 0.01)) },
		"ThresholdedRelu": func(n *node, x *ir.Value) *ir.Value {
			return x.Filled(n.real("alpha", 1)).Less(x).Select(x, x.Filled(0))
		},
		"Elu": func(n *node, x *ir.Value) *ir.Value { return elu(x, n.real("alpha", 1), 1) },
		"Celu": func(n *node, x *ir.Value) *ir.Value {
			return elu(x, n.real("alpha", 1), 1/n.real("alpha", 1))
		},
		"Selu": func(n *node, x *ir.Value) *ir.Value {
			alpha, gamma := n.real("alpha", 1.67326319217681884765625), n.real("gamma", 1.05070102214813232421875)
			return elu(x, alpha, 1).Times(gamma)
		},
		"HardSigmoid": func(n *node, x *ir.Value) *ir.Value {
			line := x.MulAdd(x.Filled(n.real("alpha", 0.2)), x.Filled(n.real("beta", 0.5)))
			return nn.Clip(line, x.Filled(0), x.Filled(1))
		},
		"HardSwish": func(_ *node, x *ir.Value) *ir.Value { return nn.HardSwish(x) },
		"Gelu":      gelu,
		"Swish": func(n *node, x *ir.Value) *ir.Value {
			return x.Mul(x.Times(n.real("alpha", 1)).Map(expr.Sigmoid))
		},
		"Softplus": func(_ *node, x *ir.Value) *ir.Value { return softplus(x) },
		"Mish":     func(_ *node, x *ir.Value) *ir.Value { return x.Mul(softplus(x).Map(expr.Tanh)) },
		"Softsign": func(_ *node, x *ir.Value) *ir.Value { return x.Div(x.Map(expr.Abs).Plus(1)) },
		"Shrink":   shrink,
		"PRelu":    prelu,

		"Softmax":    func(n *node, x *ir.Value) *ir.Value { return n.alongAxis(x, nn.Softmax) },
		"LogSoftmax": func(n *node, x *ir.Value) *ir.Value { return n.alongAxis(x, nn.LogSoftmax) },
		"Hardmax":    func(n *node, x *ir.Value) *ir.Value { return n.alongAxis(x, n.hardmax) },
	} {
		operators[name] = unary(f)
	}
}

// relu takes the form that a convolution can absorb only after one, since that form gives NaN for −∞.
func relu(_ *node, x *ir.Value) *ir.Value {
	v := x
	for v.Kind == ir.Elementwise && !slices.ContainsFunc(v.Inputs[1:], func(in *ir.Value) bool { return !in.Frozen }) {
		if v = v.Inputs[0]; v.Frozen || x.ID-v.ID > 32 {
			break
		}
	}
	if _, ok := v.Work.(engine.Convolution); ok && v.Inputs[1].Frozen {
		return x.Rectify(0)
	}
	return ir.Apply(expr.Max, x.Filled(0), x)
}

func elu(x *ir.Value, alpha, rate float64) *ir.Value {
	zero := x.Filled(0)
	return x.Less(zero).Select(ir.Apply(expr.Min, x, zero).Times(rate).Map(expr.Expm1).Times(alpha), x)
}

func gelu(n *node, x *ir.Value) *ir.Value {
	form := n.text("approximate", "none")
	require(form == "none" || form == "tanh", "the approximation %q is unknown", form)
	if form == "tanh" {
		return nn.GELUTanh(x)
	}
	return nn.GELU(x)
}

func softplus(x *ir.Value) *ir.Value {
	return ir.Apply(expr.Max, x, x.Filled(0)).Add(x.Map(expr.Abs).Map(expr.Neg).Map(expr.Exp).Map(expr.Log1p))
}

func shrink(n *node, x *ir.Value) *ir.Value {
	bound, bias := n.real("lambd", 0.5), n.real("bias", 0)
	return x.Less(x.Filled(-bound)).Select(x.Plus(bias), x.Filled(bound).Less(x).Select(x.Plus(-bias), x.Filled(0)))
}

func prelu(n *node, x *ir.Value) *ir.Value {
	slope := n.float(1)
	if n.opset < 7 && len(x.Shape) > 1 && slope.Size() == x.Shape[1] {
		slope = byChannel(slope, x)
	}
	require(slices.Equal(broadcastShape(x.Shape, slope.Shape), x.Shape),
		"the slope %v does not fit the input %v", slope.Shape, x.Shape)
	return x.Less(x.Filled(0)).Select(x.Mul(slope), x)
}

// alongAxis applies a softmax or its like. Before opset 13 that takes all the axes from the given one on, as one.
func (n *node) alongAxis(x *ir.Value, f func(x *ir.Value, axis int) *ir.Value) *ir.Value {
	if n.opset >= 13 {
		return f(x, axisOf(n.int("axis", -1), len(x.Shape)))
	}
	axis := axisOf(n.int("axis", 1), len(x.Shape))
	return f(x.Reshape(ir.Size(x.Shape[:axis]), ir.Size(x.Shape[axis:])), 1).Reshape(x.Shape...)
}

func (n *node) hardmax(x *ir.Value, axis int) *ir.Value {
	return equal(n.indices(x, axis), n.argMax(x, axis, false))
}
