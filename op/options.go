package op

import (
	"math"
	"time"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/find"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Option changes a convolution. Of two that set the same thing, the later wins.
type Option func(*settings) error

type settings struct {
	conv.Layer
	bias    *gorgonia.Node
	device  string
	request find.Request

	ownPrecision bool
}

func newSettings(opts []Option) (*settings, error) {
	s := &settings{Layer: conv.Layer{Groups: 1}}
	for i, opt := range opts {
		if opt == nil {
			return nil, errors.Errorf("option %d of %d is nil", i+1, len(opts))
		}
		if err := opt(s); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// WithGroups splits the channels into n groups, each convolved with its own K/n
// filters. With n equal to the input's channels, the convolution is depthwise.
func WithGroups(n int) Option {
	return func(s *settings) error {
		s.Groups = n
		return nil
	}
}

// WithBias adds b, of shape [K] or [1, K, 1...], to the output's channels, in the
// same kernel. It has a gradient.
func WithBias(b *gorgonia.Node) Option {
	return func(s *settings) error {
		if b == nil {
			return errors.New("the bias is nil: want a node, or no WithBias")
		}
		s.bias, s.Bias = b, true
		return nil
	}
}

// WithPadEnd sets the padding at the end of each spatial axis. The pad argument
// is then the padding at the start.
func WithPadEnd(pad ...int) Option {
	return func(s *settings) error {
		s.PadEnd = pad
		return nil
	}
}

// AutoPad is a rule for [WithAutoPad], named as in ONNX.
type AutoPad int

const (
	// SameUpper puts the larger half of an odd padding at the end of the axis.
	SameUpper = AutoPad(conv.SameUpper)
	// SameLower puts the larger half of an odd padding at the start of the axis.
	SameLower = AutoPad(conv.SameLower)
)

// WithAutoPad pads so that the output's size is the input's divided by the stride
// and rounded up; when transposed, multiplied by the stride. The pad argument must
// be nil or zeros.
func WithAutoPad(rule AutoPad) Option {
	return func(s *settings) error {
		if rule != SameUpper && rule != SameLower {
			return errors.Errorf("unknown padding rule %d: want op.SameUpper or op.SameLower", rule)
		}
		s.AutoPad = conv.AutoPad(rule)
		return nil
	}
}

// WithOutputPad lengthens the end of each spatial axis of a transposed convolution's
// output. Each number must be less than that axis's stride or dilation.
func WithOutputPad(pad ...int) Option {
	return func(s *settings) error {
		s.OutputPad = pad
		return nil
	}
}

// WithReLU applies gorgonia.Rectify to the output, after the bias, in the same
// kernel. As there, the gradient at zero is 1.
func WithReLU() Option { return WithLeakyReLU(0) }

// WithLeakyReLU multiplies negative outputs by alpha, after the bias, in the same
// kernel. As in gorgonia.LeakyRelu, the gradient at zero is 1.
func WithLeakyReLU(alpha float64) Option {
	return func(s *settings) error {
		s.Rectify, s.Slope = true, alpha
		return checkAlpha(alpha)
	}
}

// WithDevice sets where the layer runs: "auto", "cpu", "rocm", "cuda", or a GPU by
// its index, such as "rocm:1". The default is FINDCONV_DEVICE, or else "auto", which
// takes an AMD GPU, or else an NVIDIA GPU, or else the CPU. It keeps to the CPU where
// copies would cost more than the GPU saves, and moves to it with a warning if the GPU
// fails. Any other device is used, or is an error.
func WithDevice(name string) Option {
	return func(s *settings) error {
		if name == "" {
			return errors.New(`the device's name is empty: want one such as "auto", "cpu" or "rocm", or no WithDevice`)
		}
		s.device = name
		return nil
	}
}

// WithFindMode sets how the layer's solvers are chosen. It wins over FINDCONV_FIND_MODE.
func WithFindMode(m findmode.Mode) Option {
	return func(s *settings) error {
		s.request.Mode = m
		_, err := findmode.Parse(m.String())
		return err
	}
}

// WithFindBudget bounds the time that each pass spends on timing solvers. The most
// promising one is tried however small the budget.
func WithFindBudget(d time.Duration) Option {
	return func(s *settings) error {
		if d < 0 {
			return errors.Errorf("the find budget is %v: want 0 or more", d)
		}
		s.request.Budget = max(d, time.Nanosecond) // to find, zero means its default
		return nil
	}
}

// WithWorkspaceLimit rules out solvers that need more than the given bytes of
// scratch memory. Some solver always needs none.
func WithWorkspaceLimit(bytes int64) Option {
	return func(s *settings) error {
		if bytes < 0 {
			return errors.Errorf("the workspace limit is %d bytes: want 0 or more", bytes)
		}
		s.request.WorkspaceLimit = new(int(min(bytes, math.MaxInt)))
		return nil
	}
}

// WithDeterminism makes the layer and its gradients give the same bits on the same
// kind of device and release, whatever the timings, the cache or the thread count.
// The solver is then chosen by a cost model, and may not be the fastest.
func WithDeterminism() Option {
	return func(s *settings) error {
		s.request.Deterministic = true
		return nil
	}
}

// WithDirectSums makes the layer and its gradients add up each window's own products,
// with no transform such as Winograd's. No bit of an output then depends on a value
// outside its window. A 3×3 layer may take two or three times as long.
func WithDirectSums() Option {
	return func(s *settings) error {
		s.request.DirectSums = true
		return nil
	}
}

// Precision is how far [WithPrecision] lets a GPU round the operands of a product.
type Precision int

const (
	// Exact, the default, rounds nothing.
	Exact = Precision(conv.Exact)
	// TF32 keeps 10 bits of the fraction, and float32's range.
	TF32 = Precision(conv.TF32)
	// FP16 keeps 10 bits of the fraction, and overflows past 65504.
	FP16 = Precision(conv.FP16)
	// BF16 keeps 7 bits of the fraction, and float32's range.
	BF16 = Precision(conv.BF16)
)

// WithPrecision lets a GPU's matrix units round the operands of a float32 layer.
// Tensors and sums stay float32. A device without such a unit uses a more exact path.
func WithPrecision(p Precision) Option {
	return func(s *settings) error {
		if p < Exact || p > BF16 {
			return errors.Errorf("unknown precision %d: want op.Exact, op.TF32, op.FP16 or op.BF16", p)
		}
		s.Precision, s.ownPrecision = conv.Precision(p), true
		return nil
	}
}
