package op

import (
	"math"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/nn"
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
// kernel. Any other shape with as many axes as x is broadcast. For nil, as
// in Gorgonia, a random tensor of x's whole shape is made.
func BatchNorm(
	x, scale, bias *gorgonia.Node, momentum, epsilon float64,
) (y, γ, β *gorgonia.Node, norm *BatchNormOp, err error) {
	defer bridge.Explain("op.BatchNorm", &err)
	nodes, names := gorgonia.Nodes{x}, []string{"input"}
	for i, n := range []*gorgonia.Node{scale, bias} {
		if n != nil {
			nodes, names = append(nodes, n), append(names, [...]string{"scale", "bias"}[i])
		}
	}
	if _, _, err := checkTensors(nodes, names...); err != nil {
		return nil, nil, nil, nil, err
	}
	shape := x.Shape()
	if err := checkBatchNorm(shape, momentum, epsilon); err != nil {
		return nil, nil, nil, nil, err
	}

	channels, rank := shape[1], len(shape)-2
	fused := len(nodes) == 3 && isPerChannel(scale.Shape(), channels, rank) &&
		isPerChannel(bias.Shape(), channels, rank)
	if !fused {
		nodes = nodes[:1]
	}
	y, err = addLayer("", nodes, func(t conv.Type) *nn.Layer {
		var shapes [][]int
		for _, n := range nodes {
			shapes = append(shapes, n.Shape())
		}
		norm = newBatchNormOp(nn.BatchNorm(t, shapes, momentum, epsilon))
		return norm.layer
	})
	if err == nil && !fused {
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
			gorgonia.WithShape(x.Shape()...), gorgonia.WithName(x.Name()+suffix),
			gorgonia.WithInit(gorgonia.GlorotN(1)))
	}
	γ, β = orRandom(scale, "_γ"), orRandom(bias, "_β")
	if !broadcastable(x.Shape(), γ.Shape(), β.Shape()) {
		return nil, nil, nil, errors.Errorf("scale %v and bias %v do not fit input %v: want [%d] or %v",
			γ.Shape(), β.Shape(), x.Shape(), x.Shape()[1], perChannel(x.Shape()[1], x.Dims()-2))
	}
	// Gorgonia's own broadcasts will not do: their gradient is wrong along the third of four axes.
	y, err = addLayer("affine", gorgonia.Nodes{normalized, γ, β}, func(t conv.Type) *nn.Layer {
		return nn.Affine("BatchNorm scale", t, x.Shape(), γ.Shape(), β.Shape())
	})
	return y, γ, β, err
}

// broadcastable reports whether shapes have the same number of axes, and along each one size other than 1 at most.
func broadcastable(shapes ...tensor.Shape) bool {
	common := shapes[0].Clone()
	for _, shape := range shapes[1:] {
		if len(shape) != len(common) {
			return false
		}
		for axis, size := range shape {
			if size != common[axis] && min(size, common[axis]) != 1 {
				return false
			}
			common[axis] = max(common[axis], size)
		}
	}
	return true
}

func checkBatchNorm(shape []int, momentum, epsilon float64) error {
	switch {
	case len(shape) < 2 || len(shape) > 5:
		return errors.Errorf("input %v has %d axes: want batch, channels and up to three spatial axes",
			shape, len(shape))
	case !(momentum >= 0 && momentum <= 1):
		return errors.Errorf("the momentum is %v: want 0 to 1", momentum)
	case !(epsilon >= 0 && epsilon <= math.MaxFloat32):
		return errors.Errorf("epsilon is %v: want a finite number, 0 or more", epsilon)
	}
	return nil
}

// BatchNormOp holds the mode and the running statistics of a [BatchNorm]. Clones of
// its graph share it.
type BatchNormOp struct {
	layer          *nn.Layer
	mean, variance *tensor.Dense // over the layer's statistics on the host
}

func newBatchNormOp(l *nn.Layer) *BatchNormOp {
	both, _ := l.Running.Sync() // new statistics are on the host
	shape, size := l.Running.Shape()[1:], both.Size()/2
	return &BatchNormOp{
		l, bridge.Dense(l.Type, both.Slice(0, size), shape), bridge.Dense(l.Type, both.Slice(size, size), shape),
	}
}

// SetTraining chooses between the batch's statistics and the running ones. As in
// Gorgonia, true also calls Reset, and so does making one of Gorgonia's machines that is
// not in EvalMode. The function [SetTraining] keeps the statistics.
func (b *BatchNormOp) SetTraining(isTraining bool) error {
	b.layer.SetTraining(isTraining)
	if isTraining {
		return b.Reset()
	}
	return nil
}

// Stats returns the running mean and variance, each of shape [C]. Training changes them in
// place, except that package machine keeps them on its GPU until the next call of Stats or of its Sync.
// Statistics that were lost with their GPU are NaN.
func (b *BatchNormOp) Stats() (runningMean, runningVariance tensor.Tensor) {
	if _, err := b.layer.Running.Sync(); err != nil {
		bridge.MarkLost(b.mean, "a running mean", err)
		bridge.MarkLost(b.variance, "a running variance", err)
	}
	return b.mean, b.variance
}

// SetStats copies in a running mean and variance.
func (b *BatchNormOp) SetStats(runningMean, runningVariance tensor.Tensor) (err error) {
	defer bridge.Explain("op.BatchNormOp.SetStats", &err)
	var given [2]driver.Buffer
	for i, t := range []tensor.Tensor{runningMean, runningVariance} {
		v, err := bridge.ViewOf(b.layer.Type, t, b.mean.Shape(), true)
		if err != nil {
			return errors.WithMessagef(err, "the running %s", [...]string{"mean", "variance"}[i])
		}
		v.RowMajor(&given[i], true)
	}
	b.layer.Running.Set(given[0], given[1])
	return nil
}

// Reset sets the running mean to 0 and the running variance to 1.
func (b *BatchNormOp) Reset() error {
	b.layer.Running.Reset()
	return nil
}
