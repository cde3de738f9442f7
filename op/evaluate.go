package op

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// evaluate runs an op's step on values, into the memory of a slot.
func (g *graphState) evaluate(o *nodeOp, key slotKey, values []gorgonia.Value) (gorgonia.Value, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if o.layer.problem.Type == conv.Float32 {
		return evaluate[float32](g, o, entry(g.slots, key), values)
	}
	return evaluate[float64](g, o, entry(g.slots, key), values)
}

func evaluate[T conv.Float](g *graphState, o *nodeOp, s *slot, values []gorgonia.Value) (gorgonia.Value, error) {
	if o.step.kind == masked {
		values = values[:1] // later ops may have reshaped or overwritten the other
	}
	inputs := make([][]T, len(values))
	for i, value := range values {
		v, err := viewOf[T](value)
		if err == nil {
			err = v.fits(o.inputs[i], o.variable[i])
		}
		if err != nil {
			return nil, errors.WithMessagef(err, "input %d, a %v %v", i+1, o.layer.dtype(), o.inputs[i])
		}
		if memory := driver.HostBuffer(v.data); o.variable[i] && memory != s.bound[i] {
			s.bound[i] = memory
			g.disown(memory)
		}
		inputs[i] = v.rowMajor(&s.gathered[i])
	}

	result := reuse[T](&s.result, o.result.TotalSize())
	if err := compute(o.layer, entry(g.layers, o.layer), o.step, inputs, result); err != nil {
		return nil, err
	}
	// Gorgonia reshapes and recycles headers, so each run gets a new one.
	return tensor.New(tensor.WithShape(o.result...), tensor.WithBacking(result)), nil
}

func compute[T conv.Float](l *layer, state *layerState, s step, inputs [][]T, result []T) error {
	switch s.kind {
	case layerOutput:
		return computeOutput(l, state, inputs, result)
	case barePass:
		return convolve(l, state, l.problem.As(s.pass), inputs, result)
	case masked:
		if state.mask == nil {
			return errors.New("the layer's output has not been computed in this graph: run it first")
		}
		return cpu.ScaleSigned(result, inputs[0], state.mask, l.problem.Slope)
	case biasSum:
		return cpu.ChannelSums(result, inputs[0], l.problem.N)
	}
	spread(result, inputs[0], l.problem.N)
	return nil
}

func computeOutput[T conv.Float](l *layer, state *layerState, inputs [][]T, output []T) error {
	p, fused := l.problem, l.fusesActivation()
	if !fused {
		p.Rectify, p.Slope = false, 0
	}
	if err := convolve(l, state, p, inputs, output); err != nil {
		return err
	}
	if !l.problem.Rectify || fused && !l.differentiated.Load() {
		return nil
	}
	// The mask is taken now, because later ops overwrite the output in place.
	if state.mask == nil {
		state.mask = make([]uint64, conv.CeilDiv(len(output), 64))
	}
	if err := cpu.SaveSigns(state.mask, output); err != nil || fused {
		return err
	}
	return cpu.ScaleSigned(output, output, state.mask, l.problem.Slope)
}

func convolve[T conv.Float](l *layer, state *layerState, p conv.Problem, inputs [][]T, result []T) error {
	var args driver.Args
	for i, role := range p.Pass.Operands() {
		*args.Of(role) = driver.HostBuffer(inputs[i])
	}
	*args.Of(p.Pass.Result()) = driver.HostBuffer(result)
	if p.Bias {
		args.Bias = driver.HostBuffer(inputs[2])
	}
	return state.runner(l, p).run(args)
}

// spread fills each channel of y, which is [batch, len(values), rest], with its value.
func spread[T conv.Float](y, values []T, batch int) {
	rest := len(y) / batch / len(values)
	for i := range y {
		y[i] = values[i/rest%len(values)]
	}
}

// reuse returns a buffer's n elements, which it first allocates if need be.
func reuse[T conv.Float](b *driver.Buffer, n int) []T {
	if b.Size() == 0 {
		*b = driver.HostBuffer(make([]T, n))
	}
	return driver.Elements[T](*b)
}
