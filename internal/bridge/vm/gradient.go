package vm

import (
	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/driver"
)

// gradient is a variable's gradient on one machine.
type gradient struct {
	input *input
	// ownsNode says that the gradient's node holds it. If that node is another variable's gradient too,
	// or this variable has a dual value already, Grad finds the gradient in a dual value.
	ownsNode    bool
	accumulates bool

	fresh *slot // of the last run
	total *slot // what the variable's Grad gives: fresh, or else the sum of the runs

	device driver.Device // of the last run
	norms  []norm        // the machine's, which a failed step checks for losses
}

func newGradient(in *input, ownsNode, accumulates bool) *gradient {
	g := &gradient{input: in, ownsNode: ownsNode, accumulates: accumulates, fresh: newSlot(in.typ, in.shape)}
	g.total = g.fresh
	if accumulates {
		g.total = newSlot(in.typ, in.shape)
	}
	return g
}

func (g *gradient) needsDual() bool {
	return !g.ownsNode || g.accumulates || bridge.HasDual(g.input.node)
}

// expose binds the gradient where Node.Grad and Node.Value look for it.
func (g *gradient) expose() error {
	n := g.input.node
	if g.ownsNode {
		fresh, err := g.fresh.value()
		if err != nil {
			return err
		}
		bridge.Bind(n.Deriv(), fresh)
	}
	g.input.own.gradient.Store(g)
	g.input.weight.spent.Store(false)
	return g.exposeDual()
}

func (g *gradient) exposeDual() error {
	n := g.input.node
	if !g.needsDual() || n.Value() == nil {
		return nil
	}
	total, err := g.total.value()
	if bound, _ := n.Grad(); err == nil && (bound != total || !bridge.HasDual(n)) {
		bridge.BindGradient(n, total)
	}
	return err
}

// withdrawGradients zeroes, after a failed run, the dual values that it may have half written.
func (m *Machine) withdrawGradients() {
	for _, g := range m.gradients {
		if bound, _ := g.input.node.Grad(); !g.accumulates && g.fresh.holds(bound) {
			g.fresh.zero()
		}
	}
}

// withdrawIfLost returns why the gradient is lost, if it is. Its node then has no value, and its dual value zeros.
func (g *gradient) withdrawIfLost() (err error) {
	n := g.input.node
	if g.fresh.holdsLazily(n.Deriv().Value()) {
		if _, err = g.fresh.array.Host(); err != nil {
			bridge.Bind(n.Deriv(), nil)
		}
	}
	if bound, _ := n.Grad(); g.total.holds(bound) {
		if _, lost := g.total.array.Host(); lost != nil {
			g.total.zero()
			return lost
		}
	}
	return err
}

func (g *gradient) release() {
	g.fresh.array.Release()
	g.total.array.Release()
	g.input.own.gradient.CompareAndSwap(g, nil)
}
