package op

import (
	"fmt"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// GELU is x times the probability that a standard normal number is less than x.
func GELU(x *gorgonia.Node) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.GELU", &err)
	return elementwise("GELU", "gelu", x, nn.GELU)
}

// GELUTanh is the usual approximation of [GELU], which PyTorch calls approximate="tanh".
func GELUTanh(x *gorgonia.Node) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.GELUTanh", &err)
	return elementwise("GELUTanh", "gelu", x, nn.GELUTanh)
}

// HardSigmoid is 0 up to −3, 1 from 3 on, and x/6 + 1/2 between. Its gradient at −3 and 3 is 0.
func HardSigmoid(x *gorgonia.Node) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.HardSigmoid", &err)
	return elementwise("HardSigmoid", "hard", x, nn.HardSigmoid)
}

// HardSwish is x times its [HardSigmoid]. Its gradient is 0 at −3, and 1 at 3.
func HardSwish(x *gorgonia.Node) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.HardSwish", &err)
	return elementwise("HardSwish", "hard", x, nn.HardSwish)
}

// Clip limits x to the range from low to high, either of which may be infinite. ReLU6 is Clip(x, 0, 6).
// As with torch.clamp, a NaN passes through, and the gradient at low and at high is 1.
func Clip(x *gorgonia.Node, low, high float64) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.Clip", &err)
	if !(low <= high) {
		return nil, errors.Errorf("the range is %v to %v: want two numbers, the lower first", low, high)
	}
	return elementwise("Clip", fmt.Sprint(low, high), x, func(x *ir.Value) *ir.Value {
		return nn.Clip(x, x.Filled(low), x.Filled(high))
	})
}

// PReLU is x where that is positive, and slope·x elsewhere. The slope has a gradient. It is one
// number, or for an x of shape [N, C, ...] one for each channel, of shape [C] or [1, C, 1...].
func PReLU(x, slope *gorgonia.Node) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.PReLU", &err)
	inputs := gorgonia.Nodes{x, slope}
	if _, _, err := checkTensors(inputs, "input", "slope"); err != nil {
		return nil, err
	}
	var shape []int // of the slope, as it is broadcast
	if ir.Size(slope.Shape()) > 1 {
		if x.Dims() < 2 || !isPerChannel(slope.Shape(), x.Shape()[1], x.Dims()-2) {
			return nil, errors.Errorf("slope %v does not fit input %v: want one number, or one for each channel",
				[]int(slope.Shape()), []int(x.Shape()))
		}
		shape = perChannel(x.Shape()[1], x.Dims()-2)
	}
	return addFormula("PReLU", "prelu", inputs, func(in ...*ir.Value) *ir.Value {
		return nn.PReLU(in[0], in[1].Reshape(shape...))
	})
}
