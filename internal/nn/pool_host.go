package nn

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/window"
)

// hostPool does the 2D max pooling that the devices' kernels do not: windows of nothing
// but padding, and those of over window.MaxWindow elements.
type hostPool[T conv.Float] struct {
	window.Problem
	empty T // the result of a window of padding: as in Gorgonia, the least finite number
}

func hostMaxPool(l *Layer, p window.Problem, shape []int) *Function {
	single, double := hostPool[float32]{p, -math.MaxFloat32}, hostPool[float64]{p, -math.MaxFloat64}
	forward, backward, gather := single.forward, single.backward, single.gather
	if p.Type == conv.Float64 {
		forward, backward, gather = double.forward, double.backward, double.gather
	}
	step := func(name string, do func(inputs, outputs []driver.Buffer) error, result []int) definition {
		work := &engine.Host{Name: name, Do: do}
		return func(c *tracer, in []*ir.Value) *ir.Value { return c.graph.Step(work, p.Type, result, in...) }
	}
	pooled := []int{p.N, p.C, p.Out[1], p.Out[2]}
	output := l.function("", [][]int{shape}, step("max-pool", forward, pooled))
	// These two are each other's gradients. They read x only to find its maxima.
	spread := l.function("gradient", [][]int{shape, pooled}, step("max-pool-gradient", backward, shape))
	gathered := l.function("gradient", [][]int{shape, shape}, step("max-pool-gather", gather, pooled))
	for f, transposed := range map[*Function]*Function{spread: gathered, gathered: spread} {
		gradients := func(apply Applier, inputs []Term, grad Term) []Term {
			return []Term{nil, apply(transposed, inputs[0], grad)}
		}
		f.derivative = func() (derivative, error) { return derivative{[]bool{true, false}, gradients}, nil }
	}
	return output.withGradients(func(apply Applier, inputs []Term, grad Term) []Term {
		return []Term{apply(spread, inputs[0], grad)}
	})
}

func (p hostPool[T]) forward(inputs, outputs []driver.Buffer) error {
	x, y := driver.Elements[T](inputs[0]), driver.Elements[T](outputs[0])
	for o := range y {
		y[o] = p.empty
		if source := p.greatest(x, o); source >= 0 {
			y[o] = x[source]
		}
	}
	return nil
}

func (p hostPool[T]) backward(inputs, outputs []driver.Buffer) error {
	x, dy, dx := driver.Elements[T](inputs[0]), driver.Elements[T](inputs[1]), driver.Elements[T](outputs[0])
	clear(dx)
	for o := range dy {
		if source := p.greatest(x, o); source >= 0 {
			dx[source] += dy[o]
		}
	}
	return nil
}

func (p hostPool[T]) gather(inputs, outputs []driver.Buffer) error {
	x, from, y := driver.Elements[T](inputs[0]), driver.Elements[T](inputs[1]), driver.Elements[T](outputs[0])
	for o := range y {
		y[o] = 0
		if source := p.greatest(x, o); source >= 0 {
			y[o] = from[source]
		}
	}
	return nil
}

// greatest finds the first NaN in an output's window, or else the first of the greatest, or else returns −1.
func (p hostPool[T]) greatest(x []T, output int) (source int) {
	plane := output / p.Out.Volume()
	top, bottom := p.clip(1, output/p.Out[2]%p.Out[1])
	left, right := p.clip(2, output%p.Out[2])
	source = -1
	for h := top; h < bottom; h++ {
		row := (plane*p.In[1] + h) * p.In[2]
		for i := row + left; i < row+right; i++ {
			if source < 0 || !(x[i] <= x[source]) && !math.IsNaN(float64(x[source])) {
				source = i
			}
		}
	}
	return source
}

// clip returns the part of a window that is inside the input.
func (p hostPool[T]) clip(axis, output int) (start, end int) {
	start = output*p.Stride[axis] - p.Pad[axis]
	return max(start, 0), min(start+p.Window[axis], p.In[axis])
}
