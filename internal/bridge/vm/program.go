package vm

import (
	"slices"
	"time"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/bridge/lower"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/findconv/findconv/internal/schedule"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// maxPrograms is how many settings of the layers' modes a machine can switch between without compiling.
const maxPrograms = 4

// program is the graph compiled for one setting of its layers' modes, with what its inputs and outputs mean.
type program struct {
	*engine.Program
	graph *lower.Graph
	args  engine.Args

	inputs     []boundInput
	statistics []statistics
	results    []result
	gradients  []*gradient
	// Nodes whose values come from their own Do.
	computed   []computedNode
	scalars    scalars
	statements gorgonia.Nodes
	outputs    []*slot // by index

	accumulation *engine.Program
	tracker      *nn.Tracker
	tracked      []hostTracked

	frozenVersion uint64
	ran           bool
}

// boundInput is one of the machine's inputs, with its index in a program.
type boundInput struct {
	*input
	index int
}

// statistics is a program's copy of running statistics.
type statistics struct {
	array  *engine.Array
	copyTo func(*engine.Array) (changed bool, err error)
}

type result struct {
	*slot
	node *gorgonia.Node
}

type computedNode struct {
	node  *gorgonia.Node
	value func() gorgonia.Value
}

type hostTracked struct {
	batch  *engine.Array
	update func(*engine.Array) error
}

// current returns the program for the layers' present modes, which it compiles if need be.
func (m *Machine) current() (*program, error) {
	i := slices.IndexFunc(m.programs, func(p *program) bool { return p.graph.Current() })
	if i < 0 {
		p, err := m.compile()
		if err != nil {
			return nil, err
		}
		m.dropPrograms(maxPrograms - 1)
		i, m.programs = len(m.programs), append(m.programs, p)
	}
	p := m.programs[i]
	copy(m.programs[1:], m.programs[:i])
	m.programs[0] = p
	return p, nil
}

// dropPrograms frees all but the most recently used.
func (m *Machine) dropPrograms(keep int) {
	keep = min(keep, len(m.programs))
	for _, p := range m.programs[keep:] {
		m.runner.Release(p.Program)
		m.runner.Release(p.accumulation)
		for _, s := range p.statistics {
			s.array.Release()
		}
		for _, s := range p.outputs {
			if s.private {
				s.array.Release()
			}
		}
	}
	m.programs = slices.Delete(m.programs, keep, len(m.programs))
}

// compilation is a program whose outputs are being gathered.
type compilation struct {
	*Machine
	*program
	values []*ir.Value
	// exposed marks the nodes that will have a value after a run.
	exposed map[*gorgonia.Node]bool
}

func (m *Machine) compile() (*program, error) {
	graph, err := lower.Lower(m.nodes, &m.lowering)
	if err != nil {
		return nil, err
	}
	p := &program{graph: graph, args: engine.Args{Wait: true}}
	c := &compilation{Machine: m, program: p, exposed: map[*gorgonia.Node]bool{}}
	c.addGradients()
	c.addResults()
	if err := c.addTracking(); err != nil {
		return nil, err
	}
	c.addScalars()
	c.addInputs()
	p.Program, err = schedule.Compile(c.values, schedule.Options{ForGPU: !m.device.Info().Host, Name: "the graph"})
	if err != nil {
		return nil, err
	}
	p.args.Outputs, p.args.Times = make([]engine.Tensor, len(p.outputs)), make([]time.Duration, len(p.Steps))
	return p, nil
}

func (c *compilation) addOutput(v *ir.Value, s *slot) {
	c.values, c.program.outputs = append(c.values, v), append(c.program.outputs, s)
}

// addPrivate adds an output that no user sees.
func (c *compilation) addPrivate(v *ir.Value, download bool) *slot {
	s := newSlot(v.Type, v.Shape)
	s.private, s.download = true, download
	c.addOutput(v, s)
	return s
}

// addGradients gives each variable a gradient of its own, even where two share a node, since solvers write to them.
func (c *compilation) addGradients() {
	for _, n := range c.nodes {
		if !isTrained(n) || c.graph.Dense(n) == nil {
			continue
		}
		node := n.Deriv()
		v := c.graph.Dense(node)
		if v == nil || v.Size() != c.graph.Dense(n).Size() || node.Dtype() != n.Dtype() {
			continue
		}
		if c.Machine.gradients[n] == nil {
			ownsNode := !c.exposed[node] && !node.IsVar() && !lower.IsConstant(node)
			c.Machine.gradients[n] = newGradient(c.input(n), ownsNode, c.config.Accumulate)
		}
		g := c.Machine.gradients[n]
		c.exposed[node] = true
		c.program.gradients = append(c.program.gradients, g)
		c.addOutput(v, g.fresh)
	}
}

// addResults exposes the outputs, what statements read, and the nodes that Gorgonia counts as inputs though it draws them.
func (c *compilation) addResults() {
	for _, n := range c.Machine.outputs {
		if !lower.IsStatement(n) {
			c.expose(n)
		}
	}
	for _, n := range c.nodes {
		if children := bridge.Children(n); lower.IsStatement(n) {
			c.statements = append(c.statements, n)
			c.expose(children[len(children)-1])
		} else if len(children) == 0 {
			c.expose(n)
		}
	}
}

func (c *compilation) expose(n *gorgonia.Node) {
	if c.exposed[n] || n.IsVar() || lower.IsConstant(n) {
		return
	}
	c.exposed[n] = true
	v := c.graph.Dense(n)
	if step, value := c.graph.Computed(n); step != nil {
		c.program.computed = append(c.program.computed, computedNode{n, value})
		c.addPrivate(step, false)
	} else if n.IsScalar() {
		c.scalars.add(n, v)
	} else {
		if c.Machine.results[n] == nil {
			c.Machine.results[n] = newSlot(v.Type, v.Shape)
			c.Machine.results[n].download = true
		}
		c.program.results = append(c.program.results, result{c.Machine.results[n], n})
		c.addOutput(v, c.Machine.results[n])
	}
}

func (c *compilation) addTracking() (err error) {
	var ours []nn.Tracking
	for _, t := range c.graph.Tracked {
		batch := c.addPrivate(t.Batch, t.Update != nil).array
		if t.Update != nil {
			c.tracked = append(c.tracked, hostTracked{batch, t.Update})
		} else {
			t.Running.Batch = batch
			ours = append(ours, t.Running)
		}
	}
	if len(ours) > 0 {
		c.tracker, err = nn.NewTracker(ours...)
	}
	return err
}

// addInputs lists the inputs that the outputs need. The others may be unbound.
func (c *compilation) addInputs() {
	c.args.Inputs = make([]engine.Tensor, len(c.graph.Inputs))
	for _, v := range ir.Needed(c.values...) {
		if v.Kind != ir.Input {
			continue
		}
		if in := c.graph.Inputs[v.Index]; in.Node != nil {
			c.program.inputs = append(c.program.inputs, boundInput{c.input(in.Node), v.Index})
		} else {
			s := statistics{new(engine.Array), in.CopyTo}
			c.statistics, c.args.Inputs[v.Index] = append(c.statistics, s), s.array
		}
	}
}

// nameNode adds to an error the node whose step failed, if it was a step that did.
func (p *program) nameNode(err error) error {
	var failed *engine.StepError
	if !errors.As(err, &failed) {
		return err
	}
	origins := p.Steps[failed.Step].Origins
	return errors.WithMessagef(err, "node %q", p.graph.Nodes[origins[len(origins)-1]].Name())
}
