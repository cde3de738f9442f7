package op

import (
	"fmt"
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/layer"
	"github.com/pkg/errors"
	"gorgonia.org/tensor"
)

// convolution makes the steps of a convolution layer.
type convolution struct {
	*layerSpec
	rank      int
	problem   conv.Problem // that gives the layer's output
	biasShape tensor.Shape
}

func newConvolution(f family, s *settings) (*convolution, error) {
	problem, err := s.Problem(conv.Forward)
	if err != nil {
		return nil, err
	}
	if s.Type == conv.Float64 && s.Precision != conv.Exact {
		return nil, errors.Errorf("precision %v applies only to float32, and the input is float64", s.Precision)
	}
	c := &convolution{rank: f.rank, problem: problem}
	if s.bias != nil {
		c.biasShape = s.bias.Shape()
		if channels := problem.BiasLen(); !isPerChannel(c.biasShape, channels, f.rank) {
			return nil, errors.Errorf("bias %v does not fit %d output channels: want [%d] or %v",
				[]int(c.biasShape), channels, channels, perChannel(channels, f.rank))
		}
	}
	if c.layerSpec, err = newLayerSpec(f.name, s.Type, s.device); err != nil {
		return nil, err
	}
	c.request = new(s.request)
	c.request.Transposed = f.transposed

	options, limit := s.request, -1
	if options.WorkspaceLimit != nil {
		limit, options.WorkspaceLimit = *options.WorkspaceLimit, nil
	}
	c.identity = fmt.Sprint(problem, c.biasShape, c.device.Info().Name, c.auto, options, limit)
	return c, nil
}

func perChannel(channels, rank int) []int {
	return append([]int{1, channels}, slices.Repeat([]int{1}, rank)...)
}

// isPerChannel reports whether a shape is [channels] or [1, channels, 1...].
func isPerChannel(shape tensor.Shape, channels, rank int) bool {
	if len(shape) == 1 {
		return shape[0] == channels
	}
	return len(shape) >= 2 && len(shape) <= rank+2 && slices.Equal(shape, perChannel(channels, len(shape)-2))
}

// userPass names one of the problem's passes as the layer's user sees it.
func (l *layerSpec) userPass(p conv.Pass) conv.Pass {
	if l.request.Transposed {
		return p.Transposed()
	}
	return p
}

// pass returns the step for a pass alone. The three passes are each other's gradients.
func (c *convolution) pass(pass conv.Pass) *step {
	p, operands := c.problem.As(pass), pass.Operands()
	return &step{
		name:   c.userPass(pass).String(),
		inputs: shapes{p.Shape(operands[0], c.rank), p.Shape(operands[1], c.rank)},
		result: p.Shape(pass.Result(), c.rank),
		work:   engine.Work{Convolution: &p},
		run: func(call *engine.Call, _ *layerState, inputs arrays, result *engine.Array) {
			call.Convolve(p, inputs, result)
		},
		gradients: func(apply applier, inputs []term, grad term) (grads []term) {
			var tensors [3]term
			tensors[operands[0]], tensors[operands[1]], tensors[pass.Result()] = inputs[0], inputs[1], grad
			for _, role := range operands {
				other := conv.PassFor(role)
				grads = append(grads, apply(c.pass(other), tensors[other.Operands()[0]], tensors[other.Operands()[1]]))
			}
			return grads
		},
	}
}

// output returns the layer's own pass, with its bias and activation.
func (c *convolution) output() *step {
	bare := c.pass(c.problem.Pass)
	s := &step{inputs: bare.inputs, result: bare.result, work: bare.work}
	if c.problem.Bias {
		s.inputs = append(s.inputs, c.biasShape)
	}
	s.run = func(call *engine.Call, state *layerState, inputs arrays, result *engine.Array) {
		c.runOutput(call, state, inputs, result, s.result)
	}
	s.gradients = func(apply applier, inputs []term, grad term) []term {
		if c.problem.Rectify {
			grad = apply(maskStep(c.typ, s.result), grad)
		}
		grads := bare.gradients(apply, inputs, grad)
		if c.problem.Bias {
			sums := byChannel(layer.Sum, c.typ, s.result)
			sums.Factor = 1
			grads = append(grads, apply(sumStep("bias gradient", sums, s.result, c.biasShape), grad))
		}
		return grads
	}
	return s
}

func (c *convolution) runOutput(call *engine.Call, state *layerState, inputs arrays, result *engine.Array, shape tensor.Shape) {
	p := c.problem
	// A negative slope would erase the signs that the mask is taken from, so it is applied afterwards.
	fused := !math.Signbit(p.Slope)
	if !fused {
		p.Rectify, p.Slope = false, 0
	}
	call.Request.GradientsFollow = c.differentiated.Load()
	call.Convolve(p, inputs, result)
	call.Request.GradientsFollow = false

	state.unsaved = c.problem.Rectify && fused && !c.differentiated.Load()
	if !c.problem.Rectify || state.unsaved {
		return
	}
	// The mask is taken now, because later ops may overwrite the output.
	state.ifSet, state.ifClear = c.problem.Slope, 1
	call.Layer(flat(layer.Signs, c.typ, shape), arrays{result}, &state.saved)
	if !fused {
		maskStep(c.typ, shape).run(call, state, arrays{result}, result)
	}
}
