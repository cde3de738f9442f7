package lower

import (
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// ErrUnbound means that an input has no value.
var ErrUnbound = errors.New("the input has no value: bind one with gorgonia.Let")

// IrregularError means that an op's Do gave a value that does not fit its node.
type IrregularError struct {
	Node *gorgonia.Node
	Err  error
}

func (e *IrregularError) Error() string { return "its result does not fit its node: " + e.Err.Error() }

// hostValue is a node's value as Gorgonia has it.
type hostValue struct {
	node *gorgonia.Node
	// For the result of a Do, step is a value without elements that stands for the call.
	step  *ir.Value
	value gorgonia.Value
}

func (h *hostValue) get() gorgonia.Value {
	if h.step != nil {
		return h.value
	}
	return h.node.Value()
}

// Computed returns, for a node that is left to its Do, the step that calls it and a getter of its last result.
func (g *Graph) Computed(n *gorgonia.Node) (step *ir.Value, value func() gorgonia.Value) {
	if r := g.results[n]; r != nil && r.host != nil && r.host.step != nil {
		return r.host.step, r.host.get
	}
	return nil, nil
}

// callDo leaves a node to its own op. The result is copied to our memory by a step of its
// own, which is dropped if only other such ops read it.
func (g *Graph) callDo(n *gorgonia.Node) *result {
	children := bridge.Children(n)
	var operands []*ir.Value
	getters := make([]func(operands []driver.Buffer) (gorgonia.Value, error), len(children))
	for i, child := range children {
		r, at := g.results[child], len(operands)
		switch {
		case r == nil:
			getters[i] = func([]driver.Buffer) (gorgonia.Value, error) { return nil, errors.New("it is a statement") }
		case r.host == nil:
			operands = append(operands, r.dense)
			getters[i] = func(operands []driver.Buffer) (gorgonia.Value, error) {
				return Clone(Value(child, r.dense.Type, operands[at]))
			}
		default:
			if r.host.step != nil {
				operands = append(operands, r.host.step)
			}
			getters[i] = func([]driver.Buffer) (gorgonia.Value, error) { return Clone(r.host.get()) }
		}
	}

	h, eval := &hostValue{node: n}, g.config.Eval
	do := func(operands, _ []driver.Buffer) (err error) {
		// Some ops overwrite an input, or return it, so each gets copies.
		inputs := make([]gorgonia.Value, len(getters))
		for i, get := range getters {
			if inputs[i], err = get(operands); err != nil {
				return errors.WithMessagef(err, "its input %q", children[i].Name())
			}
		}
		h.value, err = call(n.Op(), inputs, eval)
		return err
	}
	warnIfWrong(n)
	h.step = g.Step(&engine.Host{Name: n.Op().String(), Do: do}, conv.Float32, []int{0}, operands...)
	return &result{host: h, dense: g.unpack(h)}
}

// call runs an op. There is no reading an unknown op's mode, so after an evaluation it is left in training.
func call(o gorgonia.Op, inputs []gorgonia.Value, eval bool) (gorgonia.Value, error) {
	if eval {
		if err := bridge.SetMode(o, false); err != nil {
			return nil, err
		}
		defer bridge.SetMode(o, true)
	}
	return o.Do(inputs...)
}

func (g *Graph) unpack(h *hostValue) *ir.Value {
	n := h.node
	t, isFloat := bridge.TypeOf(n.Dtype())
	shape := n.Shape()
	if !isFloat || ir.Size(shape) < 1 || g.config.Irregular[n] {
		return nil
	}
	do := func(_, outputs []driver.Buffer) error {
		v, err := bridge.ViewOf(t, h.value, shape, false)
		if err != nil {
			return &IrregularError{n, err}
		}
		v.RowMajor(&outputs[0], true)
		return nil
	}
	return g.Step(&engine.Host{Name: "copy", Do: do}, t, shape, h.step)
}

// Value returns a node's elements, which are in memory on the host, as Gorgonia's ops would give them.
// A tensor of floats shares that memory.
func Value(n *gorgonia.Node, t conv.Type, memory driver.Buffer) gorgonia.Value {
	shape := n.Shape()
	switch {
	case n.Dtype() != tensor.Bool && n.IsScalar():
		return bridge.Scalar(t, memory)
	case n.Dtype() != tensor.Bool && len(shape) == 0:
		return tensor.New(tensor.FromScalar(bridge.Scalar(t, memory).Data()))
	case n.Dtype() != tensor.Bool:
		return bridge.Dense(t, memory, shape)
	}
	truths := make([]bool, ir.Size(shape))
	for i := range truths {
		truths[i] = memory.At(t, i) != 0
	}
	if n.IsScalar() {
		return gorgonia.NewB(truths[0])
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(truths))
}

// Clone returns a copy of a value, in row-major order if it is a tensor of floats. A value of
// a type that cannot be copied is returned itself.
func Clone(v gorgonia.Value) (gorgonia.Value, error) {
	if v == nil {
		return nil, ErrUnbound
	}
	_, isLazy := v.(*bridge.Lazy)
	_, isDense := v.(*tensor.Dense)
	if t, isFloat := bridge.TypeOf(v.Dtype()); isFloat && (isLazy || isDense) && len(v.Shape()) > 0 && v.Size() > 0 {
		view, err := bridge.ViewOf(t, v, v.Shape(), false)
		if err != nil {
			return nil, err
		}
		return bridge.Dense(t, view.RowMajor(new(driver.Buffer), true), slices.Clone(v.Shape())), nil
	}
	if clone, err := gorgonia.CloneValue(v); err == nil {
		return clone, nil
	}
	return v, nil
}
