package op

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// ResizeMode is how [Resize] finds the values between a tensor's elements.
type ResizeMode int

const (
	// ResizeNearest is PyTorch's nearest: output i is input ⌊i / factor⌋.
	ResizeNearest ResizeMode = iota
	// ResizeLinear is PyTorch's linear, bilinear or trilinear, without antialiasing.
	ResizeLinear
)

// ResizeOption changes [Resize].
type ResizeOption func(*resizeSettings) error

type resizeSettings struct {
	factors      []float64
	alignCorners bool
}

// WithScaleFactor takes the place of the size, which must be nil. It is PyTorch's scale_factor: one
// for all the spatial axes, or one for each. The output's size is the input's times that, rounded down.
func WithScaleFactor(factors ...float64) ResizeOption {
	factors = slices.Clone(factors)
	return func(s *resizeSettings) error {
		s.factors = factors
		return nil
	}
}

// WithAlignCorners makes [ResizeLinear] put the first and the last output along each axis on the
// first and the last input. By default elements are cells, and the tensors' outer edges are aligned.
func WithAlignCorners() ResizeOption {
	return func(s *resizeSettings) error {
		s.alignCorners = true
		return nil
	}
}

// Resize is PyTorch's interpolate: it gives x, which is [N, C] and then one to three
// spatial axes, another size along those.
func Resize(
	x *gorgonia.Node, size tensor.Shape, how ResizeMode, opts ...ResizeOption,
) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.Resize", &err)
	shape, err := checkSpatial(x)
	if err != nil {
		return nil, err
	}
	var s resizeSettings
	err = applyOptions(&s, opts)
	r := nn.Resizing{Sizes: slices.Clone(size), Linear: how == ResizeLinear, AlignCorners: s.alignCorners}
	switch {
	case err != nil:
	case how != ResizeNearest && how != ResizeLinear:
		err = errors.Errorf("the interpolation is %d: want ResizeNearest or ResizeLinear", how)
	case s.alignCorners && how == ResizeNearest:
		err = errors.New("WithAlignCorners applies only to ResizeLinear")
	case len(s.factors) > 0 && len(size) > 0:
		err = errors.Errorf("size %v conflicts with scale factor %v: give one or the other", r.Sizes, s.factors)
	case len(s.factors) > 0:
		r.Sizes, r.Factors, err = scaledSizes(shape, s.factors)
	}
	if err := cmp.Or(err, checkPerAxis("size", r.Sizes, shape)); err != nil {
		return nil, err
	}
	if err := checkResampling(shape, r.Sizes); err != nil {
		return nil, err
	}
	return elementwise("Resize", fmt.Sprint(r), x, func(x *ir.Value) *ir.Value { return nn.Resize(x, r) })
}

// scaledSizes returns the size and the factor of each spatial axis.
func scaledSizes(shape []int, given []float64) (sizes []int, factors []float64, err error) {
	factors = given
	if len(given) == 1 {
		factors = slices.Repeat(given, len(shape)-2)
	}
	if err := checkPerAxis("scale factor", factors, shape); err != nil {
		return nil, nil, err
	}
	for i, factor := range factors {
		size := float64(shape[2+i]) * factor
		if !(size >= 1 && size <= maxAxis) {
			return nil, nil, errors.Errorf("scale factor %v makes axis %d of input %v %g long: want 1 to %d",
				given, 2+i, shape, size, maxAxis)
		}
		sizes = append(sizes, int(size))
	}
	return sizes, factors, nil
}
