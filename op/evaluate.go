package op

import (
	"slices"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// evaluate runs an op's step on its inputs' values.
func (g *graphState) evaluate(o *nodeOp, values []gorgonia.Value) (gorgonia.Value, error) {
	g.firstRun.Do(engine.CollectIfGrown)
	values = g.settle(o, values)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.updateSurvey()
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
	result := g.result(resultKey{op: o.id}, values)
	node, stays := g.stays[o.id]
	isScalar := o.step.result.IsScalar()
	if err := state.run(o.step, inputs, result, stays && !isScalar); err != nil {
		return nil, err
	}
	if isScalar {
		return valuesOf(o.layer.typ).scalar(result.HostMemory()), nil
	}
	return g.value(result, node, o.layer, o.step.result), nil
}

// result returns the array for a result: the last run's, unless the user has since
// bound that to a variable, as when a model's output is its next input.
func (g *graphState) result(key resultKey, inputs []gorgonia.Value) *engine.Array {
	last := entry(g.results, key)
	holdsLast := func(value gorgonia.Value) bool {
		switch v := value.(type) {
		case *resident:
			return v.array == last
		case *tensor.Dense:
			return v != nil && len(v.Raw) > 0 && last.Occupies(driver.HostBuffer(v.Raw))
		}
		return false
	}
	bound := slices.ContainsFunc(inputs, holdsLast)
	if graph := g.graph.Value(); graph != nil && !bound {
		bound = slices.ContainsFunc(g.variables, func(i int) bool { return holdsLast(graph.AllNodes()[i].Value()) })
	}
	if bound {
		g.results[key] = new(engine.Array)
	}
	return g.results[key]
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
	array   engine.Array
	current bool
	copied  driver.Buffer // if the value is not row-major, or may not last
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
	v, err := valuesOf(l.typ).view(value, shape, from.variable)
	if err != nil {
		return nil, err
	}
	mustLast := l.differentiated.Load() && (g.nodes == 0 || g.overwritten[from.id])
	elements := v.rowMajor(&operand.copied, mustLast)
	if result := g.results[resultKey{op: g.reshapes[from.id]}]; result != nil && result.HostMemory() == elements {
		return result, nil
	}
	operand.array.Adopt(elements)
	operand.current = true
	return &operand.array, nil
}
