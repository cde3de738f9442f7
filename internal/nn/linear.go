package nn

import (
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
)

// Add returns a layer that adds two tensors of a shape.
func Add(t conv.Type, shape []int) *Layer {
	return NewLayer("Add", t, [][]int{shape, shape}, func(in ...*ir.Value) *ir.Value { return in[0].Add(in[1]) })
}

// Affine returns a layer that multiplies a tensor by a scale and adds a bias, broadcasting all three.
func Affine(name string, t conv.Type, x, scale, bias []int) *Layer {
	return NewLayer(name, t, [][]int{x, scale, bias}, func(in ...*ir.Value) *ir.Value {
		return in[0].MulAdd(in[1], in[2])
	})
}

// MatMul returns a layer that multiplies an m×k matrix by a k×n one. The shapes of the
// factors and of the product may lack axes of size 1.
func MatMul(t conv.Type, a, b, product []int, m, k, n int) *Layer {
	return NewLayer("Mul", t, [][]int{a, b}, func(in ...*ir.Value) *ir.Value {
		return ir.MatMul(in[0].Reshape(m, k), in[1].Reshape(k, n)).Reshape(product...)
	})
}

// Linear multiplies each row of x, which is [..., in], by the transpose of w, which is
// [out, in], and adds a bias of out elements unless that is nil.
func Linear(x, w, bias *ir.Value) *ir.Value {
	leading, out, in := x.Shape[:len(x.Shape)-1], w.Shape[0], w.Shape[1]
	y := ir.MatMul(x.Reshape(ir.Size(leading), in), w.TransposeMatrices())
	if bias != nil {
		y = y.Add(bias.Reshape(out))
	}
	return y.Reshape(append(slices.Clone(leading), out)...)
}

// Convolution returns a layer that runs a pass with its epilogue, whose slope may also be
// negative here. Its inputs are the pass's operands, and then a bias of the given shape if it has one.
func Convolution(name string, p conv.Problem, rank int, bias []int, options *engine.Options) *Layer {
	l := &Layer{Name: name, Type: p.Type, Options: options}
	operands := p.Pass.Operands()
	inputs := [][]int{p.Shape(operands[0], rank), p.Shape(operands[1], rank)}
	if p.Bias {
		inputs = append(inputs, bias)
	}
	convolve := func(p conv.Problem, in []*ir.Value) *ir.Value {
		return ir.Convolve(engine.Convolution{Problem: p, Options: options}, in...)
	}
	linear := p
	linear.Rectify, linear.Slope = false, 0
	l.Output = l.function("", inputs, func(_ *tracer, in []*ir.Value) *ir.Value { return convolve(linear, in) })
	if !p.Rectify {
		return l
	}

	// The gradient needs the signs of the sums. The activation keeps them, unless its slope is negative.
	bare := l.Output
	l.Output = l.function("", inputs, func(c *tracer, in []*ir.Value) *ir.Value {
		if math.Signbit(p.Slope) {
			c.Saved = convolve(linear, in)
			return c.Saved.Rectify(p.Slope)
		}
		c.Saved = convolve(p, in)
		return c.Saved
	})
	mask := l.function("masked gradient", [][]int{bare.Result}, func(c *tracer, in []*ir.Value) *ir.Value {
		return c.saved().Map(expr.Signbit).Select(in[0].Times(p.Slope), in[0])
	})
	l.Output.withGradients(func(apply Applier, inputs []Term, grad Term) []Term {
		grads, _ := bare.Gradients(apply, inputs, apply(mask, grad)) // a convolution always has them
		return grads
	})
	return l
}

// channelShape returns the shape that has one number for each channel of x, which is [N, C, ...].
func channelShape(x *ir.Value) []int {
	shape := make([]int, len(x.Shape))
	for axis := range shape {
		shape[axis] = 1
	}
	shape[1] = x.Shape[1]
	return shape
}

func sumByChannel(x *ir.Value) *ir.Value { return x.ReduceTo(expr.Sum, channelShape(x)) }
