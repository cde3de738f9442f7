package op

import (
	"fmt"
	"math"
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// NormOption changes a [GroupNorm], an [InstanceNorm] or a [LayerNorm]. Of two that set the same thing, the later wins.
type NormOption func(*normSettings) error

type normSettings struct {
	epsilon float64
	// At most one of these is set.
	lastAxes    int
	channelAxis bool
}

// WithNormEpsilon sets what a norm adds to the variance before it takes the root. The default is 1e-5.
func WithNormEpsilon(epsilon float64) NormOption {
	return func(s *normSettings) error {
		if !(epsilon >= 0 && epsilon <= math.MaxFloat32) {
			return errors.Errorf("epsilon is %v: want a finite number, 0 or more", epsilon)
		}
		s.epsilon = epsilon
		return nil
	}
}

// WithLastAxes makes a [LayerNorm] normalise over the last n axes.
func WithLastAxes(n int) NormOption {
	return func(s *normSettings) error {
		if n < 1 {
			return errors.Errorf("the number of last axes is %d: want 1 or more", n)
		}
		s.lastAxes, s.channelAxis = n, false
		return nil
	}
}

// WithChannelAxis makes a [LayerNorm] normalise the channels at each position of an x of
// shape [N, C, ...], as ConvNeXt does. The scale and the bias are then [C] or [1, C, 1...].
func WithChannelAxis() NormOption {
	return func(s *normSettings) error {
		s.lastAxes, s.channelAxis = 0, true
		return nil
	}
}

// GroupNorm splits the channels of x, which is [N, C, ...], into groups, and gives each group of each example
// a mean of 0 and a variance of 1. It then multiplies by scale and adds bias. Each is [C] or [1, C, 1...], or
// nil for none.
func GroupNorm(x, scale, bias *gorgonia.Node, groups int, opts ...NormOption) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.GroupNorm", &err)
	n, err := newNorm(x, scale, bias, opts)
	if err != nil {
		return nil, err
	}
	return n.byGroups("GroupNorm", groups)
}

// InstanceNorm is [GroupNorm] with a group for each channel. It keeps no running statistics,
// so it is the same in training and in evaluation, as PyTorch's is by default.
func InstanceNorm(x, scale, bias *gorgonia.Node, opts ...NormOption) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.InstanceNorm", &err)
	n, err := newNorm(x, scale, bias, opts)
	if err != nil {
		return nil, err
	}
	if len(n.shape) < 3 || ir.Size(n.shape[2:]) == 1 {
		return nil, errors.Errorf("input %v has no plane to normalise: want batch, channels and more than one position",
			n.shape)
	}
	return n.byGroups("InstanceNorm", n.shape[1])
}

// LayerNorm gives x a mean of 0 and a variance of 1 over its last axes, then multiplies by scale and adds bias.
// Each has the shape of those axes, or is nil for none. So their shape tells how many axes there are, and
// without them there is one, unless [WithLastAxes] or [WithChannelAxis] says otherwise.
func LayerNorm(x, scale, bias *gorgonia.Node, opts ...NormOption) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.LayerNorm", &err)
	n, err := newNorm(x, scale, bias, opts)
	if err != nil {
		return nil, err
	}
	first, end := 1, 2
	if n.channelAxis {
		err = n.checkChannels()
	} else {
		first, end = len(n.shape)-n.countLastAxes(), len(n.shape)
		err = n.checkAxesFrom(first)
	}
	if err != nil {
		return nil, err
	}
	return addFormula("LayerNorm", fmt.Sprint(first, end, n.epsilon), n.inputs, func(in ...*ir.Value) *ir.Value {
		return nn.LayerNorm(in[0], in[1], in[2], first, end, n.epsilon)
	})
}

// norm is the arguments that all norms have.
type norm struct {
	normSettings
	inputs gorgonia.Nodes // as in normInputs
	shape  []int
}

var normInputs = []string{"input", "scale", "bias"}

func newNorm(x, scale, bias *gorgonia.Node, opts []NormOption) (*norm, error) {
	n := &norm{normSettings: normSettings{epsilon: 1e-5}, inputs: gorgonia.Nodes{x, scale, bias}}
	if err := checkOptional(n.inputs, 1, normInputs...); err != nil {
		return nil, err
	}
	n.shape = x.Shape()
	return n, applyOptions(&n.normSettings, opts)
}

func (n *norm) byGroups(name string, groups int) (*gorgonia.Node, error) {
	if n.lastAxes > 0 || n.channelAxis {
		return nil, errors.New("WithLastAxes and WithChannelAxis are for LayerNorm alone")
	}
	if err := n.checkChannels(); err != nil {
		return nil, err
	}
	if groups < 1 || n.shape[1]%groups != 0 {
		return nil, errors.Errorf("cannot split %d channels into %d groups: want a divisor", n.shape[1], groups)
	}
	return addFormula(name, fmt.Sprint(groups, n.epsilon), n.inputs, func(in ...*ir.Value) *ir.Value {
		return nn.GroupNorm(in[0], in[1], in[2], groups, n.epsilon)
	})
}

func (n *norm) checkChannels() error {
	if len(n.shape) < 2 {
		return errors.Errorf("input %v has %d axes: want batch, channels and any others", n.shape, len(n.shape))
	}
	channels, rank := n.shape[1], len(n.shape)-2
	return n.checkAffine([]int{channels}, func(shape []int) bool { return isPerChannel(shape, channels, rank) })
}

func (n *norm) countLastAxes() int {
	if n.lastAxes > 0 {
		return n.lastAxes
	}
	for _, given := range n.inputs[1:] {
		if given != nil {
			return max(len(given.Shape()), 1)
		}
	}
	return 1
}

func (n *norm) checkAxesFrom(first int) error {
	if first < 0 {
		return errors.Errorf("input %v has %d axes: want at least the %d to normalise over",
			n.shape, len(n.shape), len(n.shape)-first)
	}
	return n.checkAffine(n.shape[first:], func(shape []int) bool { return slices.Equal(shape, n.shape[first:]) })
}

// checkAffine checks the shapes of the scale and the bias.
func (n *norm) checkAffine(want []int, fits func(shape []int) bool) error {
	for i, given := range n.inputs {
		if i > 0 && given != nil && !fits(given.Shape()) {
			return errors.Errorf("%s %v does not fit input %v: want %v",
				normInputs[i], []int(given.Shape()), n.shape, want)
		}
	}
	return nil
}
