package nn

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/window"
)

// GlobalAveragePool returns a layer that takes the mean of each plane of a tensor of shape [N, C, ...].
func GlobalAveragePool(name string, t conv.Type, shape []int) *Layer {
	return NewLayer(name, t, [][]int{shape}, func(in ...*ir.Value) *ir.Value {
		var spatial []int
		for axis := 2; axis < len(shape); axis++ {
			spatial = append(spatial, axis)
		}
		return in[0].Reduce(expr.Mean, spatial...)
	})
}

// Maxima returns the greatest element of each window of x, which is [N, C, spatial...]. No window
// may be empty, nor longer along one axis than window.MaxWindow.
func Maxima(x *ir.Value, p window.Problem) *ir.Value {
	if p.Window.Volume() <= window.MaxWindow {
		x, _ = x.MaxPool(p)
		return x
	}
	// With the last axis first, the first of equal maxima is still the one that gets the gradient.
	ones, size := conv.Axes{1, 1, 1}, p.In
	for axis := len(size) - 1; axis >= 5-len(x.Shape); axis-- {
		along := window.Problem{N: p.N, C: p.C, In: size, Window: ones, Stride: ones, Dilation: ones}
		along.Window[axis], along.Stride[axis], along.Dilation[axis] = p.Window[axis], p.Stride[axis], p.Dilation[axis]
		size[axis] = p.Out[axis]
		along.Pad[axis], along.Out = p.Pad[axis], size
		x, _ = x.MaxPool(along)
	}
	return x
}

// MaxPool returns a layer that takes the greatest element of each window of a tensor of a shape.
// A 2D problem without dilation may have windows that the devices' kernels refuse: see hostPool.
func MaxPool(name string, p window.Problem, shape []int) *Layer {
	l := &Layer{Name: name, Type: p.Type}
	p.Kind = window.MaxPool
	if p.Check() != nil {
		l.Output = hostMaxPool(l, p, shape)
		return l
	}
	l.Output = l.function("", [][]int{shape}, func(c *tracer, in []*ir.Value) (pooled *ir.Value) {
		pooled, c.Saved = in[0].MaxPool(p)
		return pooled
	})
	gradient := l.function("gradient", [][]int{l.Output.Result}, func(c *tracer, in []*ir.Value) *ir.Value {
		return in[0].Unpool(p, c.saved())
	})
	l.Output.withGradients(func(apply Applier, _ []Term, grad Term) []Term { return []Term{apply(gradient, grad)} })
	return l
}
