package vm

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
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
	var lost losses
	for _, n := range m.nodes {
		in := m.inputs[n]
		if in == nil || in.weight == nil || closing && in.weight.node != n {
			continue
		}
		lost.note(in.weight.sync(), "weight", n)
		if closing {
			lost.note(in.weight.syncMoments(), "the solver's state for", n)
		}
		if g := m.gradients[n]; g != nil {
			lost.note(g.sync(), "the gradient of", n)
		}
	}
	m.eachRunning(func(n *gorgonia.Node, running *nn.Running, borrowed bool) {
		if !closing || !borrowed {
			_, err := running.Sync()
			lost.note(err, "the running statistics of", n)
		}
	})
	m.showBorrowed()
	return lost.err(nil)
}

// sync replaces the lazy values that the gradient has bound with plain ones.
func (g *gradient) sync() error {
	n := g.input.node
	if bridge.SourceOf(n.Deriv().Value()) == g.fresh {
		if err := g.fresh.Download(); err != nil {
			return err
		}
		bridge.Bind(n.Deriv(), g.fresh.plain())
	}
	if bound, _ := n.Grad(); bridge.SourceOf(bound) == g.total {
		if err := g.total.Download(); err != nil {
			return err
		}
		bridge.BindGradient(n, g.total.plain())
	}
	return nil
}

func (m *Machine) eachRunning(visit func(n *gorgonia.Node, running *nn.Running, borrowed bool)) {
	for _, n := range m.nodes {
		o, ok := n.Op().(*bridge.Op)
		if !ok || !o.IsOutput() || o.Layer.Running == nil {
			continue
		}
		if donor, borrowed := m.lowering.Donors[o].(*bridge.Op); borrowed {
			visit(n, donor.Layer.Running, true)
		} else {
			visit(n, o.Layer.Running, false)
		}
	}
}

// withLosses adds to a run's error what only a failed GPU held.
func (m *Machine) withLosses(err error) error {
	if !errors.Is(err, driver.ErrDeviceLost) && !errors.Is(err, engine.ErrLost) {
		return err
	}
	var lost losses
	for _, n := range m.nodes {
		if in := m.inputs[n]; in != nil && in.weight != nil && in.weight.isResident() {
			lost.note(in.weight.variable.Err(), "weight", n)
		}
	}
	m.eachRunning(func(n *gorgonia.Node, running *nn.Running, _ bool) {
		_, err := running.Sync()
		lost.note(err, "the running statistics of", n)
	})
	return lost.err(err)
}

// losses lists the tensors that could not be brought to the host.
type losses struct {
	names []string
	cause error
}

func (l *losses) note(err error, what string, n *gorgonia.Node) {
	if err != nil {
		l.add(err, fmt.Sprintf("%s %q", what, n.Name()))
	}
}

func (l *losses) add(err error, name string) {
	l.names, l.cause = append(l.names, name), cmp.Or(l.cause, err)
}

// err returns an error that names the losses and wraps driver.ErrDeviceLost. With no losses, it returns the failure.
func (l *losses) err(failure error) error {
	const named = 8
	if l.cause == nil {
		return failure
	}
	failure = cmp.Or(failure, l.cause)
	list := strings.Join(l.names[:min(named, len(l.names))], ", ")
	if len(l.names) > named {
		list += fmt.Sprintf(" and %d more", len(l.names)-named)
	}
	return errors.Wrapf(driver.ErrDeviceLost, "%v; lost with the GPU, and to be bound or loaded again: %s", failure, list)
}
