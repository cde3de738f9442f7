package op

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Rectify is gorgonia.Rectify: x where that is at least 0, and 0 elsewhere. Its
// gradient at 0 is 1. After a convolution, [WithReLU] does the same in one kernel.
func Rectify(x *gorgonia.Node) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.Rectify", &err)
	return rectify("Rectify", x, 0, gorgonia.Rectify)
}

// LeakyRelu is gorgonia.LeakyRelu: x where that is at least 0, and alpha·x elsewhere.
// After a convolution, [WithLeakyReLU] does the same in one kernel.
func LeakyRelu(x *gorgonia.Node, alpha float64) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.LeakyRelu", &err)
	if err := checkAlpha(alpha); err != nil {
		return nil, err
	}
	return rectify("LeakyRelu", x, alpha, func(x *gorgonia.Node) (*gorgonia.Node, error) {
		return gorgonia.LeakyRelu(x, alpha)
	})
}

func checkAlpha(alpha float64) error {
	if math.IsNaN(alpha) || math.Abs(alpha) > math.MaxFloat32 {
		return errors.Errorf("the leaky ReLU's alpha is %v: want a finite number", alpha)
	}
	return nil
}

func rectify(
	name string, x *gorgonia.Node, slope float64, theirs func(*gorgonia.Node) (*gorgonia.Node, error),
) (*gorgonia.Node, error) {
	if _, err := checkPresent(gorgonia.Nodes{x}, "input"); err != nil {
		return nil, err
	}
	if !areFloatTensors(x) {
		return theirs(x)
	}
	return elementwise(name, fmt.Sprint(slope), x, func(x *ir.Value) *ir.Value { return x.Rectify(slope) })
}

// SiLU is x times its sigmoid, which is also called swish.
func SiLU(x *gorgonia.Node) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.SiLU", &err)
	return elementwise("SiLU", "silu", x, nn.SiLU)
}

// Dropout is gorgonia.Dropout: in training it zeroes each element with the probability
// dropProb and divides the rest by 1 − dropProb, and in gorgonia.EvalMode it passes x on.
// Unlike there, its gradient is scaled as its output is, and each call draws its own mask.
func Dropout(x *gorgonia.Node, dropProb float64) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.Dropout", &err)
	if _, err := checkPresent(gorgonia.Nodes{x}, "input"); err != nil {
		return nil, err
	}
	if !(dropProb >= 0 && dropProb <= 1) {
		return nil, errors.Errorf("the probability is %v: want 0 to 1", dropProb)
	}
	if !areFloats(x) && dropProb == 0 {
		return x, nil
	}
	return addLayer("", gorgonia.Nodes{x}, func(t conv.Type) *nn.Layer { return nn.Dropout(t, x.Shape(), dropProb) })
}

// Add is gorgonia.Add. It is faster, and keeps tensors on a GPU, when a and b have one shape.
func Add(a, b *gorgonia.Node) (sum *gorgonia.Node, err error) {
	defer bridge.Explain("op.Add", &err)
	if err := checkOperands(a, b); err != nil {
		return nil, err
	}
	if !areFloatTensors(a, b) || !slices.Equal(a.Shape(), b.Shape()) {
		return gorgonia.Add(a, b)
	}
	return addLayer("+", gorgonia.Nodes{a, b}, func(t conv.Type) *nn.Layer { return nn.Add(t, a.Shape()) })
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

// elementwise adds a layer that applies a function to each element of x.
func elementwise(name, identity string, x *gorgonia.Node, f func(*ir.Value) *ir.Value) (*gorgonia.Node, error) {
	return addLayer(identity, gorgonia.Nodes{x}, func(t conv.Type) *nn.Layer {
		return nn.Elementwise(name, t, x.Shape(), f)
	})
}

// addLayer checks a layer's inputs and adds its node. The layer has no options, and so follows
// FINDCONV_DEVICE. Gorgonia merges layers of one name and inputs if they have the same identity, unless that is empty.
func addLayer(identity string, inputs gorgonia.Nodes, define func(conv.Type) *nn.Layer) (*gorgonia.Node, error) {
	g, t, err := checkTensors(inputs, slices.Repeat([]string{"input"}, len(inputs))...)
	if err != nil {
		return nil, err
	}
	l, err := bridge.NewLayer(define(t), "")
	if err != nil {
		return nil, err
	}
	if err := conv.CheckShape("output", l.Output.Result); err != nil {
		return nil, err
	}
	l.Identity = identity
	return l.AddTo(g, inputs...)
}
