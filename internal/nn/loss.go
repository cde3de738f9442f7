package nn

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
)

// Ignored is the class of a position that a cross-entropy leaves out.
const Ignored = -1

// CrossEntropy returns a layer that gives the mean loss of logits [N, C, ...]. Its other inputs are the
// classes [N, ...], each Ignored or from 0 to C − 1, and optionally a weight for each class.
// Only the logits have a gradient.
func CrossEntropy(t conv.Type, inputs [][]int, smoothing float64) *Layer {
	l := NewLayer("CrossEntropy", t, inputs, func(in ...*ir.Value) *ir.Value {
		return newCrossEntropy(in, smoothing).loss()
	})
	// A derived gradient would pass through the greatest logit, in terms that only cancel.
	gradient := l.function("gradient", append([][]int{{}}, inputs...), func(_ *tracer, in []*ir.Value) *ir.Value {
		return newCrossEntropy(in[1:], smoothing).gradient(in[0]).Reshape(inputs[0]...)
	})
	d := derivative{constant: []bool{false, true, true}}
	d.gradients = func(apply Applier, in []Term, grad Term) []Term {
		grads := make([]Term, len(in))
		grads[0] = apply(gradient, append([]Term{grad}, in...)...)
		return grads
	}
	l.Output.derivative = func() (derivative, error) { return d, nil }
	return l
}

// crossEntropy is what the loss and its gradient share. The axes are examples, classes and positions.
type crossEntropy struct {
	shifted *ir.Value // the logits less their greatest, so that no exponential overflows
	counted *ir.Value // 1 at the positions that are not ignored
	// target is the share of each class's log-probability in the loss, and total is what the loss is divided by.
	target, total *ir.Value
	// inLoss marks the terms of the loss. The others may be infinite, so a target of 0 would not remove them.
	inLoss *ir.Value
}

func newCrossEntropy(in []*ir.Value, smoothing float64) crossEntropy {
	batch, count := in[0].Shape[0], in[0].Shape[1]
	logits := in[0].Reshape(batch, count, ir.Size(in[0].Shape[2:]))
	classes := in[1].Reshape(batch, 1, logits.Shape[2])
	isClass := ir.Apply(expr.Equal, classes, countTo(count, logits).Reshape(count, 1))
	c := crossEntropy{
		shifted: logits.Sub(logits.Reduce(expr.Greatest, 1)),
		counted: ir.Apply(expr.NotEqual, classes, classes.Filled(Ignored)),
		inLoss:  isClass,
	}
	weights := logits.Filled(1)
	c.total = c.counted.Reduce(expr.Sum, 0, 2)
	if len(in) > 2 {
		weights = in[2].Reshape(count, 1)
		c.total = isClass.Mul(weights).Reduce(expr.Sum, 0, 1, 2)
	}
	c.target = isClass.Mul(weights)
	if smoothing > 0 {
		c.inLoss = c.counted
		c.target = isClass.Times(1 - smoothing).Add(c.counted.Times(smoothing / float64(count))).Mul(weights)
	}
	return c
}

func (c crossEntropy) loss() *ir.Value {
	surprise := c.shifted.Map(expr.Exp).Reduce(expr.Sum, 1).Map(expr.Log).Sub(c.shifted)
	terms := c.inLoss.Select(c.target.Mul(surprise), surprise.Filled(0))
	return terms.Reduce(expr.Sum, 0, 1, 2).Div(c.total).Reshape()
}

func (c crossEntropy) gradient(grad *ir.Value) *ir.Value {
	exponentials := c.shifted.Map(expr.Exp)
	expected := exponentials.Mul(c.target.Reduce(expr.Sum, 1).Div(exponentials.Reduce(expr.Sum, 1)))
	// With every position ignored the total is 0, and so is the gradient.
	return expected.Sub(c.target).Mul(c.counted.Select(grad.Div(c.total), c.counted.Filled(0)))
}

// countTo returns 0, 1, ... count − 1, in the graph and type of a value. Each round squares the length.
func countTo(count int, like *ir.Value) *ir.Value {
	number := func(n int) *ir.Value { return like.Graph().Constant(float64(n), like.Type, []int{1}) }
	v := ir.Concat(0, number(0), number(1))
	for n := v.Size(); n < count; n = v.Size() {
		rows := min(n, (count+n-1)/n)
		v = v.Slice(0, 0, rows, 1).Reshape(rows, 1).MulAdd(number(n), v).Reshape(rows * n)
	}
	return v.Slice(0, 0, count, 1)
}

// BinaryCrossEntropy is the mean loss of logits against targets from 0 to 1. The terms for a target
// of 1 are multiplied by a weight, which is broadcast, unless that is nil.
func BinaryCrossEntropy(logits, targets, positiveWeight *ir.Value) *ir.Value {
	// Abs and Max would each choose their own gradient at 0. With one test, all terms are on one side of it.
	zero, negated := logits.Filled(0), logits.Map(expr.Neg)
	isNegative := logits.Less(zero)
	tail := isNegative.Select(logits, negated).Map(expr.Exp).Map(expr.Log1p)
	ifZero, ifOne := isNegative.Select(zero, logits).Add(tail), isNegative.Select(negated, zero).Add(tail)
	if positiveWeight != nil {
		ifOne = ifOne.Mul(positiveWeight)
	}
	terms := targets.MulAdd(ifOne, targets.Filled(1).Sub(targets).Mul(ifZero))
	return terms.Reshape(terms.Size()).Reduce(expr.Mean, 0).Reshape()
}
