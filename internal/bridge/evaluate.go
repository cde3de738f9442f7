package bridge

import (
	"slices"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// evaluate runs an op's function on its inputs' values.
func (g *graphState) evaluate(o *Op, values []gorgonia.Value) (gorgonia.Value, error) {
	g.firstRun.Do(engine.CollectIfGrown)
	values = g.fetchForeign(o, values)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.updateLiveness()
	g.published = nil
	layer := g.layer(o.Layer)
	if o.IsOutput() {
		layer.expireOperands()
	}
	inputs, err := g.operands(o, values)
	if err != nil {
		return nil, err
	}
	if o.IsOutput() {
		layer.device = g.deviceFor(o, inputs)
	}

	result, shape := g.result(resultKey{op: o.id}, values), o.Function.Result
	node, isResident := g.resident[o.id]
	var use usage
	if !isResident || len(shape) == 0 {
		use |= download
	}
	if g.nodes == 0 || g.written[o.id] {
		use |= overwritable
	}
	if err := layer.run(o.Function, inputs, result, use); err != nil {
		return nil, err
	}
	return g.value(result, node, o.Layer, shape), nil
}

// result returns the array for a result: the last run's, unless the user has since
// bound that to a variable, as when a model's output is its next input.
func (g *graphState) result(key resultKey, inputs []gorgonia.Value) *engine.Array {
	last := entry(g.results, key)
	holdsLast := func(value gorgonia.Value) bool {
		if r := asResident(value); r != nil {
			return r.array == last
		}
		dense, _ := value.(*tensor.Dense)
		return dense != nil && len(dense.Raw) > 0 && last.Occupies(driver.HostBuffer(dense.Raw))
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

// operand is a value on the host that a layer's functions read. Solvers change weights in
// place, so it is read anew, and uploaded anew, each time the layer's output is computed.
type operand struct {
	array   engine.Array
	current bool
	copied  driver.Buffer // if the value is not row-major, or may not last
}

func (l *layerState) expireOperands() {
	for _, operand := range l.operands {
		operand.current = false
	}
}

// fetchForeign downloads each lazy value that is not one of this run's own results, such
// as another graph's that the user has bound. That takes the owner's lock, so it comes before ours.
func (g *graphState) fetchForeign(o *Op, values []gorgonia.Value) []gorgonia.Value {
	values = slices.Clone(values)
	for i, value := range values {
		lazy, isLazy := value.(*Lazy)
		if r := asResident(value); isLazy && (r == nil || r.state != g || o.sources[i].variable) {
			values[i] = lazy.host()
		}
	}
	return values
}

func (g *graphState) operands(o *Op, values []gorgonia.Value) (inputs []*engine.Array, err error) {
	inputs = make([]*engine.Array, len(values))
	for i, value := range values {
		shape := tensor.Shape(o.Function.Inputs[i])
		if inputs[i], err = g.operand(o.Layer, o.sources[i], value, shape); err != nil {
			return nil, errors.WithMessagef(err, "input %d, a %v %v", i+1, o.dtype(), shape)
		}
	}
	return inputs, nil
}

func (g *graphState) operand(l *Layer, from source, value gorgonia.Value, shape tensor.Shape) (*engine.Array, error) {
	if r := asResident(value); r != nil {
		return r.array, nil
	}
	operand := entry(g.layer(l).operands, from.id)
	if operand.current {
		return &operand.array, nil
	}
	v, err := ViewOf(l.Type, value, shape, from.variable)
	if err != nil {
		return nil, err
	}
	mustLast := l.differentiated.Load() && (g.nodes == 0 || g.overwritten[from.id])
	elements := v.RowMajor(&operand.copied, mustLast)
	if result := g.results[resultKey{op: g.reshapes[from.id]}]; result != nil && result.HostMemory() == elements {
		return result, nil
	}
	operand.array.Adopt(elements)
	operand.current = true
	return &operand.array, nil
}
