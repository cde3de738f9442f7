package bridge

import (
	"context"
	"math/rand/v2"

	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/nn"
)

// layerState is what one layer keeps in one graph.
type layerState struct {
	*Layer
	runner   engine.Runner
	operands map[int64]*operand
	tracker  *nn.Tracker

	// The last forward run sets these, so that the gradients use the same device, mode and random numbers.
	device   driver.Device
	training bool
	key      [1]uint64     // of the random numbers
	saved    *engine.Array // what the gradients read: ownSaved, running, or the output's own array
	// savedAtRisk is set if saved is the output's own array, and Gorgonia may have written to it.
	savedAtRisk bool

	// ownSaved holds the saved value if no other array can, and running is a copy of the running statistics.
	ownSaved, running engine.Array
}

// usage is what will be done with a result.
type usage uint8

const (
	download     usage = 1 << iota // the host needs it
	overwritable                   // Gorgonia may write to its memory
)

// run computes one of the layer's functions.
func (l *layerState) run(f *nn.Function, inputs []*engine.Array, result *engine.Array, use usage) error {
	args := engine.Args{Outputs: []engine.Tensor{result}, Keys: l.key[:]}
	if use&download != 0 {
		args.Download = []*engine.Array{result}
	}
	state := l.saved
	if f == l.Output {
		if err := l.startOutput(&args, result, use); err != nil {
			return err
		}
		state = &l.running
	} else if state == nil {
		state = &l.ownSaved // it is empty, so a function that reads it fails with a clear error
	}
	args.Inputs = append(make([]engine.Tensor, 0, 1+len(inputs)), state)
	for _, a := range inputs {
		args.Inputs = append(args.Inputs, a)
	}
	program, err := f.Program(l.training, len(args.Outputs) > 1)
	if err != nil {
		return err
	}
	device := l.device
	if f.Part && use&download != 0 {
		device = cpu.Open() // one download of the input then serves all its parts
	}
	if err := l.runner.Run(context.Background(), device, program, args); err != nil {
		return err
	}
	if f == l.Output && l.tracks() {
		return l.track()
	}
	return nil
}

// startOutput fixes the mode and the random numbers, and decides where to keep the value that
// the gradients will need. If that is the result, it is copied only if Gorgonia may overwrite it first.
func (l *layerState) startOutput(args *engine.Args, result *engine.Array, use usage) error {
	l.training, l.key[0] = l.Training(), rand.Uint64()
	args.GradientsFollow = l.differentiated.Load()
	body := l.Output.Body(l.training)
	if body.State != nil {
		if _, err := l.Running.CopyTo(&l.running); err != nil {
			return err
		}
	}
	atRisk := use&overwritable != 0
	l.savedAtRisk = false
	switch {
	case body.Saved == nil:
	case body.Saved == body.State:
		l.saved = &l.running
	case body.Saved == body.Result && !(atRisk && args.GradientsFollow):
		l.saved, l.savedAtRisk = result, atRisk
	default:
		l.saved = &l.ownSaved
		args.Outputs = append(args.Outputs, l.saved)
	}
	if l.tracks() {
		args.Early = l.saved // track needs the batch's statistics on the host
	}
	return nil
}

func (l *layerState) tracks() bool { return l.Running != nil && l.training }

// track updates the running statistics on the host, where users may read them at any time.
func (l *layerState) track() (err error) {
	if l.tracker == nil {
		l.tracker, err = nn.NewTracker(nn.Tracking{Of: l.Running, Into: l.Running, Batch: &l.ownSaved})
		if err != nil {
			return err
		}
	}
	return l.tracker.Update(nil)
}
