package vm

import (
	"cmp"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/nn"
	"gorgonia.org/gorgonia"
)

// Sync brings the weights, their gradients and the running statistics to the host.
func (m *Machine) Sync() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return m.errClosed()
	}
	return m.sync(false)
}

// sync goes on after a failure, to save all that it can. A machine that is closing
// leaves alone what it has borrowed, since the lender may be using it.
func (m *Machine) sync(closing bool) error {
	var first error
	for _, in := range m.variables() {
		if !closing || in.weight == in.own {
			first = cmp.Or(first, in.weight.sync())
		}
		if g := m.gradients[in.node]; g != nil {
			first = cmp.Or(first, g.sync())
		}
		if closing && in.weight == in.own {
			for _, h := range in.weight.liveHistories() {
				first = cmp.Or(first, h.sync())
			}
		}
	}
	for _, norm := range m.norms {
		if !closing || !norm.borrowed {
			_, err := norm.running.Sync()
			first = cmp.Or(first, err)
		}
	}
	m.showBorrowed()
	return m.withLosses(first)
}

// variables lists the inputs that are not constants, in the graph's order.
func (m *Machine) variables() (variables []*input) {
	for _, n := range m.nodes {
		if in := m.inputs[n]; in != nil && in.weight != nil {
			variables = append(variables, in)
		}
	}
	return variables
}

// sync replaces the lazy values that the gradient has bound with plain ones.
func (g *gradient) sync() error {
	n := g.input.node
	if g.fresh.holdsLazily(n.Deriv().Value()) {
		if _, err := g.fresh.lazy.Download(); err != nil {
			return err
		}
		bridge.Bind(n.Deriv(), g.fresh.plain())
	}
	if bound, _ := n.Grad(); bridge.HasDual(n) && g.total.holdsLazily(bound) {
		if _, err := g.total.lazy.Download(); err != nil {
			return err
		}
		bridge.BindGradient(n, g.total.plain())
	}
	return nil
}

// norm is one of our batch norms, with the running statistics that it uses on a machine.
type norm struct {
	node     *gorgonia.Node
	running  *nn.Running
	borrowed bool
}

func (m *Machine) findNorms() (norms []norm) {
	for _, n := range m.nodes {
		o, ok := n.Op().(*bridge.Op)
		if !ok || !o.IsOutput() || o.Layer.Running == nil {
			continue
		}
		donor, borrowed := m.lowering.Donors[o].(*bridge.Op)
		if borrowed {
			o = donor
		}
		norms = append(norms, norm{n, o.Layer.Running, borrowed})
	}
	return norms
}
