package op

import (
	"fmt"
	"hash"
	"hash/fnv"
	"strings"
	"sync/atomic"

	"github.com/chewxy/hm"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// nodeOp is a step as Gorgonia sees it. Clones of a graph share it and may run at
// once, so it keeps no results.
//
// Its node's children are the step's inputs, then the graph's token. A gradient has
// the layer's output after those, unread, so that it runs after the output's step.
type nodeOp struct {
	id       uint64
	layer    *layerSpec
	step     *step
	isOutput bool
	sources  []source

	// gradientOf is the node whose gradient this is, if Backpropagate built it.
	gradientOf *gorgonia.Node
}

// source is the node that gives an input, in any clone of the graph.
type source struct {
	id       int64
	variable bool // whether the user binds it
}

var (
	_ gorgonia.SDOp        = (*nodeOp)(nil)
	_ gorgonia.ADOp        = (*nodeOp)(nil)
	_ gorgonia.TrainModeOp = (*nodeOp)(nil)

	lastOpID atomic.Uint64
)

// addTo adds the node for a layer's output to a graph.
func (l *layerSpec) addTo(g *gorgonia.ExprGraph, output *step, inputs ...*gorgonia.Node) (*gorgonia.Node, error) {
	o := &nodeOp{layer: l, step: output, isOutput: true}
	return o.apply(inputs, tokenOf(g, l.dtype()))
}

func (o *nodeOp) apply(inputs gorgonia.Nodes, token *gorgonia.Node, after ...*gorgonia.Node) (*gorgonia.Node, error) {
	o.id = lastOpID.Add(1)
	var children gorgonia.Nodes
	for i, n := range inputs {
		if want := o.step.inputs[i]; n.Dtype() != o.layer.dtype() || !sameExtents(n.Shape(), want) {
			return nil, errors.Errorf("node %q is %v %v: want %v %v", n.Name(), n.Dtype(), n.Shape(), o.layer.dtype(), want)
		}
		if n.ID() < 0 {
			n = token.Graph().AddNode(n) // which gives a constant its ID
		}
		children, o.sources = append(children, n), append(o.sources, source{n.ID(), n.IsVar()})
	}
	return gorgonia.ApplyOp(o, append(append(children, token), after...)...)
}

func (o *nodeOp) Arity() int {
	if o.isOutput {
		return len(o.sources) + 1
	}
	return len(o.sources) + 2
}

func (o *nodeOp) ReturnsPtr() bool     { return false }
func (o *nodeOp) CallsExtern() bool    { return false }
func (o *nodeOp) OverwritesInput() int { return -1 }
func (o *nodeOp) String() string       { return strings.TrimSpace(o.layer.name + " " + o.step.name) }

// Type accepts any inputs, since apply has checked them and gives clearer errors.
func (o *nodeOp) Type() hm.Type {
	var types []hm.Type
	for i := range o.Arity() {
		types = append(types, hm.TypeVariable('p'+i))
	}
	if o.step.result.IsScalar() {
		return hm.NewFnType(append(types, o.layer.dtype())...)
	}
	return hm.NewFnType(append(types, gorgonia.TensorType{Dims: o.step.result.Dims(), Of: o.layer.dtype()})...)
}

func (o *nodeOp) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) {
	return o.step.result.Clone(), nil
}

// WriteHash lets equal layers merge, but never two gradients, since only one of them may be read.
func (o *nodeOp) WriteHash(h hash.Hash) {
	if o.isOutput && o.layer.identity != "" {
		fmt.Fprintln(h, "findconv", o.layer.name, o.layer.identity)
		return
	}
	fmt.Fprintln(h, "findconv", o.id)
}

func (o *nodeOp) Hashcode() uint32 {
	h := fnv.New32a()
	o.WriteHash(h)
	return h.Sum32()
}

// SetTraining is how a new machine passes on EvalMode. As in Gorgonia, training starts from fresh statistics.
func (o *nodeOp) SetTraining(isTraining bool) error {
	if !o.isOutput || o.layer.setMode == nil {
		return nil
	}
	o.layer.setMode(isTraining)
	if isTraining && o.layer.resetStats != nil {
		return o.layer.resetStats()
	}
	return nil
}

func (o *nodeOp) Do(values ...gorgonia.Value) (result gorgonia.Value, err error) {
	defer explain(o.String(), &err)
	if len(values) != o.Arity() {
		return nil, errors.Errorf("got %d values: want %d", len(values), o.Arity())
	}
	if o.unread() {
		return tensor.New(tensor.Of(o.layer.dtype()), tensor.WithShape(1)), nil
	}
	state, err := stateOf(values[len(o.sources)])
	if err != nil {
		return nil, err
	}
	return state.evaluate(o, values[:len(o.sources)])
}

// unread reports whether this is a gradient that nobody asked for. Backpropagate
// builds one for every input, and gives a Deriv to each node whose gradient it uses.
// A clone cannot ask the graph for readers instead: those look-ups write, and would race.
func (o *nodeOp) unread() bool { return o.gradientOf != nil && o.gradientOf.Deriv() == nil }

// The first uses of Gorgonia's global constants race to cache their hashes, so
// use them before any goroutine can build a graph.
func init() {
	for dtype := range elementTypes {
		x := gorgonia.NewScalar(gorgonia.NewGraph(), dtype, gorgonia.WithName("x"))
		if _, err := gorgonia.Grad(gorgonia.Must(gorgonia.Rectify(x)), x); err != nil {
			panic(err)
		}
	}
}
