package op

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find"
	"github.com/pkg/errors"
	"gorgonia.org/tensor"
)

// layer is one checked call of a constructor, shared by its node, its gradients'
// nodes and their clones. It refers to no node: see graphState.
type layer struct {
	family
	problem   conv.Problem // that gives the layer's output
	biasShape tensor.Shape
	request   find.Request

	device      driver.Device
	canFallBack bool

	// differentiated is set once a gradient will need the activation's mask.
	differentiated atomic.Bool
}

func newLayer(f family, s *settings) (*layer, error) {
	problem, err := s.Problem(conv.Forward)
	if err != nil {
		return nil, err
	}
	if s.Type == conv.Float64 && s.Precision != conv.Exact {
		return nil, errors.Errorf("precision %v applies only to float32, and the input is float64", s.Precision)
	}
	l := &layer{family: f, problem: problem, request: s.request}
	l.request.Transposed = f.transposed
	if s.bias != nil {
		l.biasShape = s.bias.Shape()
		if err := l.checkBias(); err != nil {
			return nil, err
		}
	}
	l.canFallBack = devices.IsAuto(s.device)
	l.device, err = devices.Open(s.device)
	return l, err
}

func (l *layer) checkBias() error {
	channels := l.problem.BiasLen()
	full := append([]int{1, channels}, slices.Repeat([]int{1}, l.rank)...)
	shape := []int(l.biasShape)
	if slices.Equal(shape, []int{channels}) || len(shape) >= 2 && slices.Equal(shape, full[:min(len(shape), len(full))]) {
		return nil
	}
	return errors.Errorf("bias %v does not fit %d output channels: want [%d] or %v", shape, channels, channels, full)
}

// identity holds all that makes two layers differ, so that Gorgonia merges no others.
func (l *layer) identity() string {
	request, limit := l.request, -1
	if request.WorkspaceLimit != nil {
		limit, request.WorkspaceLimit = *request.WorkspaceLimit, nil
	}
	return fmt.Sprint(l.name, l.problem, l.biasShape, l.device.Info().Name, l.canFallBack, request, limit)
}

func (l *layer) shape(r conv.Role) tensor.Shape { return l.problem.Shape(r, l.rank) }

func (l *layer) outputShape() tensor.Shape { return l.shape(l.problem.Pass.Result()) }

func (l *layer) dtype() tensor.Dtype {
	return [...]tensor.Dtype{conv.Float32: tensor.Float32, conv.Float64: tensor.Float64}[l.problem.Type]
}

// userPass names one of the problem's passes as the layer's user sees it.
func (l *layer) userPass(p conv.Pass) conv.Pass {
	if l.transposed {
		return p.Transposed()
	}
	return p
}

// fusesActivation reports whether solvers apply the activation. A negative slope
// would erase the signs that the gradient's mask is taken from.
func (l *layer) fusesActivation() bool { return !math.Signbit(l.problem.Slope) }
