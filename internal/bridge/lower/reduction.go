package lower

import (
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func reduce(r expr.Reduction) rule {
	return func(_ *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
		return inputs[0].Reduce(r, setting[[]int](n, "along")...)
	}
}

// softmaxAxis is by default the last axis, or a column's first.
func softmaxAxis(n *gorgonia.Node, shape tensor.Shape) int {
	switch axis := setting[int](n, "axis"); {
	case axis == -1 && shape.IsColVec():
		return 0
	case axis < 0:
		return axis + len(shape)
	default:
		return axis
	}
}

func softmax(_ *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	x := inputs[0]
	axis := softmaxAxis(n, x.Shape)
	if setting[bool](n, "isLog") {
		return nn.LogSoftmax(x, axis)
	}
	return nn.Softmax(x, axis)
}

// softmaxGradient is given the softmax's input, its output and the output's gradient.
func softmaxGradient(_ *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	y := inputs[1]
	dy, axis := inputs[2].Reshape(y.Shape...), softmaxAxis(n, y.Shape)
	if setting[bool](n, "isLog") {
		return dy.Sub(y.Map(expr.Exp).Mul(dy.Reduce(expr.Sum, axis)))
	}
	return y.Mul(dy.Sub(y.Mul(dy).Reduce(expr.Sum, axis)))
}
