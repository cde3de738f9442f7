package importer

import (
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/onnx/file"
)

func init() {
	register(map[string]operator{
		"ReduceSum": reduction(13, 0, sum), "ReduceMean": reduction(18, math.NaN(), mean),
		"ReduceMax": reduction(18, math.Inf(-1), greatest), "ReduceMin": reduction(18, math.Inf(1), least),
		"ReduceProd": reduction(18, 1, product), "ReduceLogSumExp": reduction(18, math.Inf(-1), logSumExp),
		"ReduceL1": reduction(18, 0, func(x *ir.Value, axes ...int) *ir.Value {
			return sum(x.Map(expr.Abs), axes...)
		}),
		"ReduceL2": reduction(18, 0, func(x *ir.Value, axes ...int) *ir.Value {
			return sum(x.Mul(x), axes...).Map(expr.Sqrt)
		}),
		"ReduceSumSquare": reduction(18, 0, func(x *ir.Value, axes ...int) *ir.Value { return sum(x.Mul(x), axes...) }),
		"ReduceLogSum": reduction(18, math.Inf(-1), func(x *ir.Value, axes ...int) *ir.Value {
			return sum(x, axes...).Map(expr.Log)
		}),
		"ArgMax": func(n *node) *ir.Value { return n.argument(n.in(0)) },
		"ArgMin": func(n *node) *ir.Value { return n.argument(n.in(0).Map(expr.Neg)) },
	})
}

// reduction is given the opset since which its axes are an input, and its result for no elements.
func reduction(since int, ofNothing float64, reduce func(x *ir.Value, axes ...int) *ir.Value) operator {
	return func(n *node) *ir.Value {
		x := n.convert(n.maybeEmpty(0), n.dtype.Carrier())
		axes := axesOf(n.list("axes", since, 1), len(x.Shape))
		if len(axes) == 0 && !n.flag("noop_with_empty_axes", false) {
			axes = span(0, len(x.Shape))
		}
		shape := n.reducedShape(x.Shape, axes)
		if x.Size() == 0 {
			return n.Constant(ofNothing, x.Type, shape)
		}
		result := reduce(x, axes...).Reshape(shape...)
		if !n.dtype.IsFloat() {
			return truncate(result)
		}
		return result
	}
}

func (n *node) reducedShape(shape, axes []int) []int {
	reduced := []int{}
	for axis, size := range shape {
		if !slices.Contains(axes, axis) {
			reduced = append(reduced, size)
		} else if n.flag("keepdims", true) {
			reduced = append(reduced, 1)
		}
	}
	return reduced
}

func sum(x *ir.Value, axes ...int) *ir.Value      { return x.Reduce(expr.Sum, axes...) }
func greatest(x *ir.Value, axes ...int) *ir.Value { return x.Reduce(expr.Greatest, axes...) }
func least(x *ir.Value, axes ...int) *ir.Value {
	return greatest(x.Map(expr.Neg), axes...).Map(expr.Neg)
}

// mean knows the variance that exporters spell out for a layer norm, which so shares a pass with its mean.
func mean(x *ir.Value, axes ...int) *ir.Value {
	if x.Applies(expr.Mul) && x.Inputs[0] == x.Inputs[1] && x.Inputs[0].Applies(expr.Sub) {
		original, center := x.Inputs[0].Inputs[0], x.Inputs[0].Inputs[1]
		if center == original.Reduce(expr.Mean, axes...).Broadcast(x.Shape) {
			return original.Reduce(expr.Variance, axes...)
		}
	}
	return x.Reduce(expr.Mean, axes...)
}

// product multiplies one half of an axis by the other until one element is left.
func product(x *ir.Value, axes ...int) *ir.Value {
	for _, axis := range axes {
		for size := x.Shape[axis]; size > 1; size = x.Shape[axis] {
			halves := x.Slice(axis, 0, size/2, 1).Mul(x.Slice(axis, size/2, size/2, 1))
			if size%2 == 1 {
				halves = ir.Concat(axis, halves, x.Slice(axis, size-1, 1, 1))
			}
			x = halves
		}
	}
	return x
}

func logSumExp(x *ir.Value, axes ...int) *ir.Value {
	top := greatest(x, axes...)
	shift := top.Map(expr.Abs).Less(top.Filled(math.Inf(1))).Select(top, top.Filled(0))
	return sum(x.Sub(shift).Map(expr.Exp), axes...).Map(expr.Log).Add(shift)
}

func (n *node) argument(x *ir.Value) *ir.Value {
	axis := axisOf(n.int("axis", 0), len(x.Shape))
	if x.Shape[axis] > 1<<24 { // which float32 cannot count to
		x = n.convert(x, conv.Float64)
	}
	n.dtype = file.Int64
	return n.argMax(x, axis, n.flag("select_last_index", false)).Reshape(n.reducedShape(x.Shape, []int{axis})...)
}

// argMax returns the index of the first or last of the greatest. A NaN is the greatest.
func (n *node) argMax(x *ir.Value, axis int, last bool) *ir.Value {
	isGreatest, indices := equal(x, greatest(x, axis)).Add(ir.Apply(expr.NotEqual, x, x)), n.indices(x, axis)
	if last {
		return greatest(isGreatest.Select(indices, x.Filled(0)), axis)
	}
	return least(isGreatest.Select(indices, x.Filled(math.Inf(1))), axis)
}

// indices counts along an axis of x, in a shape that broadcasts to its own.
func (n *node) indices(x *ir.Value, axis int) *ir.Value {
	return n.table(x.Type, alongOne(x.Shape[axis], axis, len(x.Shape)), func(i int) float64 { return float64(i) })
}

// alongOne returns a shape whose axes but one have the size 1.
func alongOne(size, axis, rank int) []int {
	shape := slices.Repeat([]int{1}, rank)
	shape[axis] = size
	return shape
}
