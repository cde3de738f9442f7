package vm

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/findconv/findconv/internal/schedule"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Solver updates weights on the device that computed their gradients. It is safe for concurrent use.
type Solver struct {
	Optimizer nn.Optimizer
	// MaxNorm, if it is not 0, is what the norm of all the gradients together is scaled down to.
	MaxNorm float64

	mu         sync.Mutex
	rate       float64
	parameters map[any]*parameterState // by node, or for another kind of ValueGrad by its place in the list
	stepping   []*parameterState
	batches    []*batch
	runner     engine.Runner
}

// batch is parameters that have had the same number of steps, and so can share a program and its scalars.
type batch struct {
	members         []*parameterState
	update, squares *engine.Program
	args            engine.Args
	sums            []engine.Array // of the squares, one for each member
}

// SetRate sets the learning rate of the steps that follow.
func (s *Solver) SetRate(rate float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rate = rate
}

// Step updates the weights. If one of them is unfit, it changes none.
func (s *Solver) Step(model []gorgonia.ValueGrad) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	device, err := s.gather(model)
	if err != nil {
		return err
	}
	if err := s.makeBatches(); err != nil {
		return err
	}
	clip := 1.0
	if s.MaxNorm > 0 {
		norm, err := s.gradientNorm(device)
		if err != nil {
			return s.withLosses(errors.WithMessage(err, "taking the gradients' norm"))
		}
		clip = min(s.MaxNorm/(norm+1e-6), 1) // as in PyTorch
	}
	for _, b := range s.batches {
		if err := s.update(b, device, clip); err != nil {
			return s.withLosses(err)
		}
	}
	return s.clearGradients(device)
}

// gather checks the weights and gradients, and returns where to update them.
func (s *Solver) gather(model []gorgonia.ValueGrad) (device driver.Device, err error) {
	if s.parameters == nil {
		s.parameters, s.runner.Queue = map[any]*parameterState{}, new(engine.Queue)
	}
	s.stepping = s.stepping[:0]
	for i, pair := range model {
		n, isNode := pair.(*gorgonia.Node)
		if pair == nil || isNode && n == nil {
			return nil, errors.Errorf("weight %d of %d is nil", i+1, len(model))
		}
		if isNode && bridge.IsStateInput(n) {
			continue
		}
		var key any = n
		if !isNode {
			key = i
		}
		if s.parameters[key] == nil {
			s.parameters[key] = newParameterState(pair, i)
		}
		p := s.parameters[key]
		if err := p.read(pair, s.Optimizer.Moments()); err != nil {
			return nil, errors.WithMessagef(err, "weight %s", p.name)
		}
		if p.owner != nil && (device == nil || device.Info().Host) {
			device = p.owner.device
		}
		s.stepping = append(s.stepping, p)
	}
	if device == nil {
		device = cpu.Open()
	}
	return device, nil
}

// makeBatches groups the parameters anew, unless they are those of the last step.
func (s *Solver) makeBatches() error {
	if s.batchesHold() {
		return nil
	}
	for _, b := range s.batches {
		s.runner.Release(b.update)
		s.runner.Release(b.squares)
	}
	s.batches = nil
	owners := map[uintptr]*parameterState{}
	var batches []*batch
	for _, p := range s.stepping {
		if other := owners[p.address]; other != nil {
			return errors.Errorf("weights %s and %s are the same memory: give each weight once", other.name, p.name)
		}
		owners[p.address] = p
		i := slices.IndexFunc(batches, func(b *batch) bool { return b.members[0].steps == p.steps })
		if i < 0 {
			i, batches = len(batches), append(batches, new(batch))
		}
		batches[i].members = append(batches[i].members, p)
	}
	for _, b := range batches {
		if err := b.compile(s.Optimizer, s.MaxNorm > 0); err != nil {
			return err
		}
	}
	s.batches = batches
	return nil
}

// batchesHold reports whether the batches are just the parameters that are being stepped, in their order.
func (s *Solver) batchesHold() bool {
	count := 0
	for _, b := range s.batches {
		next := 0
		for _, p := range s.stepping {
			if next < len(b.members) && p == b.members[next] && p.steps == b.members[0].steps {
				next++
			}
		}
		if next < len(b.members) {
			return false
		}
		count += next
	}
	return count == len(s.stepping)
}

