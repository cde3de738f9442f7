package importer

import (
	"slices"

	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
)

func init() {
	register(map[string]operator{
		"BatchNormalization": batchNorm, "InstanceNormalization": instanceNorm, "GroupNormalization": groupNorm,
		"LayerNormalization": layerNorm, "LRN": localResponseNorm,
		"LpNormalization": lpNorm, "MeanVarianceNormalization": meanVarianceNorm,
	})
}

// byChannel shapes one number a channel so that it broadcasts against x, which is [N, C, ...].
func byChannel(v, x *ir.Value) *ir.Value {
	require(len(x.Shape) >= 2 && v.Size() == x.Shape[1],
		"%v is not one number for each channel of %v", v.Shape, x.Shape)
	return v.Reshape(alongOne(v.Size(), 1, len(x.Shape))...)
}

// inverseDeviation adds the node's epsilon to a variance.
func (n *node) inverseDeviation(variance *ir.Value) *ir.Value {
	return variance.Filled(1).Div(variance.Plus(n.real("epsilon", 1e-5)).Map(expr.Sqrt))
}

func batchNorm(n *node) *ir.Value {
	x := n.float(0)
	if len(x.Shape) == 1 {
		x = x.Reshape(x.Size(), 1)
	}
	parameter := func(i int) *ir.Value {
		if v := n.float(i); !n.flag("spatial", true) && slices.Equal(v.Shape, x.Shape[1:]) {
			return v
		}
		return byChannel(n.float(i), x)
	}
	mean, variance := parameter(3), parameter(4)
	if n.flag("training_mode", false) {
		running, momentum := []*ir.Value{mean, variance}, n.real("momentum", 0.9)
		mean, variance = x.ReduceTo(expr.Mean, mean.Shape), x.ReduceTo(expr.Variance, mean.Shape)
		for i, batch := range []*ir.Value{mean, variance} {
			next := running[i].Times(momentum).Add(batch.Times(1 - momentum))
			n.more = append(n.more, Value{n.dtype, next.Reshape(next.Size())})
		}
	}
	return x.Sub(mean).MulAdd(n.inverseDeviation(variance).Mul(parameter(1)), parameter(2)).Reshape(n.in(0).Shape...)
}

// inGroups normalises each example's groups of channels, and then scales and shifts each channel.
func (n *node) inGroups(groups int, scale, bias *ir.Value) *ir.Value {
	x := n.float(0)
	return nn.GroupNorm(x, byChannel(scale, x), byChannel(bias, x), groups, n.real("epsilon", 1e-5))
}

func instanceNorm(n *node) *ir.Value {
	x := n.float(0)
	require(len(x.Shape) >= 2, "the input %v has no channels", x.Shape)
	return n.inGroups(x.Shape[1], n.float(1), n.float(2))
}

func groupNorm(n *node) *ir.Value {
	x, groups := n.float(0), n.int("num_groups", 0)
	require(len(x.Shape) >= 2 && groups > 0 && x.Shape[1]%groups == 0,
		"the input %v does not have %d groups", x.Shape, groups)
	parameter := func(i int) *ir.Value {
		if v := n.float(i); n.opset < 21 && v.Size() == groups { // one for each group, until then
			return v.Reshape(groups).Repeat(0, x.Shape[1]/groups)
		}
		return n.float(i)
	}
	return n.inGroups(groups, parameter(1), parameter(2))
}

func layerNorm(n *node) *ir.Value {
	x, scale, bias := n.float(0), n.float(1), n.floatOr(2, 0)
	require(slices.Equal(broadcastShape(x.Shape, scale.Shape, bias.Shape), x.Shape),
		"the scale %v or the bias %v does not fit the input %v", scale.Shape, bias.Shape, x.Shape)
	axes := span(axisOf(n.int("axis", -1), len(x.Shape)), len(x.Shape))
	mean, inverse := x.Reduce(expr.Mean, axes...), n.inverseDeviation(x.Reduce(expr.Variance, axes...))
	n.more = []Value{{n.dtype, mean}, {n.dtype, inverse}}
	return x.Sub(mean).Mul(inverse).MulAdd(scale, bias)
}

func localResponseNorm(n *node) *ir.Value {
	x, size := n.float(0), n.int("size", 0)
	require(len(x.Shape) >= 2 && size > 0 && size < 1<<24, "the input %v and size %d do not fit", x.Shape, size)
	channels := x.Shape[1]
	w := axisWindow{in: channels, out: channels, size: size, stride: 1, dilation: 1, start: (size - 1) / 2}
	squares := x.Mul(x).Resample(1, n.taps(w, func(int, int) float64 { return 1 }))
	base := squares.MulAdd(x.Filled(n.real("alpha", 1e-4)/float64(size)), x.Filled(n.real("bias", 1)))
	return x.Div(ir.Apply(expr.Pow, base, x.Filled(n.real("beta", 0.75))))
}

func lpNorm(n *node) *ir.Value {
	x, p := n.float(0), n.int("p", 2)
	require(p == 1 || p == 2, "p is %d: want 1 or 2", p)
	axis := axisOf(n.int("axis", -1), len(x.Shape))
	norm := sum(x.Map(expr.Abs), axis)
	if p == 2 {
		norm = sum(x.Mul(x), axis).Map(expr.Sqrt)
	}
	return x.Div(norm.Select(norm, norm.Filled(1)))
}

func meanVarianceNorm(n *node) *ir.Value {
	x, axes := n.float(0), n.attribute("axes").Ints
	if len(axes) == 0 {
		axes = []int{0, 2, 3}
	}
	axes = axesOf(axes, len(x.Shape))
	return x.Sub(x.Reduce(expr.Mean, axes...)).Div(x.Reduce(expr.Variance, axes...).Map(expr.Sqrt).Plus(1e-9))
}
