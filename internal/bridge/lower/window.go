package lower

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/findconv/findconv/internal/window"
	"gorgonia.org/gorgonia"
)

// poolProblem returns the depthwise convolution that has a pool's windows. Gorgonia pads the start of
// each axis with the second of its two pads.
func poolProblem(n *gorgonia.Node, x *ir.Value) conv.Problem {
	channels := x.Shape[1]
	p, err := conv.Layer{
		Type: x.Type, X: x.Shape, W: append([]int{channels, 1}, settings(n, "h", "w")...), Groups: channels,
		Pad: settings(n, "padSouth", "padEast"), PadEnd: settings(n, "padNorth", "padWest"),
		Stride: settings(n, "strideH", "strideW"),
	}.Problem(conv.Forward)
	if err != nil {
		panic(err)
	}
	return p
}

func maxPool(_ *Graph, n *gorgonia.Node, x *ir.Value) standIn {
	p := poolProblem(n, x)
	pool := window.Problem{
		Type: p.Type, N: p.N, C: p.C, In: p.In, Window: p.Filter, Out: p.Out,
		Stride: p.Stride, Dilation: p.Dilation, Pad: p.Pad,
	}
	return standIn{Layer: nn.MaxPool("MaxPool2D", pool, x.Shape)}
}

// averagePool counts padding as zeros, as PyTorch does by default.
func averagePool(_ *Graph, n *gorgonia.Node, x *ir.Value) standIn {
	p := poolProblem(n, x)
	average := func(in ...*ir.Value) *ir.Value {
		filter := in[0].Graph().Constant(1/float64(p.Filter.Volume()), x.Type, p.Shape(conv.W, 2))
		return ir.Convolve(engine.Convolution{Problem: p}, in[0], filter)
	}
	return standIn{Layer: nn.NewLayer("AveragePool2D", x.Type, [][]int{x.Shape}, average), owner: outputNode(n)}
}

func globalAveragePool(_ *Graph, _ *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	return inputs[0].Reduce(expr.Mean, 2, 3)
}

func upsample(_ *Graph, n *gorgonia.Node, x *ir.Value) standIn {
	scale := setting[int](n, "stride") + 1
	rows, width := x.Size()/x.Shape[3], x.Shape[3]
	return standIn{Layer: nn.NewLayer("Upsample2D", x.Type, [][]int{x.Shape}, func(in ...*ir.Value) *ir.Value {
		repeated := in[0].Reshape(rows, 1, width, 1).Broadcast([]int{rows, scale, width, scale})
		return repeated.Reshape(x.Shape[0], x.Shape[1], x.Shape[2]*scale, width*scale)
	})}
}
