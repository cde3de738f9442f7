package vm

import (
	"context"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/schedule"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// gradient is a variable's gradient on one machine.
type gradient struct {
	input *input
	// ownsNode says that the gradient's node can hold it. If not, or if the variable has a dual value already, that does.
	ownsNode    bool
	accumulates bool

	fresh *slot // of the last run
	total *slot // what the variable's Grad gives: fresh, or else the sum of the runs

	device driver.Device // of the last run, or nil once the machine is closed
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
	g.input.weight.gradient.Store(g)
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

func (g *gradient) release() {
	g.fresh.array.Release()
	g.total.array.Release()
	g.input.weight.gradient.CompareAndSwap(g, nil)
}

// accumulate adds a run's gradients to their totals. It is a program of its own, so that a failed run adds nothing.
func (m *Machine) accumulate(p *program) (err error) {
	if p.accumulation == nil {
		graph := new(ir.Graph)
		var sums []*ir.Value
		for i, g := range p.gradients {
			sums = append(sums, graph.Input(2*i, g.input.typ, g.input.shape).Add(graph.Input(2*i+1, g.input.typ, g.input.shape)))
		}
		if p.accumulation, err = schedule.Compile(sums, schedule.Options{}); err != nil {
			return err
		}
	}
	args := engine.Args{InPlace: true}
	for _, g := range p.gradients {
		if err := g.loadTotal(); err != nil {
			return errors.WithMessagef(err, "the gradient of node %q", g.input.node.Name())
		}
		args.Inputs, args.Outputs = append(args.Inputs, g.total.array, g.fresh.array), append(args.Outputs, g.total.array)
		if !g.input.weight.isResident() {
			args.Download = append(args.Download, g.total.array)
		}
	}
	return m.runner.Run(context.Background(), m.device, p.accumulation, args)
}

// loadTotal starts from what the variable's dual value holds now, which a solver may have cleared, or another machine set.
func (g *gradient) loadTotal() error {
	var bound gorgonia.Value
	if bridge.HasDual(g.input.node) {
		bound, _ = g.input.node.Grad()
	}
	switch _, isLazy := bound.(*bridge.Lazy); {
	case g.total.holds(bound) && isLazy:
	case g.total.holds(bound):
		g.total.array.Adopt(g.total.array.HostMemory())
	case bound == nil:
		g.total.zero()
	default:
		view, err := bridge.ViewOf(g.input.typ, bound, g.input.shape, false)
		if err != nil {
			return err
		}
		memory := g.total.array.Overwrite(g.total.bytes())
		view.RowMajor(&memory, true)
	}
	return nil
}
