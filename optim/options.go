package optim

import (
	"math"

	"github.com/pkg/errors"
)

// Option changes a solver. Of two that set the same thing, the later wins.
type Option func(*settings) error

type settings struct {
	momentum, beta1, beta2, epsilon, decay, maxNorm float64
	nesterov                                        bool

	// The name of an option that only that kind of solver takes, if one was given.
	sgdOption, adamOption string
}

func (s *settings) apply(opts []Option) error {
	for i, opt := range opts {
		if opt == nil {
			return errors.Errorf("option %d of %d is nil", i+1, len(opts))
		}
		if err := opt(s); err != nil {
			return err
		}
	}
	return nil
}

func checkAmount(name string, value float64) error {
	if !(value >= 0 && value <= math.MaxFloat32) {
		return errors.Errorf("the %s is %v: want a finite number, 0 or more", name, value)
	}
	return nil
}

// WithMomentum has SGD keep a velocity, of which this fraction remains from each step to the next.
func WithMomentum(momentum float64) Option {
	return func(s *settings) error {
		s.momentum, s.sgdOption = momentum, "WithMomentum"
		return checkAmount("momentum", momentum)
	}
}

// WithNesterov has SGD use Nesterov's form of momentum.
func WithNesterov() Option {
	return func(s *settings) error {
		s.nesterov, s.sgdOption = true, "WithNesterov"
		return nil
	}
}

// WithBetas sets how slowly Adam's averages of the gradient and of its square change.
func WithBetas(beta1, beta2 float64) Option {
	return func(s *settings) error {
		if !(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1) {
			return errors.Errorf("the betas are %v and %v: want each to be at least 0 and less than 1", beta1, beta2)
		}
		s.beta1, s.beta2, s.adamOption = beta1, beta2, "WithBetas"
		return nil
	}
}

// WithEpsilon sets what Adam adds to its denominator.
func WithEpsilon(epsilon float64) Option {
	return func(s *settings) error {
		s.epsilon, s.adamOption = epsilon, "WithEpsilon"
		return checkAmount("epsilon", epsilon)
	}
}

// WithWeightDecay adds decay times each weight to its gradient. AdamW instead multiplies the weight by 1 − rate·decay.
func WithWeightDecay(decay float64) Option {
	return func(s *settings) error {
		s.decay = decay
		return checkAmount("weight decay", decay)
	}
}

// WithClipNorm scales down the gradients of a step where their Euclidean norm, all taken together, is over a limit.
func WithClipNorm(limit float64) Option {
	return func(s *settings) error {
		if !(limit > 0 && limit <= math.MaxFloat32) {
			return errors.Errorf("the limit of the norm is %v: want a finite number above 0", limit)
		}
		s.maxNorm = limit
		return nil
	}
}
