package vm

import (
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/bridge/lower"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/nn"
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
	unloaded   []*input // variables that no kernel reads, though an op's Do or a statement may
	statistics []statistics
	results    []result
	gradients  []*gradient
	// Nodes whose values come from their own Do.
	computed   []computedNode
	scalars    scalars
	statements gorgonia.Nodes
	outputs    []*slot // by index

	accumulation     *engine.Program
	accumulationArgs engine.Args
	tracker          *nn.Tracker
	tracked          []hostTracked

	frozenVersion uint64 // the machine's, when the setup steps last ran

	choices  map[*bridge.Layer][]engine.Found
	searches int // the runner's, when choices was made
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

// nameNode adds to an error the node whose step failed, if it was a step that did.
func (p *program) nameNode(err error) error {
	var failed *engine.StepError
	if !errors.As(err, &failed) {
		return err
	}
	origins := p.Steps[failed.Step].Origins
	return errors.WithMessagef(err, "node %q", p.graph.Nodes[origins[len(origins)-1]].Name())
}
