package nn

import (
	"sync"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
)

// BatchNorm returns a layer that normalises each channel of x, which is [N, C, ...]. Its inputs
// are x alone, or x, a scale and a bias of C elements each. It saves the statistics that it used.
func BatchNorm(t conv.Type, inputs [][]int, momentum, epsilon float64) *Layer {
	shape := inputs[0]
	l := &Layer{Name: "BatchNorm", Type: t, HasMode: true}
	l.Running = newRunning(t, shape[1], ir.Size(shape)/shape[1], momentum)
	b := batchNorm{l, inputs, epsilon}
	l.Output = l.function("", inputs, b.output)
	b.setGradients()
	return l
}

type batchNorm struct {
	*Layer
	shapes  [][]int
	epsilon float64
}

// Statistics and sums are kept as two rows of one number a channel.

func pair(first, second *ir.Value) *ir.Value {
	return ir.Concat(0, first.Reshape(1, first.Size()), second.Reshape(1, second.Size()))
}

func row(pair *ir.Value, i int, shape []int) *ir.Value {
	return pair.Slice(0, i, 1, 1).Reshape(shape...)
}

func batchStatistics(x *ir.Value) *ir.Value {
	return pair(x.ReduceTo(expr.Mean, channelShape(x)), x.ReduceTo(expr.Variance, channelShape(x)))
}

// standardize returns x less its mean, and for each channel one over its deviation.
func (b batchNorm) standardize(x, stats *ir.Value) (centered, inverse *ir.Value) {
	mean, variance := row(stats, 0, channelShape(x)), row(stats, 1, channelShape(x))
	return x.Sub(mean), inverseDeviation(variance, b.epsilon)
}

func (b batchNorm) output(c *tracer, in []*ir.Value) *ir.Value {
	x := in[0]
	channels := channelShape(x)
	if c.training {
		c.Saved = batchStatistics(x)
	} else {
		c.State = c.graph.Input(StateInput, b.Type, b.Running.Shape())
		c.Saved = c.State
	}
	centered, factor := b.standardize(x, c.Saved)
	if len(in) == 1 {
		return centered.Mul(factor)
	}
	return centered.MulAdd(factor.Mul(in[1].Reshape(channels...)), in[2].Reshape(channels...))
}

// setGradients has them go through two sums, so that x and dy are read twice in all, and not for each gradient.
func (b batchNorm) setGradients() {
	shape, affine := b.shapes[0], b.shapes[1:]
	scale := min(len(affine), 1) // how many of the inputs are scales
	sums := b.withStatistics("sums", [][]int{shape, shape}, b.sums)
	dx := b.withStatistics("gradient", append([][]int{shape, shape, sums.Result}, affine[:scale]...), b.inputGradient)
	var rows []*Function
	for i, name := range []string{"scale gradient", "bias gradient"}[:len(affine)] {
		pick := func(_ *tracer, in []*ir.Value) *ir.Value { return row(in[0], i, affine[i]) }
		rows = append(rows, b.function(name, [][]int{sums.Result}, pick))
		rows[i].Part = true
	}
	b.Output.withGradients(func(apply Applier, inputs []Term, dy Term) []Term {
		both := apply(sums, inputs[0], dy)
		grads := []Term{apply(dx, append([]Term{inputs[0], dy, both}, inputs[1:][:scale]...)...)}
		for _, f := range rows {
			grads = append(grads, apply(f, both))
		}
		return grads
	})
}

// withStatistics returns a function of x and other inputs that reads the saved statistics. In training they
// vary with x, so its gradients are those of a twin that computes them again.
func (b batchNorm) withStatistics(
	name string, inputs [][]int, define func(c *tracer, stats *ir.Value, in []*ir.Value) *ir.Value,
) *Function {
	f := b.function(name, inputs, func(c *tracer, in []*ir.Value) *ir.Value { return define(c, c.saved(), in) })
	twin := func(c *tracer, in []*ir.Value) *ir.Value {
		if c.training {
			return define(c, batchStatistics(in[0]), in)
		}
		return define(c, c.saved(), in)
	}
	f.derivative = sync.OnceValues(func() (derivative, error) { return b.function(name, inputs, twin).derive() })
	return f
}

// sums returns, from x and dy, each channel's sum of dy times the normalised x, and its sum of dy.
func (b batchNorm) sums(_ *tracer, stats *ir.Value, in []*ir.Value) *ir.Value {
	centered, inverse := b.standardize(in[0], stats)
	plain := sumByChannel(in[1])
	return pair(sumByChannel(in[1].Mul(centered)).Mul(inverse), plain)
}

// inputGradient returns dx from x, dy, their sums, and the scale if there is one.
func (b batchNorm) inputGradient(c *tracer, stats *ir.Value, in []*ir.Value) *ir.Value {
	x, dy, sums := in[0], in[1], in[2]
	channels := channelShape(x)
	centered, inverse := b.standardize(x, stats)
	factor := inverse
	if len(in) > 3 {
		factor = inverse.Mul(in[3].Reshape(channels...))
	}
	if !c.training { // the statistics did not come from x
		return dy.Mul(factor)
	}
	share := float64(x.Shape[1]) / float64(x.Size())
	slope, shift := row(sums, 0, channels).Times(-share).Mul(inverse), row(sums, 1, channels).Times(share)
	return centered.MulAdd(slope, dy.Sub(shift)).Mul(factor)
}
