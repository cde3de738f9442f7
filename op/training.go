package op

import (
	"cmp"

	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// SetTraining puts every layer of a graph into training or evaluation, from the next run
// on, whichever machine runs it. It covers this package's [Dropout] and [BatchNorm],
// Gorgonia's own, and any other gorgonia.TrainModeOp. Unlike [BatchNormOp.SetTraining],
// and unlike making a machine, it keeps the running statistics.
//
// A graph shares its layers' modes with its subgraphs and clones, so call it while none is running.
func SetTraining(g *gorgonia.ExprGraph, training bool) (err error) {
	defer explain("SetTraining", &err)
	if g == nil {
		return errors.New("the graph is nil")
	}
	for _, n := range g.AllNodes() {
		switch o := n.Op().(type) {
		case *nodeOp:
			if o.layer.setMode != nil {
				o.layer.setMode(training)
			}
		case gorgoniaBatchNorm:
			err = setModeKeepingStats(o, training)
		case gorgonia.TrainModeOp:
			err = o.SetTraining(training)
		}
		if err != nil {
			return errors.WithMessagef(err, "node %q", n.Name())
		}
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
