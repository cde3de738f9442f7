package op

import (
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Gradients returns the gradient of y with respect to each of wrt, as nodes that a cost can be built on.
// It is for a gradient penalty and the like, where a second gorgonia.Grad would silently reuse the first one's
// results. Call Gradients as often as needed, and Grad once, on the final cost.
//
// If y is not a scalar, the gradients are those of the sum of its elements. The nodes of wrt may be inputs or
// inner nodes, and y must vary with each. Their Grad methods, which solvers use, are left to gorgonia.Grad.
// It is an error if the path from one of them to y has an op whose gradient Gorgonia cannot differentiate
// again, such as its own convolution, pooling, dropout or batch norm.
func Gradients(y *gorgonia.Node, wrt ...*gorgonia.Node) (grads gorgonia.Nodes, err error) {
	defer bridge.Explain("op.Gradients", &err)
	if len(wrt) == 0 {
		return nil, errors.New("there is nothing to differentiate with respect to: want at least one node after y")
	}
	names := append([]string{"node y"}, slices.Repeat([]string{"node in wrt"}, len(wrt))...)
	_, t, err := checkTensors(append(gorgonia.Nodes{y}, wrt...), names...)
	if err != nil {
		return nil, err
	}
	return bridge.Differentiate(y, t, wrt)
}
