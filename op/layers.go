package op

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/layer"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Rectify is gorgonia.Rectify: x where that is at least 0, and 0 elsewhere. Its
// gradient at 0 is 1. After a convolution, [WithReLU] does the same in one kernel.
func Rectify(x *gorgonia.Node) (y *gorgonia.Node, err error) {
	defer explain("Rectify", &err)
	return rectify("Rectify", x, 0, gorgonia.Rectify)
}

// LeakyRelu is gorgonia.LeakyRelu: x where that is at least 0, and alpha·x elsewhere.
// After a convolution, [WithLeakyReLU] does the same in one kernel.
func LeakyRelu(x *gorgonia.Node, alpha float64) (y *gorgonia.Node, err error) {
	defer explain("LeakyRelu", &err)
	if err := checkAlpha(alpha); err != nil {
		return nil, err
	}
	return rectify("LeakyRelu", x, alpha, func(x *gorgonia.Node) (*gorgonia.Node, error) { return gorgonia.LeakyRelu(x, alpha) })
}

func checkAlpha(alpha float64) error {
	if math.IsNaN(alpha) || math.Abs(alpha) > math.MaxFloat32 {
		return errors.Errorf("the leaky ReLU's alpha is %v: want a finite number", alpha)
	}
	return nil
}

func rectify(name string, x *gorgonia.Node, slope float64, theirs func(*gorgonia.Node) (*gorgonia.Node, error)) (*gorgonia.Node, error) {
	if _, err := checkPresent(gorgonia.Nodes{x}, "input"); err != nil {
		return nil, err
	}
	if !areFloatTensors(x) {
		return theirs(x)
	}
	return addLayer(name, fmt.Sprint(slope), gorgonia.Nodes{x}, func(l *layerSpec) *step {
		p := flat(layer.Rectify, l.typ, x.Shape())
		p.Factor = slope
		s := maskStep(l.typ, x.Shape())
		return &step{inputs: s.inputs, result: s.result, gradients: s.gradients,
			run: func(c *engine.Call, state *layerState, inputs arrays, result *engine.Array) {
				state.ifSet, state.ifClear = slope, 1
				c.Layer(p, inputs, result, &state.saved)
			},
		}
	})
}

// Dropout is gorgonia.Dropout: in training it zeroes each element with the probability
// dropProb and divides the rest by 1 − dropProb, and in gorgonia.EvalMode it passes x on.
// Unlike there, its gradient is scaled as its output is, and each call draws its own mask.
func Dropout(x *gorgonia.Node, dropProb float64) (y *gorgonia.Node, err error) {
	defer explain("Dropout", &err)
	if _, err := checkPresent(gorgonia.Nodes{x}, "input"); err != nil {
		return nil, err
	}
	if !(dropProb >= 0 && dropProb <= 1) {
		return nil, errors.Errorf("the probability is %v: want 0 to 1", dropProb)
	}
	if !areFloats(x) && dropProb == 0 {
		return x, nil
	}
	return addLayer("Dropout", "", gorgonia.Nodes{x}, func(l *layerSpec) *step {
		var evaluating atomic.Bool
		l.setMode = func(training bool) { evaluating.Store(!training) }
		s := maskStep(l.typ, x.Shape())
		return &step{inputs: s.inputs, result: s.result, gradients: s.gradients,
			run: func(c *engine.Call, state *layerState, inputs arrays, result *engine.Array) {
				draw := flat(layer.Draw, l.typ, s.result)
				if !evaluating.Load() {
					draw.Factor = dropProb
				}
				if state.ifSet, state.ifClear = 0, 0; draw.Factor < 1 {
					state.ifClear = 1 / (1 - draw.Factor)
				}
				c.Layer(draw, nil, &state.saved)
				s.run(c, state, inputs, result)
			},
		}
	})
}

// Add is gorgonia.Add. It is faster, and keeps tensors on a GPU, when a and b have one shape.
func Add(a, b *gorgonia.Node) (sum *gorgonia.Node, err error) {
	defer explain("Add", &err)
	if err := checkOperands(a, b); err != nil {
		return nil, err
	}
	if !areFloatTensors(a, b) || !slices.Equal(a.Shape(), b.Shape()) {
		return gorgonia.Add(a, b)
	}
	return addLayer("Add", "+", gorgonia.Nodes{a, b}, func(l *layerSpec) *step {
		p := flat(layer.Add, l.typ, a.Shape())
		return &step{
			inputs: shapes{a.Shape(), a.Shape()}, result: a.Shape(),
			run:       func(c *engine.Call, _ *layerState, inputs arrays, result *engine.Array) { c.Layer(p, inputs, result) },
			gradients: func(_ applier, _ []term, grad term) []term { return []term{grad, grad} },
		}
	})
}

func checkOperands(a, b *gorgonia.Node) error {
	if _, err := checkPresent(gorgonia.Nodes{a, b}, "first operand", "second operand"); err != nil {
		return err
	}
	if a.Dtype() != b.Dtype() {
		return errors.Errorf("the operands are %v and %v: want one type", a.Dtype(), b.Dtype())
	}
	// Gorgonia's ops panic on an empty tensor.
	return cmp.Or(conv.CheckShape("first operand", a.Shape()), conv.CheckShape("second operand", b.Shape()))
}

// addLayer adds a layer that has no options, and so follows FINDCONV_DEVICE. Its step
// must not refer to the inputs' nodes.
func addLayer(name, identity string, inputs gorgonia.Nodes, output func(*layerSpec) *step) (*gorgonia.Node, error) {
	g, t, err := checkTensors(inputs, slices.Repeat([]string{"input"}, len(inputs))...)
	if err != nil {
		return nil, err
	}
	l, err := newLayerSpec(name, t, "")
	if err != nil {
		return nil, err
	}
	l.identity = identity
	s := output(l)
	if err := conv.CheckShape("output", s.result); err != nil {
		return nil, err
	}
	return l.addTo(g, s, inputs...)
}
