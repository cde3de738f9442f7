package workload

import (
	"fmt"
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
)

// fusion holds the flags of CBAInfer, MIOpenDriver's forward convolution fused with a bias,
// a batch norm and an activation. Its -F, -m and -M mean other things than those of conv.
type fusion struct {
	mode, activation int
	alpha            float64
}

// fusionModes lists the stages of each value of -F.
var fusionModes = []struct{ convolution, bias, norm, activation bool }{
	0: {convolution: true, bias: true, norm: true, activation: true},
	1: {convolution: true, norm: true, activation: true},
	2: {norm: true, activation: true},
	3: {convolution: true, norm: true},
	4: {convolution: true, bias: true, activation: true},
	5: {convolution: true, activation: true},
	6: {convolution: true, bias: true},
}

// The values of miopenActivationMode_t that a solver can fuse.
const (
	activationNone      = 0
	activationReLU      = 3
	activationLeakyReLU = 8
)

var errNoConvolution = errors.New("CBAInfer -F 2 is a batch norm and an activation, with no convolution")

func (c *Command) defineFusionFlags() {
	c.fusion = new(fusion)
	c.mode, c.passes = "conv", 1<<conv.Forward
	c.number(&c.fusion.mode, "fusion_mode", "F", 0,
		"4 adds a bias and an activation, 5 an activation, 6 a bias; 0, 1 and 3 have a batch norm")
	c.number(&c.fusion.activation, "activMode", "m", activationReLU, "0 none, 3 ReLU, 8 leaky ReLU")
	c.flags.Float64VarP(&c.fusion.alpha, "alpha", "A", 1, "the leaky ReLU's slope")
	c.hide("beta", "B", "")
	c.hide("gamma", "G", "")
	c.hide("bnMode", "M", "")
}

// epilogue returns what follows the convolution, and notes on how that differs from MIOpen's.
func (f *fusion) epilogue() (e conv.Epilogue, notes []string, err error) {
	if f.mode < 0 || f.mode >= len(fusionModes) {
		return e, nil, errors.Errorf("--fusion_mode is %d: want 0 to %d", f.mode, len(fusionModes)-1)
	}
	stages := fusionModes[f.mode]
	if !stages.convolution {
		return e, nil, errNoConvolution
	}
	e.Bias = stages.bias || stages.norm
	if stages.norm {
		notes = append(notes, "the batch norm runs as a bias, as if folded into the filter")
	}
	switch {
	case !stages.activation, f.activation == activationNone:
	case f.activation == activationReLU:
		e.Rectify = true
	case f.activation != activationLeakyReLU:
		notes = append(notes, fmt.Sprintf("activation %d is left off: only 3 and 8, the ReLUs, are fused",
			f.activation))
	case isSlope(f.alpha):
		e.Rectify, e.Slope = true, f.alpha
	default:
		return e, nil, errors.Errorf("--alpha is %g: want a finite number of at least 0", f.alpha)
	}
	return e, notes, nil
}

func isSlope(value float64) bool { return value >= 0 && value <= math.MaxFloat32 }
