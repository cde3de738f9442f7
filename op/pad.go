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
)

// PadMode is what [Pad] puts beyond a tensor's edges.
type PadMode int

// The modes, with what each makes of 1 2 3. PadWrap is PyTorch's circular.
const (
	PadConstant  PadMode = iota // 0 0 1 2 3 0 0
	PadReflect                  // 3 2 1 2 3 2 1
	PadReplicate                // 1 1 1 2 3 3 3
	PadWrap                     // 2 3 1 2 3 1 2
)

var padModes = map[PadMode]nn.PadMode{
	PadConstant: nn.PadConstant, PadReflect: nn.PadReflect, PadReplicate: nn.PadReplicate, PadWrap: nn.PadWrap,
}

// PadOption changes [Pad].
type PadOption func(*padSettings) error

type padSettings struct {
	mode  PadMode
	value float64
}

// WithPadMode sets the mode, which is [PadConstant] by default. As in PyTorch,
// a reflection must be shorter than its axis, and a wrap no longer.
func WithPadMode(mode PadMode) PadOption {
	return func(s *padSettings) error {
		s.mode = mode
		return nil
	}
}

// WithPadValue sets the number that [PadConstant] pads with, which is 0 by default.
func WithPadValue(value float64) PadOption {
	return func(s *padSettings) error {
		s.value = value
		return nil
	}
}

// Pad adds elements at the start and the end of each spatial axis of x, which is [N, C] and then
// one to three of those. A negative amount crops, and a nil list is zeros. The lists are in the
// order of the axes, whereas PyTorch's one list starts from the last.
func Pad(x *gorgonia.Node, start, end []int, opts ...PadOption) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.Pad", &err)
	shape, err := checkSpatial(x)
	if err != nil {
		return nil, err
	}
	if len(start) == 0 {
		start = make([]int, len(shape)-2)
	}
	if len(end) == 0 {
		end = make([]int, len(shape)-2)
	}
	var s padSettings
	err = applyOptions(&s, opts)
	if err := cmp.Or(err, checkPerAxis("start", start, shape), checkPerAxis("end", end, shape)); err != nil {
		return nil, err
	}
	mode, known := padModes[s.mode]
	switch {
	case !known:
		return nil, errors.Errorf("the mode is %d: want PadConstant, PadReflect, PadReplicate or PadWrap", s.mode)
	case s.mode != PadConstant && s.value != 0:
		return nil, errors.Errorf("the value %v applies only to PadConstant", s.value)
	}
	var sizes []int
	for i, size := range shape[2:] {
		if err := checkPad(s.mode, size, start[i], end[i]); err != nil {
			return nil, errors.WithMessagef(err, "start %v and end %v, on axis %d of input %v", start, end, 2+i, shape)
		}
		sizes = append(sizes, start[i]+size+end[i])
	}
	if err := checkResampling(shape, sizes); err != nil {
		return nil, err
	}
	start, end = slices.Concat([]int{0, 0}, start), slices.Concat([]int{0, 0}, end)
	return elementwise("Pad", fmt.Sprint(start, end, s), x, func(x *ir.Value) *ir.Value {
		return nn.Pad(x, start, end, mode, s.value)
	})
}

func checkPad(mode PadMode, size, start, end int) error {
	most, kept := max(start, end), size+max(min(start, 0), -size)+max(min(end, 0), -size)
	switch {
	case kept < 1:
		return errors.New("cropping leaves nothing")
	case most > maxAxis:
		return errors.Errorf("%d is too much: the limit is %d", most, maxAxis)
	case mode == PadReflect && most >= size:
		return errors.Errorf("cannot reflect %d elements: want at most %d", most, size-1)
	case mode == PadWrap && most > kept:
		return errors.Errorf("cannot wrap %d elements: want at most %d", most, kept)
	}
	return nil
}
