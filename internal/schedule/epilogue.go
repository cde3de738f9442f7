package schedule

import (
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
)

// fuseEpilogues moves into a convolution the arithmetic that alone reads it: a shift of
// each channel becomes its bias, a frozen scale goes into a frozen filter, and a ReLU
// becomes its activation. Together these fold a frozen batch norm.
func (c *compiler) fuseEpilogues() error {
	f := epilogues{readers: map[*ir.Value][]*ir.Value{}, decided: map[*ir.Value]func() *ir.Value{}}
	worthwhile := false
	for _, v := range c.values {
		for _, in := range v.Inputs {
			f.readers[in] = append(f.readers[in], v)
			worthwhile = worthwhile || v.Kind == ir.Elementwise && isOpen(in)
		}
	}
	if !worthwhile {
		return nil
	}
	for _, v := range c.outputs {
		f.readers[v] = append(f.readers[v], v) // which no rule accepts as a reader
	}
	g := new(ir.Graph)
	c.outputs = g.Rewrite(c.outputs, func(old *ir.Value, inputs []*ir.Value) *ir.Value {
		g.Origin = old.Origin
		if build := f.decided[old]; build != nil {
			return build()
		}
		v := f.foldAffine(old, inputs)
		if v == nil {
			g.Origin = old.Origin
			v = g.Copy(old, inputs)
		}
		f.foldRectifier(old, v)
		return v
	})
	return c.prune()
}

type epilogues struct {
	readers map[*ir.Value][]*ir.Value      // in the old graph
	decided map[*ir.Value]func() *ir.Value // replacements of old values that are yet to be reached
}

// isOpen reports whether a value is a convolution that can take a bias or an activation.
func isOpen(v *ir.Value) bool {
	c, ok := v.Work.(engine.Convolution)
	return ok && c.Problem.Pass != conv.BackwardWeights && !c.Problem.Rectify
}

// foldAffine returns one convolution in place of arithmetic on another and on numbers by channel, or nil.
func (f epilogues) foldAffine(old *ir.Value, inputs []*ir.Value) *ir.Value {
	if old.Kind != ir.Elementwise {
		return nil
	}
	at := slices.IndexFunc(inputs, isOpen)
	commutes := old.Op == expr.Add || old.Op == expr.Mul
	if at < 0 || at > 0 && !commutes || len(f.readers[old.Inputs[at]]) != 1 {
		return nil
	}
	v := inputs[at]
	var others []*ir.Value
	for _, in := range slices.Delete(slices.Clone(inputs), at, at+1) {
		others = append(others, byChannel(in))
	}
	if slices.Contains(others, nil) {
		return nil
	}
	v.Graph().Origin = v.Origin // so that profiles and errors name the convolution's node
	switch old.Op {
	case expr.Add:
		return shifted(v, others[0])
	case expr.Sub:
		return shifted(v, others[0].Map(expr.Neg))
	case expr.Mul, expr.Div:
		return scaled(v, old.Op, others[0])
	case expr.MulAdd:
		if v = scaled(v, expr.Mul, others[0]); v != nil {
			return shifted(v, others[1])
		}
	}
	return nil
}

// byChannel returns one number a channel, if a tensor of shape [N, C, ...] repeats just those, or else nil.
func byChannel(v *ir.Value) *ir.Value {
	if v.Kind != ir.Constant && v.Base().Kind != ir.View {
		return nil
	}
	whole := v.Reshape(v.Shape[0], v.Shape[1], ir.Size(v.Shape[2:]))
	channels := whole.Slice(0, 0, 1, 1).Slice(2, 0, 1, 1)
	if base := v.Base(); base.Kind == ir.View {
		view, _, ok := ir.Compose(whole.Shape, ir.RowMajor(whole.Shape), base.Shape, base.Views[0])
		if !ok || view.Strides[0] != 0 || view.Strides[2] != 0 {
			return nil
		}
	}
	return channels.Reshape(v.Shape[1])
}

func shifted(v, shift *ir.Value) *ir.Value {
	c := v.Work.(engine.Convolution)
	if c.Problem.Bias {
		shift = v.Inputs[2].Reshape(shift.Shape...).Add(shift)
	}
	c.Problem.Bias = true
	return ir.Convolve(c, v.Inputs[0], v.Inputs[1], shift)
}

// scaled multiplies or divides each channel through the filter, unless that would have to be done at every run.
func scaled(v *ir.Value, op expr.Op, scale *ir.Value) *ir.Value {
	c, inputs := v.Work.(engine.Convolution), slices.Clone(v.Inputs)
	p, w := c.Problem, inputs[1]
	if !w.Frozen || !scale.Frozen {
		return nil
	}
	groups, filters, channels := p.Groups, p.K/p.Groups, p.C/p.Groups
	factors := []int{groups, filters, 1, 1}
	if p.Pass == conv.BackwardData {
		factors = []int{groups, 1, channels, 1}
	}
	grouped := w.Reshape(groups, filters, channels, p.Filter.Volume())
	inputs[1] = ir.Apply(op, grouped, scale.Reshape(factors...)).Reshape(w.Shape...)
	if p.Bias {
		inputs[2] = ir.Apply(op, inputs[2].Reshape(scale.Shape...), scale)
	}
	return ir.Convolve(c, inputs...)
}

// foldRectifier gives a convolution an activation if all else that reads it, such as
// the gradient, wants only its signs, which the activation keeps.
func (f epilogues) foldRectifier(old, v *ir.Value) {
	if !isOpen(v) {
		return
	}
	at := slices.IndexFunc(f.readers[old], func(reader *ir.Value) bool { return rectifies(reader, old) })
	if at < 0 {
		return
	}
	rectifier := f.readers[old][at]
	product := rectifier.Inputs[1]
	c := v.Work.(engine.Convolution)
	c.Problem.Rectify, c.Problem.Slope = true, product.Inputs[1].Number
	// Built now, so that profiles and errors name the convolution's node, and not the first that reads it.
	fused := ir.Convolve(c, v.Inputs...)
	result := func() *ir.Value { return fused }
	negative := func() *ir.Value { return fused.Map(expr.Signbit) }

	replacements := map[*ir.Value]func() *ir.Value{}
	for _, reader := range f.readers[old] {
		switch {
		case reader == rectifier:
			replacements[reader] = result
		case reader == product && len(f.readers[product]) == 1: // and so goes unread
		case reader.TestsNegative(old):
			replacements[reader] = negative
		case reader.Applies(expr.LessEqual) && reader.Inputs[0].Is(0):
			replacements[reader] = func() *ir.Value { return v.Filled(1).Sub(negative()) }
		default:
			return
		}
	}
	for reader, build := range replacements {
		f.decided[reader] = build
	}
}

// rectifies reports whether v is x.Rectify with a slope that keeps signs.
func rectifies(v, x *ir.Value) bool {
	slope, ok := v.Slope()
	return ok && v.Inputs[2] == x && !math.Signbit(slope) && slope <= math.MaxFloat32
}
