package op

import (
	"maps"
	"slices"

	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// evaluate runs an op's step on its inputs' values.
func (g *graphState) evaluate(o *nodeOp, values []gorgonia.Value) (gorgonia.Value, error) {
	values = g.settle(o, values)
	g.mu.Lock()
	defer g.mu.Unlock()
	state := g.layer(o.layer)
	if o.isOutput {
		state.expireOperands()
	}
	inputs, err := g.operands(o, values)
	if err != nil {
		return nil, err
	}
	if o.isOutput {
		state.device = g.deviceFor(o, inputs)
	}
	result := entry(g.results, resultKey{op: o.id})
	if err := state.run(o.step, inputs, result, g.stays[o.id]); err != nil {
		return nil, err
	}
	return g.value(result, o.layer, o.step.result), nil
}

// deviceFor returns where a layer's output, and then its gradients, are computed.
func (g *graphState) deviceFor(o *nodeOp, inputs arrays) driver.Device {
	device := o.layer.device
	if i := slices.IndexFunc(inputs, func(a *engine.Array) bool { return a.GPU() != nil }); i >= 0 && o.layer.request == nil {
		device = inputs[i].GPU()
	}
	if device.Info().Host {
		return device
	}
	if g.place(o); device == o.layer.device && g.onCPU[o.layer] {
		return cpu.Open()
	}
	return device
}

// run does a step. Unless its result stays where it was computed, it ends up on the host.
func (state *layerState) run(s *step, inputs arrays, result *engine.Array, stays bool) error {
	err := state.Run(state.device, func(c *engine.Call) {
		if s.run(c, state, inputs, result); !stays {
			c.Download(result)
		}
	})
	if err == nil && s.done != nil {
		s.done(state)
	}
	return err
}

// operand is a value on the host that a layer's steps read. Solvers change weights in
// place, so it is read anew, and uploaded anew, each time the layer's output is computed.
type operand struct {
	array    engine.Array
	current  bool
	own      driver.Buffer // the value's memory
	gathered driver.Buffer // a row-major copy, if the value is not
}

func (state *layerState) expireOperands() {
	for _, operand := range state.operands {
		operand.current = false
	}
}

// settle brings to the host any value that is still on a GPU but was bound by the
// user, perhaps from another graph. That takes its graph's lock, so it comes before ours.
func (g *graphState) settle(o *nodeOp, values []gorgonia.Value) []gorgonia.Value {
	values = slices.Clone(values)
	for i, value := range values {
		if r, ok := value.(*resident); ok && (o.sources[i].variable || r.state != g) {
			values[i] = r.host()
		}
	}
	return values
}

func (g *graphState) operands(o *nodeOp, values []gorgonia.Value) (inputs arrays, err error) {
	inputs = make(arrays, len(values))
	for i, value := range values {
		if inputs[i], err = g.operand(o.layer, o.sources[i], value, o.step.inputs[i]); err != nil {
			return nil, errors.WithMessagef(err, "input %d, a %v %v", i+1, o.layer.dtype(), o.step.inputs[i])
		}
	}
	return inputs, nil
}

func (g *graphState) operand(l *layerSpec, from source, value gorgonia.Value, shape tensor.Shape) (*engine.Array, error) {
	if r, ok := value.(*resident); ok {
		return r.array, nil
	}
	operand := entry(g.layer(l).operands, from.id)
	if operand.current {
		return &operand.array, nil
	}
	own, ordered, err := valuesOf(l.typ).read(value, shape, from.variable, &operand.gathered)
	if err != nil {
		return nil, err
	}
	// If the user has bound one of our results, as when a model's output is its next
	// input, this run must not overwrite it.
	if from.variable && own != operand.own {
		maps.DeleteFunc(g.results, func(_ resultKey, result *engine.Array) bool { return result.Occupies(own) })
	}
	operand.current, operand.own = true, own
	operand.array.Adopt(ordered)
	return &operand.array, nil
}
