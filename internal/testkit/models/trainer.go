package models

import (
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"gorgonia.org/gorgonia"
)

const learnRate = 1e-3

// Options sizes a network.
type Options struct {
	Type      conv.Type
	Batch     int
	Example   []int // replaces the definition's, unless nil
	Narrowing int   // divides the channels, unless 0
	NoDropout bool
}

// Trainer takes steps of plain gradient descent on one batch, with Gorgonia's
// TapeMachine, Grad and VanillaSolver.
type Trainer struct {
	Graph      *gorgonia.ExprGraph
	Parameters gorgonia.Nodes
	// SolverTime is the last step's time in the solver, which runs on the host.
	SolverTime time.Duration

	machine gorgonia.VM
	solver  gorgonia.Solver
	loss    gorgonia.Value
}

// New builds the network with its loss and gradients.
func (d Definition) New(o Options) (*Trainer, error) {
	if o.Example == nil {
		o.Example = d.Example
	}
	b := &builder{Options: o, graph: gorgonia.NewGraph()}
	x := graphtest.Variable(b.graph, "batch", graphtest.Seeded(o.Type, seedInput, append([]int{o.Batch}, o.Example...)...))
	loss := d.loss(b, d.build(b, x))

	t := &Trainer{Graph: b.graph, Parameters: b.parameters, solver: gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(learnRate))}
	gorgonia.Read(loss, &t.loss)
	if _, err := gorgonia.Grad(loss, b.parameters...); err != nil {
		return nil, err
	}
	t.machine = gorgonia.NewTapeMachine(b.graph)
	return t, nil
}

// Step runs forward and backward, updates the parameters, and returns the loss before that.
func (t *Trainer) Step() (float64, error) {
	t.machine.Reset()
	if err := t.machine.RunAll(); err != nil {
		return 0, err
	}
	start := time.Now()
	err := t.solver.Step(gorgonia.NodesToValueGrads(t.Parameters))
	t.SolverTime = time.Since(start)
	return graphtest.Floats(t.loss)[0], err
}
