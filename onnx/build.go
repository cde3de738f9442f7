package onnx

import (
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/bridge/lower"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/findconv/findconv/internal/onnx/importer"
	"github.com/findconv/findconv/internal/onnx/network"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Network is a model that has been added to a Gorgonia graph.
type Network struct {
	// Values has a node for each floating-point tensor that the model computes from its inputs
	// or weights, the outputs among them, by its name in the file.
	Values map[string]*gorgonia.Node
	// Weights are the inputs to train. Each is named by the prefix and its name in the file.
	Weights gorgonia.Nodes
}

// Build adds the network to a graph, with a copy of the weights, for fine-tuning. The inputs must be floats.
// The prefix starts the name of each new input of the graph, and must differ between models in one.
//
// Batch norms keep the model's statistics, and dropout is off. Where and how the network
// runs is up to the machine that runs the graph, and not to the model's options.
func (m *Model) Build(g *gorgonia.ExprGraph, prefix string, inputs map[string]*gorgonia.Node) (n *Network, err error) {
	defer bridge.Explain("onnx.Build", &err)
	parsed := m.file.Load()
	if parsed == nil {
		return nil, errors.WithStack(ErrClosed)
	}
	if g == nil {
		return nil, errors.New("the graph is nil")
	}
	err = checkInputs(m, inputs, func(want file.Info, n *gorgonia.Node) error {
		switch {
		case n == nil || n.Type() == nil || n.Graph() != nil && n.Graph() != g:
			return errors.New("is not a tensor of the graph")
		case !want.Type.IsFloat():
			return errors.Errorf("is %v in the model: only floats can be built on", want.Type)
		}
		return checkFits(want, n.Dtype(), n.Shape())
	})
	if err != nil {
		return nil, err
	}
	built, err := network.Build(g, prefix, parsed, inputs, importer.Config{
		MemoryLimit: m.settings.MemoryLimit,
		Options: func(n *file.Node) *engine.Options {
			return &engine.Options{Request: find.Request{Transposed: n.Op == "ConvTranspose"}}
		},
	})
	if err != nil {
		return nil, err
	}
	return &Network{Values: built.Values, Weights: built.Weights}, nil
}

// WeightsOf returns those of the weights that a node depends on. Where a model's last layer has
// been replaced, these are the ones that gorgonia.Grad accepts.
func (n *Network) WeightsOf(node *gorgonia.Node) gorgonia.Nodes {
	if node == nil {
		return nil
	}
	needed := map[*gorgonia.Node]bool{}
	for _, input := range lower.Sort(gorgonia.Nodes{node}) {
		needed[input] = true
	}
	return slices.DeleteFunc(slices.Clone(n.Weights), func(w *gorgonia.Node) bool { return !needed[w] })
}
