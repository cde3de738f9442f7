package op

import (
	"fmt"
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// LossOption changes a [CrossEntropy] or a [BinaryCrossEntropy]. Of two that set the same thing, the later wins.
type LossOption func(*lossSettings) error

type lossSettings struct {
	classWeights, positiveWeight *gorgonia.Node
	ignore                       int
	smoothing                    float64
	// multiclass names an option that was given, and that only CrossEntropy takes.
	multiclass string
}

// WithClassWeights multiplies each class's terms of a [CrossEntropy] by its element of w, which is [C]. The sum
// is then divided by the sum of the targets' weights, not by their number. No gradient reaches w.
func WithClassWeights(w *gorgonia.Node) LossOption {
	return func(s *lossSettings) error {
		if w == nil {
			return errors.New("the class weights are nil: want a node, or no WithClassWeights")
		}
		s.classWeights, s.multiclass = w, "WithClassWeights"
		return nil
	}
}

// WithIgnoreIndex leaves the positions of one class out of a [CrossEntropy] and its mean.
// It need not be one of the C classes. The default is −100, as in PyTorch.
func WithIgnoreIndex(index int) LossOption {
	return func(s *lossSettings) error {
		s.ignore, s.multiclass = index, "WithIgnoreIndex"
		return nil
	}
}

// WithLabelSmoothing spreads a fraction of each target of a [CrossEntropy] evenly over all classes.
func WithLabelSmoothing(fraction float64) LossOption {
	return func(s *lossSettings) error {
		if !(fraction >= 0 && fraction <= 1) {
			return errors.Errorf("the label smoothing is %v: want 0 to 1", fraction)
		}
		s.smoothing, s.multiclass = fraction, "WithLabelSmoothing"
		return nil
	}
}

// WithPositiveWeight multiplies the terms of a [BinaryCrossEntropy] for a target of 1 by w. As in PyTorch,
// w is broadcast along the logits' last axes, so a weight for each channel of [N, C, H, W] is [C, 1, 1].
func WithPositiveWeight(w *gorgonia.Node) LossOption {
	return func(s *lossSettings) error {
		if w == nil {
			return errors.New("the positive weight is nil: want a node, or no WithPositiveWeight")
		}
		s.positiveWeight = w
		return nil
	}
}

// maxClasses is as far as a float32 can count.
const maxClasses = 1 << 24

// CrossEntropy is the mean, over examples and positions, of minus the log of the probability that
// a softmax over axis 1 gives to the right class. The result is a scalar, and NaN if every position is ignored.
//
// The logits are [N, C, ...], and may be huge or −∞. The classes are [N, ...], of any integer type or
// whole floats. One that is neither from 0 to C − 1 nor ignored makes the run fail, with an error that names it.
func CrossEntropy(logits, classes *gorgonia.Node, opts ...LossOption) (loss *gorgonia.Node, err error) {
	defer bridge.Explain("op.CrossEntropy", &err)
	s := lossSettings{ignore: -100}
	if err := applyOptions(&s, opts); err != nil {
		return nil, err
	}
	if err := s.checkCrossEntropy(logits, classes); err != nil {
		return nil, err
	}
	if classes.Graph() == nil { // a constant
		classes = logits.Graph().AddNode(classes)
	}
	t, _ := bridge.TypeOf(logits.Dtype())
	convert := &bridge.Classes{Shape: classes.Shape().Clone(), Result: t, Count: logits.Shape()[1], Ignore: s.ignore}
	if classes, err = gorgonia.ApplyOp(convert, classes); err != nil {
		return nil, err
	}
	inputs := gorgonia.Nodes{logits, classes}
	if s.classWeights != nil {
		inputs = append(inputs, s.classWeights)
	}
	return addLayer(fmt.Sprint(s.smoothing), inputs, func(t conv.Type) *nn.Layer {
		return nn.CrossEntropy(t, shapesOf(inputs), s.smoothing)
	})
}

func (s *lossSettings) checkCrossEntropy(logits, classes *gorgonia.Node) error {
	floats := gorgonia.Nodes{logits, s.classWeights}
	if err := checkOptional(floats, 1, "tensor of logits", "tensor of class weights"); err != nil {
		return err
	}
	if _, err := checkPresent(gorgonia.Nodes{logits, classes}, "tensor of logits", "tensor of classes"); err != nil {
		return err
	}
	shape := []int(logits.Shape())
	if len(shape) < 2 || shape[1] > maxClasses {
		return errors.Errorf("the logits are %v: want batch, up to %d classes, and any other axes", shape, maxClasses)
	}
	positions := slices.Concat(shape[:1], shape[2:])
	switch {
	case logits.Graph() == nil:
		return errors.New("the logits are a constant: want a node in a graph")
	case s.positiveWeight != nil:
		return errors.New("WithPositiveWeight is for BinaryCrossEntropy alone")
	case !bridge.HoldsClasses(classes.Dtype()):
		return errors.Errorf("the classes are %v: want integers or floats", classes.Dtype())
	case !slices.Equal(classes.Shape(), positions):
		return errors.Errorf("classes %v do not fit logits %v: want %v", []int(classes.Shape()), shape, positions)
	case s.classWeights != nil && !slices.Equal(s.classWeights.Shape(), shape[1:2]):
		return errors.Errorf("class weights %v do not fit logits %v: want %v",
			[]int(s.classWeights.Shape()), shape, shape[1:2])
	}
	return nil
}

// BinaryCrossEntropy is the mean of −t·log σ(x) − (1 − t)·log(1 − σ(x)), for logits x of any size and targets t
// from 0 to 1, which have one shape and type. The result is a scalar. It is PyTorch's BCEWithLogitsLoss.
func BinaryCrossEntropy(logits, targets *gorgonia.Node, opts ...LossOption) (loss *gorgonia.Node, err error) {
	defer bridge.Explain("op.BinaryCrossEntropy", &err)
	var s lossSettings
	if err := applyOptions(&s, opts); err != nil {
		return nil, err
	}
	inputs := gorgonia.Nodes{logits, targets, s.positiveWeight}
	if err := checkOptional(inputs, 2, "tensor of logits", "tensor of targets", "positive weight"); err != nil {
		return nil, err
	}
	switch shape := []int(logits.Shape()); {
	case s.multiclass != "":
		return nil, errors.Errorf("%s is for CrossEntropy alone", s.multiclass)
	case !slices.Equal(targets.Shape(), shape):
		return nil, errors.Errorf("targets %v do not fit logits %v: want one shape", []int(targets.Shape()), shape)
	case s.positiveWeight != nil && !broadcastsTo(s.positiveWeight.Shape(), shape):
		return nil, errors.Errorf("positive weight %v does not fit logits %v: want their last sizes, or 1 for any",
			[]int(s.positiveWeight.Shape()), shape)
	}
	return addFormula("BinaryCrossEntropy", "binary", inputs, func(in ...*ir.Value) *ir.Value {
		return nn.BinaryCrossEntropy(in[0], in[1], in[2])
	})
}

func broadcastsTo(shape, whole []int) bool {
	fits := func(size, want int) bool { return size == want || size == 1 }
	return len(shape) <= len(whole) && slices.EqualFunc(shape, whole[len(whole)-len(shape):], fits)
}
