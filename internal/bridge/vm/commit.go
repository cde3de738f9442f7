package vm

import (
	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/bridge/lower"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// commit does, once a run has succeeded, all that can be seen from outside.
func (m *Machine) commit(p *program) error {
	device := m.runner.Device(m.device)
	if err := p.track(device); err != nil {
		return errors.WithMessage(err, "updating the running statistics")
	}
	if m.config.Accumulate && len(p.gradients) > 0 {
		if err := m.accumulate(p); err != nil {
			return errors.WithMessage(err, "adding up the gradients")
		}
	}
	for _, g := range p.gradients {
		g.device = device
		if err := g.expose(); err != nil {
			return errors.WithMessagef(err, "the gradient of node %q", g.input.node.Name())
		}
	}
	for _, r := range p.results {
		if r.node.Dtype() == tensor.Bool || len(r.shape) == 0 {
			bridge.Bind(r.node, lower.Value(r.node, r.typ, r.array.HostMemory()))
		} else {
			bridge.Bind(r.node, r.plain())
		}
	}
	for _, c := range p.computed {
		bridge.Bind(c.node, c.value())
	}
	p.scalars.expose()
	m.publishChoices(p)
	return p.runStatements()
}

func (p *program) track(device driver.Device) error {
	for _, t := range p.tracked {
		if err := t.update(t.batch); err != nil {
			return err
		}
	}
	if p.tracker == nil {
		return nil
	}
	return p.tracker.Update(device)
}

// publishChoices lets op.Choices see the solvers.
func (m *Machine) publishChoices(p *program) {
	if p.choices == nil || p.searches != m.runner.Searches() {
		p.choices, p.searches = map[*bridge.Layer][]engine.Found{}, m.runner.Searches()
		for _, found := range m.runner.ConvolutionsOf(p.Program) {
			layer := p.graph.Layers[found.Options]
			p.choices[layer] = append(p.choices[layer], found)
		}
	}
	m.publish(p.choices)
}

// sourceOf returns the node whose value a statement reads.
func sourceOf(statement *gorgonia.Node) *gorgonia.Node {
	children := bridge.Children(statement)
	return children[len(children)-1]
}

// runStatements does each gorgonia.Read and gorgonia.Set. All copy their values before any is stored.
func (p *program) runStatements() error {
	values := make([]gorgonia.Value, len(p.statements))
	for i, n := range p.statements {
		from := sourceOf(n)
		var err error
		if values[i], err = lower.Clone(from.Value()); err != nil {
			return errors.WithMessagef(err, "node %q", from.Name())
		}
	}
	for i, n := range p.statements {
		if err := store(n, values[i]); err != nil {
			return errors.WithMessagef(err, "node %q", n.Name())
		}
	}
	return nil
}

func store(statement *gorgonia.Node, value gorgonia.Value) error {
	if children := bridge.Children(statement); len(children) == 2 {
		return gorgonia.UnsafeLet(children[0], value)
	}
	into, ok := bridge.Field[*gorgonia.Value](statement.Op(), "into")
	if !ok || *into == nil {
		return errors.New("there is no place to read it into")
	}
	**into = value
	return nil
}
