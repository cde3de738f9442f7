// Package importer translates an ONNX graph, for inputs of given shapes, into a graph of package ir.
//
// Kernels compute in float32 and float64 alone, so integers and booleans are held in those: see
// file.Type.Carrier. What depends only on shapes and constants is frozen in the graph, and is
// evaluated on the spot where an operator needs its numbers, as Reshape does.
package importer

import (
	"fmt"
	"maps"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/pkg/errors"
)

// Config says what to import a model for.
type Config struct {
	// Shapes has the shape of each input that is given.
	Shapes map[string][]int
	// Values has the elements of inputs that operators need to know in advance: see NeedsValuesError.
	Values map[string]*file.Tensor
	// Trainable marks the weights that are not frozen.
	Trainable map[*file.Tensor]bool

	// Options returns those of a node's convolution or product.
	Options   func(*file.Node) *engine.Options
	Precision conv.Precision
	// MemoryLimit bounds any one tensor, in bytes.
	MemoryLimit int
}

// Value is one of a model's tensors. An empty one is a constant with an axis of size 0.
type Value struct {
	Dtype file.Type
	*ir.Value
}

// Graph is an imported model. A value's origin is the place in Nodes of the node that it was built for.
type Graph struct {
	*ir.Graph
	Nodes []*file.Node
	// Inputs are those of the program, by index.
	Inputs []Input
	// Named has every tensor of the model's own graph that was reached.
	Named map[string]Value

	config    Config
	opset     int
	producer  string
	evaluated map[*ir.Value][]float64
	spent     int // bytes, on evaluating
}

// Input is a program's input: one of the model's, which has a name, or else a constant.
type Input struct {
	Name   string
	Tensor *file.Tensor
}

// NeedsValuesError means that a shape depends on the elements of some small inputs, such as a size to resize to.
type NeedsValuesError struct{ Inputs []string }

func (e *NeedsValuesError) Error() string {
	return fmt.Sprintf("it needs the elements of %q", e.Inputs)
}

// Import translates a model that has passed Check.
func Import(m *file.Model, config Config) (g *Graph, err error) {
	g = &Graph{
		Graph: new(ir.Graph), Named: map[string]Value{},
		config: config, opset: m.Opset, producer: m.Producer, evaluated: map[*ir.Value][]float64{},
	}
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		if failed, ok := cause.(failure); ok {
			err = failed.error
		} else { // package ir panics on shapes that do not fit
			err = errors.Errorf("%v", cause)
		}
		if len(g.Nodes) > 0 {
			err = errors.WithMessage(err, Describe(g.Nodes[g.Origin]))
		}
	}()
	for _, info := range m.Graph.Inputs {
		shape, given := config.Shapes[info.Name]
		switch known := config.Values[info.Name]; {
		case known != nil:
			g.Named[info.Name] = g.tensor(known)
		case given && ir.Size(shape) == 0:
			g.Named[info.Name] = Value{info.Type, g.Constant(0, info.Type.Carrier(), shape)}
		case given:
			g.Named[info.Name] = Value{info.Type, g.Input(len(g.Inputs), info.Type.Carrier(), shape)}
			g.Inputs = append(g.Inputs, Input{Name: info.Name})
		}
	}
	g.run(m.Graph, g.Named)
	return g, nil
}

// Describe names a node for people.
func Describe(n *file.Node) string {
	name := n.Name
	if name == "" && len(n.Outputs) > 0 {
		name = n.Outputs[0]
	}
	return fmt.Sprintf("%s node %q", n.Op, name)
}

// run adds a graph's tensors to a scope.
func (g *Graph) run(graph *file.Graph, scope map[string]Value) {
	for _, t := range graph.Initializers {
		if _, overridden := scope[t.Name]; !overridden && t.Type.Supported() {
			scope[t.Name] = g.tensor(t)
		}
	}
	for _, proto := range graph.Nodes {
		g.Origin, g.Nodes = len(g.Nodes), append(g.Nodes, proto)
		n := &node{Graph: g, Node: proto, scope: scope}
		for _, name := range proto.Inputs {
			v, known := scope[name]
			require(known || name == "", "its input %q has no value, or a type that is not supported", name)
			n.inputs = append(n.inputs, v)
		}
		if len(n.inputs) > 0 {
			n.dtype = n.inputs[0].Dtype
		}
		first := operators[proto.Op](n)
		outputs := append([]Value{{n.dtype, first}}, n.more...)
		for i, name := range proto.Outputs {
			if name != "" {
				require(i < len(outputs), "its output %d, %q, is not supported", i+1, name)
				g.checkSize(outputs[i].Shape)
				scope[name] = outputs[i]
			}
		}
	}
}

// branch is If, on a condition that is known in advance.
func branch(n *node) *ir.Value {
	name := "else_branch"
	if n.number(0, 0) != 0 {
		name = "then_branch"
	}
	graph := n.attribute(name).Graph
	require(graph != nil && len(graph.Outputs) > 0, "it has no %s", name)
	scope := maps.Clone(n.scope)
	n.run(graph, scope)
	for _, output := range graph.Outputs {
		n.more = append(n.more, scope[output.Name])
	}
	first := n.more[0]
	n.dtype, n.more = first.Dtype, n.more[1:]
	return first.Value
}

// failure is how an operator reports a bad model. Import turns it into an error.
type failure struct{ error }

func require(holds bool, format string, args ...any) {
	if !holds {
		panic(failure{errors.Errorf(format, args...)})
	}
}

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// checkSize refuses a shape that is negative, or too large to store.
func (g *Graph) checkSize(shape []int) {
	const maxRank, leastElementSize = 16, 4
	require(len(shape) <= maxRank, "its result has %d axes: the limit is %d", len(shape), maxRank)
	bytes := leastElementSize
	for _, size := range shape {
		require(size >= 0, "its result would have the shape %v", shape)
		if size > min(g.config.MemoryLimit, conv.MaxElements)/bytes {
			check(errors.Wrapf(file.ErrTooLarge,
				"a tensor of shape %v takes more than %d bytes", shape, g.config.MemoryLimit))
		}
		bytes *= max(size, 1)
	}
}
