// Package training trains a small network as a user's program would, so that two devices can be compared.
package training

import (
	"context"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/optim"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Steps is how many a run takes. From the second on, the weights and their momentum are already on the device.
const Steps = 3

// Outcome is what a run did.
type Outcome struct {
	Losses  []float64 // before each step's update
	element conv.Type
	updates []update
}

// update is how far each element of a weight moved in all the steps. An error
// in a gradient shows there at its full size, and hardly in the weight itself.
type update struct {
	weight string
	moves  []float64
}

// Run trains the network on the named device, from seeded weights and on one seeded batch.
func Run(ctx context.Context, device string, element conv.Type) (Outcome, error) {
	n, err := newNetwork(element)
	if err != nil {
		return Outcome{}, err
	}
	return n.train(ctx, device)
}

func (n *network) train(ctx context.Context, device string) (o Outcome, err error) {
	// Adam would turn the rounding error of a gradient near 0 into a whole step.
	solver, err := optim.NewSGD(0.02, optim.WithMomentum(0.9))
	if err != nil {
		return o, err
	}
	vm, err := machine.New(n.graph, machine.WithDevice(device))
	if err != nil {
		return o, err
	}
	defer vm.Close()

	o.element = n.element
	for _, w := range n.weights {
		o.updates = append(o.updates, update{w.Name(), floats(w.Value())})
	}
	for step := range Steps {
		if err := vm.Run(ctx); err != nil {
			return o, errors.Wrapf(err, "step %d", step+1)
		}
		o.Losses = append(o.Losses, floats(n.loss.Value())[0])
		if err := solver.Step(gorgonia.NodesToValueGrads(n.weights)); err != nil {
			return o, errors.Wrapf(err, "the update of step %d", step+1)
		}
	}
	if err := vm.Sync(); err != nil {
		return o, err
	}
	for i, w := range n.weights {
		for j, now := range floats(w.Value()) {
			o.updates[i].moves[j] = now - o.updates[i].moves[j]
		}
	}
	return o, nil
}

// Compare returns the relative error of the losses, and the largest among
// the weights' updates. The error says which is more than rounding explains.
func (o Outcome) Compare(want Outcome) (losses, updates float64, err error) {
	// Errors grow through the layers and the steps, and an update is the difference of two rounded weights.
	most := 20 * conv.Tolerance(o.element, conv.Exact)
	var worst string
	for i, u := range o.updates {
		if relative := conv.RelativeError(u.moves, want.updates[i].moves); relative > updates {
			worst, updates = u.weight, relative
		}
	}
	switch losses = conv.RelativeError(o.Losses, want.Losses); {
	case losses > most:
		err = errors.Errorf("the losses are %v, want %v within %g", o.Losses, want.Losses, most)
	case updates > most:
		err = errors.Errorf("the update of %s has a relative error of %.3g, where %g is allowed", worst, updates, most)
	}
	return losses, updates, err
}

// floats returns a copy of the elements of a float32 or float64 value.
func floats(v gorgonia.Value) (list []float64) {
	switch data := v.Data().(type) {
	case float32:
		return []float64{float64(data)}
	case float64:
		return []float64{data}
	case []float64:
		return slices.Clone(data)
	case []float32:
		for _, element := range data {
			list = append(list, float64(element))
		}
	}
	return list
}
