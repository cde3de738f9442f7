package lower

import (
	"github.com/findconv/findconv/internal/bridge"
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

func softmaxAxis(n *gorgonia.Node, shape tensor.Shape) int {
	return bridge.SoftmaxAxis(setting[int](n, "axis"), shape)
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
	return nn.SoftmaxGradient(y, inputs[2].Reshape(y.Shape...), softmaxAxis(n, y.Shape), setting[bool](n, "isLog"))
}
