package op

import (
	"github.com/findconv/findconv/internal/bridge"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// SetTraining puts every layer of a graph into training or evaluation, from the next run
// on, whichever machine runs it. It covers this package's [Dropout] and [BatchNorm],
// Gorgonia's own, and any other gorgonia.TrainModeOp. Unlike [BatchNormOp.SetTraining],
// and unlike making a machine, it keeps the running statistics.
//
// A graph shares its layers' modes with its subgraphs and clones, so call it while none is running.
func SetTraining(g *gorgonia.ExprGraph, training bool) (err error) {
	defer bridge.Explain("op.SetTraining", &err)
	if g == nil {
		return errors.New("the graph is nil")
	}
	return bridge.SetTraining(g, training)
}
