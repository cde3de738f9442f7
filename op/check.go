package op

import (
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// checkPresent refuses what neither we nor Gorgonia could use: nil nodes, statements
// and nodes of two graphs. It returns their graph, or nil if all are constants.
func checkPresent(nodes gorgonia.Nodes, names ...string) (g *gorgonia.ExprGraph, err error) {
	for i, n := range nodes {
		switch {
		case n == nil:
			return nil, errors.Errorf("the %s is nil: want a node", names[i])
		case n.Type() == nil:
			return nil, errors.Errorf("the %s %q has no value: want a tensor", names[i], n.Name())
		case n.Graph() == nil: // a constant, which joins the graph that reads it
		case g == nil:
			g = n.Graph()
		case g != n.Graph():
			return nil, errors.Errorf("the %s %q is in another graph: want all nodes in one", names[i], n.Name())
		}
	}
	return g, nil
}

// checkNodes returns the graph and the type that a layer's nodes share.
func checkNodes(nodes gorgonia.Nodes, names ...string) (*gorgonia.ExprGraph, conv.Type, error) {
	g, err := checkPresent(nodes, names...)
	if err != nil {
		return nil, 0, err
	}
	if g == nil {
		return nil, 0, errors.New("every node is a constant: want at least one in a graph")
	}
	for i, n := range nodes {
		if _, ok := bridge.TypeOf(n.Dtype()); !ok {
			return nil, 0, errors.Errorf("the %s is %v: want float32 or float64", names[i], n.Dtype())
		}
		if n.Dtype() != nodes[0].Dtype() {
			return nil, 0, errors.Errorf("the %s is %v: want %v, as the %s is",
				names[i], n.Dtype(), nodes[0].Dtype(), names[0])
		}
	}
	t, _ := bridge.TypeOf(nodes[0].Dtype())
	return g, t, nil
}

// checkTensors is checkNodes for a layer that is not a convolution, whose sizes nothing else checks.
func checkTensors(nodes gorgonia.Nodes, names ...string) (*gorgonia.ExprGraph, conv.Type, error) {
	g, t, err := checkNodes(nodes, names...)
	for i := 0; err == nil && i < len(nodes); i++ {
		err = conv.CheckShape(names[i], nodes[i].Shape())
	}
	return g, t, err
}

// areFloats reports whether present nodes have one type that we compute in, and a graph.
func areFloats(nodes ...*gorgonia.Node) bool {
	inGraph := func(n *gorgonia.Node) bool { return n.Graph() != nil }
	return slices.ContainsFunc(nodes, inGraph) && !slices.ContainsFunc(nodes, func(n *gorgonia.Node) bool {
		_, isFloat := bridge.TypeOf(n.Dtype())
		return !isFloat || n.Dtype() != nodes[0].Dtype()
	})
}

// areFloatTensors is areFloats for nodes that all have an axis.
func areFloatTensors(nodes ...*gorgonia.Node) bool {
	return areFloats(nodes...) &&
		!slices.ContainsFunc(nodes, func(n *gorgonia.Node) bool { return n.Shape().IsScalar() })
}

func checkRank(shape tensor.Shape, rank int) error {
	if len(shape) != rank+2 {
		return errors.Errorf("input %v has %d axes: want %d, which are batch, channels and %d spatial",
			[]int(shape), len(shape), rank+2, rank)
	}
	return nil
}

func perChannel(channels, rank int) []int {
	return append([]int{1, channels}, slices.Repeat([]int{1}, rank)...)
}

// isPerChannel reports whether a shape is [channels] or [1, channels, 1...].
func isPerChannel(shape tensor.Shape, channels, rank int) bool {
	if len(shape) == 1 {
		return shape[0] == channels
	}
	return len(shape) >= 2 && len(shape) <= rank+2 && slices.Equal(shape, perChannel(channels, len(shape)-2))
}
