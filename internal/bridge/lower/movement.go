package lower

import (
	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/ir"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// same is the rule of ops that change at most the shape.
func same(_ *Graph, _ *gorgonia.Node, inputs []*ir.Value) *ir.Value { return inputs[0] }

// size is the length of an axis. It comes from the declared shape, so the tensor need not be computed.
func (g *Graph) size(n *gorgonia.Node) *ir.Value {
	of := child(n, 0)
	t, isFloat := bridge.TypeOf(n.Dtype())
	if !isFloat || g.config.Irregular[of] {
		return nil
	}
	return g.Constant(float64(of.Shape()[setting[int](n, "axis")]), t, nil)
}

// repeat is what Gorgonia makes its broadcasts of. It may add the axis that it repeats along.
func repeat(_ *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	x, shape, axis := inputs[0], n.Shape(), setting[int](n, "along")
	times := ir.Size(shape) / x.Size()
	if count := inputs[1]; count != count.Filled(float64(times)) {
		return nil
	}
	shape[axis] /= times
	return x.Reshape(shape...).Repeat(axis, times)
}

func transpose(_ *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	return inputs[0].Transpose(setting[[]int](n, "pattern")...)
}

func concat(_ *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	return ir.Concat(setting[int](n, "axis"), inputs...)
}

// span is the places that a slice picks along its axis.
type span struct{ start, count, step int }

// spanOf follows a node's slice, which gorgonia.UnsafeLet may change between runs. The count is 0 if Do would fail.
func (g *Graph) spanOf(n *gorgonia.Node, shape []int) (axis int, picked span) {
	axis, current := setting[int](n, "along"), field[tensor.Slice](n, "Slice")
	size := shape[axis]
	return axis, watch(g, func() span {
		s := *current
		if s == nil || s.End() <= s.Start() {
			return span{0, size, 1}
		}
		start, end, step, err := tensor.SliceDetails(s, size)
		if err != nil || step < 0 {
			return span{}
		}
		step = max(step, 1)
		if axis == 0 { // where Gorgonia drops a last step that is not whole
			return span{start, max((end-start)/step, 1), step}
		}
		return span{start, conv.CeilDiv(end-start, step), step}
	})
}

func slice(g *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	axis, s := g.spanOf(n, inputs[0].Shape)
	return inputs[0].Slice(axis, s.start, s.count, s.step)
}

// sliceGradient places its second input in zeros of the shape of its first.
func sliceGradient(g *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	whole := inputs[0].Shape
	axis, s := g.spanOf(n, whole)
	part, view := tensor.Shape(whole).Clone(), ir.RowMajor(whole)
	view.Offset = s.start * view.Strides[axis]
	part[axis], view.Strides[axis] = s.count, s.step*view.Strides[axis]
	return inputs[1].Reshape(part...).Scatter(whole, view)
}
