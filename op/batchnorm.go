package op

import (
	"math"
	"sync"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/layer"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// BatchNorm is gorgonia.BatchNorm, for an x of shape [N, C] with up to three spatial
// axes after. It normalises each channel, in training by the batch's statistics and in
// gorgonia.EvalMode by the running ones, then multiplies by scale and adds bias. Each
// training run moves the running statistics towards the batch's by the fraction momentum.
//
// Give a scale and a bias of shape [C] or [1, C, 1...], which are applied in the same
// kernel. Any other shape with as many axes as x is broadcast on the host. For nil, as
// in Gorgonia, a random tensor of x's whole shape is made.
func BatchNorm(x, scale, bias *gorgonia.Node, momentum, epsilon float64) (y, γ, β *gorgonia.Node, norm *BatchNormOp, err error) {
	defer explain("BatchNorm", &err)
	nodes, names := gorgonia.Nodes{x}, []string{"input"}
	for i, n := range []*gorgonia.Node{scale, bias} {
		if n != nil {
			nodes, names = append(nodes, n), append(names, [...]string{"scale", "bias"}[i])
		}
	}
	_, t, err := checkTensors(nodes, names...)
	if err != nil {
		return nil, nil, nil, nil, err
	}
	shape := x.Shape()
	if norm, err = newBatchNormOp(t, shape, momentum, epsilon); err != nil {
		return nil, nil, nil, nil, err
	}

	rank := len(shape) - 2
	if len(nodes) == 3 && isPerChannel(scale.Shape(), shape[1], rank) && isPerChannel(bias.Shape(), shape[1], rank) {
		y, err = norm.addTo(nodes)
	} else if y, err = norm.addTo(nodes[:1]); err == nil {
		y, scale, bias, err = scaleAsGorgoniaDoes(x, y, scale, bias)
	}
	if err != nil {
		return nil, nil, nil, nil, err
	}
	return y, scale, bias, norm, nil
}

func scaleAsGorgoniaDoes(x, normalized, scale, bias *gorgonia.Node) (y, γ, β *gorgonia.Node, err error) {
	orRandom := func(n *gorgonia.Node, suffix string) *gorgonia.Node {
		if n != nil {
			return n
		}
		return gorgonia.NewTensor(normalized.Graph(), x.Dtype(), x.Dims(),
			gorgonia.WithShape(x.Shape()...), gorgonia.WithName(x.Name()+suffix), gorgonia.WithInit(gorgonia.GlorotN(1)))
	}
	γ, β = orRandom(scale, "_γ"), orRandom(bias, "_β")
	if y, err = broadcasting(normalized.Graph(), gorgonia.HadamardProd, γ, normalized); err == nil {
		y, err = broadcasting(y.Graph(), gorgonia.Add, y, β)
	}
	return y, γ, β, errors.Wrapf(err, "scale %v and bias %v do not fit input %v: want [%d] or %v",
		γ.Shape(), β.Shape(), x.Shape(), x.Shape()[1], perChannel(x.Shape()[1], x.Dims()-2))
}

// BatchNormOp holds the mode and the running statistics of a [BatchNorm]. Clones of
// its graph share it.
type BatchNormOp struct {
	problem  layer.Problem
	shape    tensor.Shape
	momentum float64

	mu             sync.Mutex
	evaluating     bool
	mean, variance *tensor.Dense
}

func newBatchNormOp(t conv.Type, shape tensor.Shape, momentum, epsilon float64) (*BatchNormOp, error) {
	switch {
	case len(shape) < 2 || len(shape) > 5:
		return nil, errors.Errorf("input %v has %d axes: want batch, channels and up to three spatial axes", []int(shape), len(shape))
	case !(momentum >= 0 && momentum <= 1):
		return nil, errors.Errorf("the momentum is %v: want 0 to 1", momentum)
	case !(epsilon >= 0 && epsilon <= math.MaxFloat32):
		return nil, errors.Errorf("epsilon is %v: want a finite number, 0 or more", epsilon)
	}
	dtype := valuesOf(t).dtype()
	b := &BatchNormOp{
		problem: byChannel(layer.Normalize, t, shape), shape: shape, momentum: momentum,
		mean: tensor.New(tensor.Of(dtype), tensor.WithShape(shape[1])), variance: tensor.Ones(dtype, shape[1]),
	}
	b.problem.Epsilon = epsilon
	return b, nil
}

// SetTraining chooses between the batch's statistics and the running ones. As in
// Gorgonia, true also calls Reset, and so does making a machine that is not in EvalMode.
// The function [SetTraining] keeps the statistics.
func (b *BatchNormOp) SetTraining(isTraining bool) error {
	b.setMode(isTraining)
	if isTraining {
		return b.Reset()
	}
	return nil
}

func (b *BatchNormOp) setMode(training bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.evaluating = !training
}

// Stats returns the running mean and variance, each of shape [C]. Training changes them in place.
func (b *BatchNormOp) Stats() (runningMean, runningVariance tensor.Tensor) { return b.mean, b.variance }

// SetStats copies in a running mean and variance.
func (b *BatchNormOp) SetStats(runningMean, runningVariance tensor.Tensor) (err error) {
	defer explain("BatchNormOp.SetStats", &err)
	values := valuesOf(b.problem.Type)
	var given [2]driver.Buffer
	for i, t := range []tensor.Tensor{runningMean, runningVariance} {
		v, err := values.view(t, b.mean.Shape(), true)
		if err != nil {
			return errors.WithMessagef(err, "the running %s", [...]string{"mean", "variance"}[i])
		}
		v.rowMajor(&given[i], true)
	}
	b.update(func(stat, channel int, _ float64) float64 { return values.at(given[stat], channel) })
	return nil
}

// Reset sets the running mean to 0 and the running variance to 1.
func (b *BatchNormOp) Reset() error {
	b.update(func(stat, _ int, _ float64) float64 { return [...]float64{0, 1}[stat] })
	return nil
}

// update replaces each running statistic: 0 is the mean, and 1 the variance.
func (b *BatchNormOp) update(next func(stat, channel int, old float64) float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	values := valuesOf(b.problem.Type)
	for stat, t := range []*tensor.Dense{b.mean, b.variance} {
		running := driver.HostBuffer(t.Raw)
		for channel := range b.problem.C {
			values.set(running, channel, next(stat, channel, values.at(running, channel)))
		}
	}
}

// frozen copies the running statistics to an array, and returns true, unless the layer is training.
func (b *BatchNormOp) frozen(stats *engine.Array) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.evaluating {
		both := driver.Elements[byte](stats.Overwrite(2 * len(b.mean.Raw)))
		copy(both[copy(both, b.mean.Raw):], b.variance.Raw)
	}
	return b.evaluating
}
