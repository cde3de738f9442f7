// Package network adds an ONNX model to a Gorgonia graph, as a layer for each of its tensors.
package network

import (
	"fmt"
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/findconv/findconv/internal/onnx/importer"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Network is a model in a graph.
type Network struct {
	Values  map[string]*gorgonia.Node
	Weights gorgonia.Nodes
}

type builder struct {
	Network
	graph    *gorgonia.ExprGraph
	prefix   string
	imported *importer.Graph

	trainable map[*file.Tensor]bool
	names     map[*file.Tensor]string
	taken     map[string]bool // the names of the graph's variables
	nodes     map[*ir.Value]*gorgonia.Node
}

// Build is given a node for each input, of the right type and shape. Its Config needs no Shapes or Trainable.
func Build(
	g *gorgonia.ExprGraph, prefix string, m *file.Model, inputs map[string]*gorgonia.Node, c importer.Config,
) (*Network, error) {
	b := &builder{
		Network: Network{Values: map[string]*gorgonia.Node{}},
		graph:   g, prefix: prefix, taken: map[string]bool{}, nodes: map[*ir.Value]*gorgonia.Node{},
	}
	for _, n := range g.AllNodes() {
		if n.IsVar() {
			b.taken[n.Name()] = true
		}
	}
	b.names, b.trainable = classify(m.Graph)
	c.Shapes, c.Trainable = map[string][]int{}, b.trainable
	for name, n := range inputs {
		c.Shapes[name] = n.Shape()
	}
	var err error
	if b.imported, err = importer.Import(m, c); err != nil {
		return nil, err
	}
	for name, n := range inputs {
		b.Values[name], b.nodes[b.imported.Named[name].Value] = n, n
	}
	// Names are checked first, so that a clash leaves the graph as it was.
	for index, in := range b.imported.Inputs {
		if name := b.nameOf(index); in.Tensor != nil && b.taken[name] {
			return nil, errors.Errorf("the graph has a node %q already: give each model a prefix of its own", name)
		}
	}

	for _, proto := range m.Graph.Nodes {
		for _, name := range proto.Outputs {
			v := b.imported.Named[name]
			if name == "" || !v.Dtype.IsFloat() || v.Size() == 0 || v.Frozen {
				continue
			}
			if b.Values[name], err = b.nodeFor(v.Value, proto); err != nil {
				return nil, errors.WithMessage(err, importer.Describe(proto))
			}
		}
	}
	return &b.Network, nil
}

func (b *builder) nameOf(input int) string {
	if name := b.names[b.imported.Inputs[input].Tensor]; name != "" {
		return b.prefix + name
	}
	return fmt.Sprint(b.prefix, "constant ", input)
}

// variable adds a copy of a weight.
// Other constants are variables too, since Gorgonia may merge long constants that differ.
func (b *builder) variable(v *ir.Value) *gorgonia.Node {
	t, name := b.imported.Inputs[v.Index].Tensor, gorgonia.WithName(b.nameOf(v.Index))
	var memory driver.Buffer
	if v.Type == conv.Float32 {
		memory = driver.HostBuffer(slices.Clone(driver.Elements[float32](t.Data)))
	} else {
		memory = driver.HostBuffer(slices.Clone(driver.Elements[float64](t.Data)))
	}
	shape := v.Shape
	if len(shape) == 0 {
		shape = []int{1}
	}
	n := gorgonia.NewTensor(b.graph, bridge.Dtype(v.Type), len(shape),
		gorgonia.WithShape(shape...), name, gorgonia.WithValue(bridge.Dense(v.Type, memory, shape)))
	if b.trainable[t] {
		b.Weights = append(b.Weights, n)
	}
	return n
}

// nodeFor adds a layer that computes a value from the nearest ones that have nodes.
func (b *builder) nodeFor(v *ir.Value, proto *file.Node) (n *gorgonia.Node, err error) {
	if b.nodes[v] == nil && v.Kind == ir.Input {
		b.nodes[v] = b.variable(v)
	}
	if b.nodes[v] != nil {
		return b.nodes[v], nil
	}
	operands, options := b.operandsOf(v)
	var inputs gorgonia.Nodes
	var shapes [][]int
	for _, operand := range operands {
		if operand.Type != v.Type {
			return nil, errors.Wrap(importer.ErrUnsupported, "a layer that mixes float32 with float64 or integers")
		}
		input, _ := b.nodeFor(operand, proto) // which has its node, or is a variable
		inputs, shapes = append(inputs, input), append(shapes, input.Shape())
	}
	l := nn.NewLayer(proto.Op, v.Type, shapes, func(in ...*ir.Value) *ir.Value {
		copies := map[*ir.Value]*ir.Value{}
		for i, operand := range operands {
			copies[operand] = in[i].Reshape(operand.Shape...)
		}
		return copyInto(in[0].Graph(), v, copies)
	})
	l.Options = options
	layer, err := bridge.NewLayer(l, "")
	if err != nil {
		return nil, err
	}
	b.nodes[v], err = layer.AddTo(b.graph, inputs...)
	return b.nodes[v], err
}

// operandsOf also returns the options of the convolution between them and the value, if there is one.
func (b *builder) operandsOf(v *ir.Value) (operands []*ir.Value, options *engine.Options) {
	seen := map[*ir.Value]bool{}
	for pending := []*ir.Value{v}; len(pending) > 0; pending = pending[1:] {
		switch next := pending[0]; {
		case seen[next]:
		case next.Kind == ir.Input || b.nodes[next] != nil:
			seen[next], operands = true, append(operands, next)
		default:
			seen[next], pending = true, append(pending, next.Inputs...)
			if c, ok := next.Work.(engine.Convolution); ok {
				options = c.Options
			}
		}
	}
	return operands, options
}

func copyInto(g *ir.Graph, v *ir.Value, copies map[*ir.Value]*ir.Value) *ir.Value {
	if copies[v] == nil {
		var inputs []*ir.Value
		for _, in := range v.Inputs {
			inputs = append(inputs, copyInto(g, in, copies))
		}
		copies[v] = g.Copy(v, inputs)
	}
	return copies[v]
}
