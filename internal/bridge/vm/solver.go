package vm

import (
	"math"
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/nn"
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
	weights    map[*gorgonia.Node]*Weight // which spares a step the lock of weightOf
	parameters map[parameterKey]*parameterState
	stepping   []*parameterState
	batches    []*batch
	runner     engine.Runner
}

// parameterKey is a weight, or for a ValueGrad that is not a node its place in the list.
type parameterKey struct {
	weight *Weight
	place  int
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
	err = s.withLosses(s.update(device))
	for _, p := range s.stepping {
		p.release()
	}
	return err
}

func (s *Solver) update(device driver.Device) error {
	clip, err := s.clipFactor(device)
	if err != nil {
		return errors.WithMessage(err, "taking the gradients' norm")
	}
	for _, b := range s.batches {
		if err := b.step(device, s.Optimizer.Scalars(s.rate, b.members[0].steps+1), clip); err != nil {
			return errors.WithMessage(err, "updating the weights")
		}
	}
	// Only now, since two weights may share a gradient.
	for _, b := range s.batches {
		if err := b.clearGradients(device); err != nil {
			return errors.WithMessage(err, "clearing the gradients")
		}
	}
	return nil
}

// clipFactor returns what to multiply the gradients by.
func (s *Solver) clipFactor(device driver.Device) (float64, error) {
	if s.MaxNorm == 0 {
		return 1, nil
	}
	var total float64
	for _, b := range s.batches {
		sum, err := b.sumOfSquares(device)
		if err != nil {
			return 0, err
		}
		total += sum
	}
	return min(s.MaxNorm/(math.Sqrt(total)+1e-6), 1), nil // as in PyTorch
}

// gather checks the weights and gradients, and returns where to update them.
func (s *Solver) gather(model []gorgonia.ValueGrad) (device driver.Device, err error) {
	if s.parameters == nil {
		s.weights, s.parameters = map[*gorgonia.Node]*Weight{}, map[parameterKey]*parameterState{}
		s.runner.Queue = new(engine.Queue)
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
		own, key := s.identify(n, i)
		if s.parameters[key] == nil {
			s.parameters[key] = newParameterState(key.weight, i)
		}
		p := s.parameters[key]
		if err := p.read(pair, own, s.Optimizer.Moments()); err != nil {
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

// identify returns the Weight of a node, which may be nil, and the key of what to step.
// If the node's machine has borrowed its value, that is the lender's weight.
func (s *Solver) identify(n *gorgonia.Node, place int) (own *Weight, key parameterKey) {
	if n == nil {
		return nil, parameterKey{place: place}
	}
	if s.weights[n] == nil {
		s.weights[n] = weightOf(n)
	}
	own = s.weights[n]
	if g := own.gradient.Load(); g != nil {
		return own, parameterKey{weight: g.input.weight}
	}
	return own, parameterKey{weight: own}
}

// makeBatches groups the parameters anew, unless they are those of the last step.
func (s *Solver) makeBatches() error {
	if s.batchesHold() {
		return nil
	}
	for _, b := range s.batches {
		b.release()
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
			i, batches = len(batches), append(batches, &batch{runner: &s.runner})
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
