package vm

import (
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/bridge/lower"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/ir"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// MachineOf and SolverOf unwrap the types of packages machine and optim, which set them.
var (
	MachineOf func(public any) *Machine
	SolverOf  func(public any) *Solver
)

// Parameter reads and replaces a weight from outside a run, wherever its elements are.
type Parameter struct {
	Node  *gorgonia.Node
	Type  conv.Type
	Shape []int
}

// Parameters checks a user's list of weights, and leaves out the input that our layers add to a graph.
func Parameters(nodes []*gorgonia.Node) (parameters []Parameter, err error) {
	for i, n := range nodes {
		switch {
		case n == nil:
			return nil, errors.Errorf("weight %d of %d is nil", i+1, len(nodes))
		case bridge.IsStateInput(n):
			continue
		case !n.IsVar():
			return nil, errors.Errorf("node %q is computed or constant: want a variable", n.Name())
		}
		t, isFloat := bridge.TypeOf(n.Dtype())
		if !isFloat {
			return nil, errors.Errorf("weight %q is %v: want float32 or float64", n.Name(), n.Dtype())
		}
		p := Parameter{n, t, slices.Clone(n.Shape())}
		if value := n.Value(); value != nil && p.residence() == nil {
			if _, err := bridge.ViewOf(t, value, p.Shape, true); err != nil {
				return nil, errors.WithMessagef(err, "weight %q", n.Name())
			}
		}
		parameters = append(parameters, p)
	}
	return parameters, nil
}

// Bytes returns the size of the weight's elements.
func (p Parameter) Bytes() int { return ir.Size(p.Shape) * p.Type.Size() }

func (p Parameter) residence() *residence {
	r := residenceOf(p.Node.Value())
	if r != nil && r.dense.Dtype() == p.Node.Dtype() && len(r.dense.Raw) == p.Bytes() {
		return r
	}
	return nil
}

// Read returns the elements in row-major order, for reading only. A resident weight remains on its GPU.
func (p Parameter) Read() (driver.Buffer, error) {
	if r := p.residence(); r != nil {
		return r.variable.Host()
	}
	if p.Node.Value() == nil {
		return driver.Buffer{}, errors.WithStack(lower.ErrUnbound)
	}
	view, err := bridge.ViewOf(p.Type, p.Node.Value(), p.Shape, true)
	if err != nil {
		return driver.Buffer{}, err
	}
	return view.RowMajor(new(driver.Buffer), false), nil
}

// Write copies in new elements, even if the old ones were lost. An unbound node gets a new tensor.
func (p Parameter) Write(elements driver.Buffer) {
	w := weightOf(p.Node)
	w.retire()
	w.version.Add(1)
	if r := p.residence(); r != nil {
		r.weight.version.Add(1) // which is another graph's, if the value is borrowed
		copyBytes(r.variable.Overwrite(), elements)
		return
	}
	if p.Node.Value() == nil {
		bridge.Bind(p.Node, newValue(p.Type, p.Shape))
	}
	view, _ := bridge.ViewOf(p.Type, p.Node.Value(), p.Shape, true) // Parameters has checked it
	view.Set(elements)
}

func newValue(t conv.Type, shape []int) gorgonia.Value {
	s := newSlot(t, shape)
	s.zero()
	return s.plain()
}

func copyBytes(to, from driver.Buffer) { copy(driver.Elements[byte](to), driver.Elements[byte](from)) }

// Owner returns the node whose value the machine uses for a variable: another graph's, if it has borrowed it.
func (m *Machine) Owner(n *gorgonia.Node) *gorgonia.Node {
	m.mu.Lock()
	defer m.mu.Unlock()
	if in := m.inputs[n]; in != nil && in.weight != nil {
		return in.weight.node
	}
	return n
}
