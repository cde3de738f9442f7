package models

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Options says how a model is sized, written and run.
type Options struct {
	Type      conv.Type
	Batch     int
	Example   []int // replaces the definition's, unless nil
	Narrowing int   // divides the channels, unless 0
	NoDropout bool
	// GorgoniaOnly writes the model with no call to package op. Only ConvNet can be written so.
	GorgoniaOnly bool
	// Runner is Tape if left out.
	Runner Runner
}

// Trainer trains a model on one batch.
type Trainer struct {
	Graph      *gorgonia.ExprGraph
	Parameters gorgonia.Nodes
	Output     *gorgonia.Node // what the loss is taken of
	VM         gorgonia.VM

	solver gorgonia.Solver
	feeds  []feed
	loss   gorgonia.Value
}

// New builds the network with its loss and gradients.
func (d Definition) New(o Options) (*Trainer, error) {
	if o.GorgoniaOnly && d.Name != ConvNet.Name {
		return nil, errors.Errorf("%s cannot be written with Gorgonia's ops alone: only %s can", d.Name, ConvNet.Name)
	}
	if o.Example == nil {
		o.Example = d.Example
	}
	if o.Runner.NewVM == nil {
		o.Runner = Tape
	}
	b := &builder{Options: o, graph: gorgonia.NewGraph()}
	x := b.data("batch", append([]int{o.Batch}, o.Example...), func(i int) float64 { return conv.Seeded(seedBatch, i) })
	y := d.build(b, x)
	loss := d.loss(b, y)

	t := &Trainer{Graph: b.graph, Parameters: b.parameters, Output: y, feeds: b.feeds}
	gorgonia.Read(loss, &t.loss)
	_, err := gorgonia.Grad(loss, b.parameters...)
	if err != nil {
		return nil, errors.Wrapf(err, "differentiating %s", d.Name)
	}
	if t.solver, err = o.Runner.NewSolver(d.Update); err != nil {
		return nil, errors.Wrapf(err, "making the solver of %s", d.Name)
	}
	if t.VM, err = o.Runner.NewVM(b.graph, b.parameters); err != nil {
		return nil, errors.Wrapf(err, "making the machine of %s", d.Name)
	}
	return t, nil
}

// Step binds the batch, runs forward and backward, updates the parameters, and returns the loss before that.
func (t *Trainer) Step() (float64, error) {
	if err := t.run(); err != nil {
		return 0, err
	}
	return t.update()
}

func (t *Trainer) run() error {
	t.VM.Reset()
	for _, f := range t.feeds {
		if err := gorgonia.Let(f.node, f.value); err != nil {
			return errors.Wrapf(err, "binding %s", f.node.Name())
		}
	}
	return t.VM.RunAll()
}

func (t *Trainer) update() (loss float64, err error) {
	err = t.solver.Step(gorgonia.NodesToValueGrads(t.Parameters))
	return graphtest.Floats(t.loss)[0], err
}

// Close closes the machine.
func (t *Trainer) Close() error { return t.VM.Close() }
