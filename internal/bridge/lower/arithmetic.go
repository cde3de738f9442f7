package lower

import (
	"math"
	"strings"

	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"gorgonia.org/gorgonia"
)

// operator returns what an elementwise op of Gorgonia's prints, such as "+" or "tanh", and "" for any other op.
func operator(n *gorgonia.Node) string {
	if !is(n, binaryOp) && !is(n, unaryOp) {
		return ""
	}
	symbol, _, _ := strings.Cut(n.Op().String(), " ")
	return symbol
}

var unaryOperators = map[string]expr.Op{
	"abs": expr.Abs, "ceil": expr.Ceil, "floor": expr.Floor, "neg": expr.Neg, "sqrt": expr.Sqrt,
	"sin": expr.Sin, "cos": expr.Cos, "tanh": expr.Tanh, "sigmoid": expr.Sigmoid,
	"exp": expr.Exp, "expm1": expr.Expm1, "ln": expr.Log, "log1p": expr.Log1p,
}

func unary(_ *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	x, name := inputs[0], operator(n)
	if op, ok := unaryOperators[name]; ok {
		return x.Map(op)
	}
	zero, one := x.Filled(0), x.Filled(1)
	switch name {
	case "sign":
		return x.Less(zero).Select(x.Filled(-1), zero.Less(x).Select(one, x))
	case "log2":
		return x.Map(expr.Log).Div(x.Filled(math.Ln2))
	case "square":
		return x.Mul(x)
	case "cube":
		return x.Mul(x).Mul(x)
	case "inv":
		return one.Div(x)
	case "invSqrt":
		return one.Div(x.Map(expr.Sqrt))
	case "softplus": // in the form that cannot overflow
		return ir.Apply(expr.Max, x, zero).Add(x.Map(expr.Abs).Map(expr.Neg).Map(expr.Exp).Map(expr.Log1p))
	}
	return nil
}

var binaryOperators = map[string]expr.Op{
	"-": expr.Sub, "÷": expr.Div, "^": expr.Pow,
	"<": expr.Less, "<=": expr.LessEqual, "==": expr.Equal, "!=": expr.NotEqual,
}

func binary(_ *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	a, b, name := spread(inputs[0], n), spread(inputs[1], n), operator(n)
	if op, ok := binaryOperators[name]; ok {
		return ir.Apply(op, a, b)
	}
	switch name {
	case "+":
		return add(a, b)
	case "⊙":
		return multiply(a, b)
	case ">":
		return b.Less(a)
	case ">=":
		return ir.Apply(expr.LessEqual, b, a)
	}
	return nil
}

func between(op expr.Op) rule {
	return func(_ *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
		return ir.Apply(op, spread(inputs[0], n), spread(inputs[1], n))
	}
}

// spread gives an operand the shape of its result. Gorgonia repeats a scalar, and takes a row or a column for a vector.
func spread(v *ir.Value, result *gorgonia.Node) *ir.Value {
	if v.Size() == 1 {
		return v.Reshape().Broadcast(result.Shape())
	}
	return v.Reshape(result.Shape()...)
}
