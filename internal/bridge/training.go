package bridge

import (
	"cmp"

	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// SetTraining sets the mode of every layer of a graph, and keeps their running statistics.
func SetTraining(g *gorgonia.ExprGraph, training bool) error {
	for _, n := range g.AllNodes() {
		if err := SetMode(n.Op(), training); err != nil {
			return errors.WithMessagef(err, "node %q", n.Name())
		}
	}
	return nil
}

// SetMode is SetTraining for one op, which need not have a mode.
func SetMode(o gorgonia.Op, training bool) error {
	switch o := o.(type) {
	case *Op:
		o.Layer.SetTraining(training)
	case gorgoniaBatchNorm:
		return setModeKeepingStats(o, training)
	case gorgonia.TrainModeOp:
		return o.SetTraining(training)
	}
	return nil
}

// gorgoniaBatchNorm is *gorgonia.BatchNormOp, or the op of its gradient, which embeds it.
type gorgoniaBatchNorm interface {
	gorgonia.TrainModeOp
	Stats() (mean, variance tensor.Tensor)
}

func setModeKeepingStats(o gorgoniaBatchNorm, training bool) error {
	mean, variance := o.Stats()
	keptMean, keptVariance := mean.Clone().(tensor.Tensor), variance.Clone().(tensor.Tensor)
	return cmp.Or(o.SetTraining(training), tensor.Copy(mean, keptMean), tensor.Copy(variance, keptVariance))
}
