package op

import (
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/layer"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// addTo adds the layer's node, whose inputs are x alone, or x, the scale and the bias.
func (b *BatchNormOp) addTo(inputs gorgonia.Nodes) (*gorgonia.Node, error) {
	return addLayer("BatchNorm", "", inputs, func(l *layerSpec) *step {
		l.setMode, l.resetStats = b.setMode, b.Reset
		s := &step{result: b.shape, run: b.normalize, done: b.track}
		for _, n := range inputs {
			s.inputs = append(s.inputs, n.Shape())
		}
		s.gradients = func(apply applier, inputs []term, grad term) []term {
			sums := apply(b.sumsStep(), inputs[0], grad)
			if len(inputs) == 1 {
				return []term{apply(b.gradientStep(), inputs[0], grad, sums)}
			}
			return []term{
				apply(b.gradientStep(s.inputs[1]), inputs[0], grad, sums, inputs[1]),
				apply(b.rowStep("scale gradient", 1, s.inputs[1]), sums),
				apply(b.rowStep("bias gradient", 0, s.inputs[2]), sums),
			}
		}
		return s
	})
}

func (b *BatchNormOp) kernel(kind layer.Kind) layer.Problem {
	p := b.problem
	p.Kind = kind
	return p
}

func (b *BatchNormOp) normalize(c *engine.Call, state *layerState, inputs arrays, result *engine.Array) {
	p := b.problem
	if len(inputs) == 1 {
		inputs = arrays{inputs[0], &state.scale, &state.bias}
		for i, constant := range []float64{1, 0} {
			memory := inputs[1+i].Overwrite(p.C * p.Type.Size())
			for channel := range p.C {
				valuesOf(p.Type).set(memory, channel, constant)
			}
		}
	}
	if state.fromBatch = !b.frozen(&state.saved); state.fromBatch {
		c.Layer(b.kernel(layer.Moments), inputs[:1], &state.saved)
		c.Download(&state.saved) // for track; before the next kernel, which so need not be waited for
	}
	c.Layer(p, arrays{inputs[0], &state.saved, inputs[1], inputs[2]}, result)
}

// track moves the running statistics towards the batch's, whose variance it makes unbiased.
func (b *BatchNormOp) track(state *layerState) {
	if !state.fromBatch {
		return
	}
	p := b.problem
	batch, count := state.saved.HostMemory(), float64(p.Len()/p.C)
	correction := [...]float64{1, count / max(count-1, 1)}
	b.update(func(stat, channel int, running float64) float64 {
		return b.momentum*correction[stat]*valuesOf(p.Type).at(batch, stat*p.C+channel) + (1-b.momentum)*running
	})
}

func (b *BatchNormOp) sumsShape() tensor.Shape { return tensor.Shape{2, b.problem.C} }

// sumsStep reduces x and dy to what all three gradients need.
func (b *BatchNormOp) sumsStep() *step {
	return &step{name: "sums", inputs: shapes{b.shape, b.shape}, result: b.sumsShape(),
		run: func(c *engine.Call, state *layerState, inputs arrays, result *engine.Array) {
			c.Layer(b.kernel(layer.NormalizeSums), arrays{inputs[0], &state.saved, inputs[1]}, result)
		},
	}
}

// gradientStep gives dx from x, dy, their sums, and the scale if that is a node.
func (b *BatchNormOp) gradientStep(scale ...tensor.Shape) *step {
	return &step{name: "gradient", inputs: append(shapes{b.shape, b.shape, b.sumsShape()}, scale...), result: b.shape,
		run: func(c *engine.Call, state *layerState, inputs arrays, result *engine.Array) {
			p := b.kernel(layer.NormalizeGradient)
			if state.fromBatch {
				p.Factor = float64(p.C) / float64(p.Len())
			}
			inputs = append(inputs, &state.scale)
			c.Layer(p, arrays{inputs[0], &state.saved, inputs[1], inputs[3], inputs[2]}, result)
		},
	}
}

// rowStep takes one row of the sums, on the host, where a solver will want it.
func (b *BatchNormOp) rowStep(name string, row int, shape tensor.Shape) *step {
	size := b.problem.C * b.problem.Type.Size()
	return &step{name: name, inputs: shapes{b.sumsShape()}, result: shape,
		run: func(c *engine.Call, _ *layerState, inputs arrays, result *engine.Array) {
			if sums := driver.Elements[byte](c.Download(inputs[0])); len(sums) > 0 {
				copy(driver.Elements[byte](result.Overwrite(size)), sums[row*size:])
			}
		},
	}
}