// compile makes the batch's programs. Each member's inputs are its gradient, its weight and its moments.
func (b *batch) compile(o nn.Optimizer, clips bool) (err error) {
	g := new(ir.Graph)
	var updated, squares []*ir.Value
	perMember := 2 + o.Moments()
	for i, p := range b.members {
		in := make([]*ir.Value, perMember)
		for j := range in {
			in[j] = g.Input(i*perMember+j, p.typ, []int{ir.Size(p.shape)})
		}
		gradient := in[0]
		if clips {
			squares = append(squares, gradient.Mul(gradient).Reduce(expr.Sum, 0))
			gradient = gradient.Mul(g.Scalar(nn.OptimizerScalars, p.typ, gradient.Shape))
		}
		updated = append(updated, o.Update(in[1], gradient, in[2:])...)
	}
	if b.update, err = schedule.Compile(updated, schedule.Options{}); err != nil || !clips {
		return err
	}
	b.sums = make([]engine.Array, len(b.members))
	b.squares, err = schedule.Compile(squares, schedule.Options{})
	return err
}

// bind sets the inputs of the batch's programs.
func (b *batch) bind(device driver.Device) {
	args := &b.args
	args.Inputs, args.Outputs, args.Download = args.Inputs[:0], args.Outputs[:0], args.Download[:0]
	for _, p := range b.members {
		weight := p.weightOn(device)
		args.Inputs, args.Outputs = append(args.Inputs, p.gradient, weight), append(args.Outputs, weight)
		for _, moment := range p.moments {
			args.Inputs, args.Outputs = append(args.Inputs, moment), append(args.Outputs, moment)
		}
		if array, ok := weight.(*engine.Array); ok {
			args.Download = append(args.Download, array)
		}
	}
}

func (s *Solver) gradientNorm(device driver.Device) (float64, error) {
	var total float64
	for _, b := range s.batches {
		b.bind(device)
		args := engine.Args{Inputs: b.args.Inputs, Wait: true}
		for i := range b.sums {
			args.Outputs, args.Download = append(args.Outputs, &b.sums[i]), append(args.Download, &b.sums[i])
		}
		if err := s.runner.Run(context.Background(), device, b.squares, args); err != nil {
			return 0, err
		}
		for i, p := range b.members {
			total += bridge.At(p.typ, b.sums[i].HostMemory(), 0)
		}
	}
	return math.Sqrt(total), nil
}

func (s *Solver) update(b *batch, device driver.Device, clip float64) error {
	b.bind(device)
	scalars := s.Optimizer.Scalars(s.rate, b.members[0].steps+1)
	b.args.Scalars, b.args.InPlace = append(append(b.args.Scalars[:0], scalars[:]...), clip), true
	if err := s.runner.Run(context.Background(), device, b.update, b.args); err != nil {
		return errors.WithMessage(err, "updating the weights")
	}
	for _, p := range b.members {
		p.finish()
	}
	return nil
}

// clearGradients zeroes those that the next run will add to, as Gorgonia's solvers do.
func (s *Solver) clearGradients(device driver.Device) error {
	for _, b := range s.batches {
		args := engine.Args{Wait: true}
		g := new(ir.Graph)
		var zeroes []*ir.Value
		for _, p := range b.members {
			if array := p.clearGradient(); array != nil {
				args.Outputs, zeroes = append(args.Outputs, array), append(zeroes, g.Constant(0, p.typ, p.shape))
			}
		}
		if len(zeroes) == 0 {
			continue
		}
		program, err := schedule.Compile(zeroes, schedule.Options{})
		if err == nil {
			err = s.runner.Run(context.Background(), device, program, args)
			s.runner.Release(program)
		}
		if err != nil {
			return errors.WithMessage(err, "clearing the gradients")
		}
	}
	return nil
}

// withLosses adds to a step's error what only a failed GPU held.
func (s *Solver) withLosses(err error) error {
	var lost losses
	for _, p := range s.stepping {
		if p.weight != nil && p.weight.isResident() {
			lost.note(p.weight.variable.Err(), "weight", p.weight.node)
		}
	}
	return lost.err(err)
}
