package bridge

import (
	"fmt"
	"hash"
	"hash/fnv"
	"strings"
	"sync/atomic"

	"github.com/chewxy/hm"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Op is a layer's function as Gorgonia sees it. Clones of a graph share it and may run
// at once, so it keeps no results.
//
// Its node's children are the function's inputs, then the graph's state input. A gradient
// has the layer's output after those, which it does not read, so that it runs after the output.
type Op struct {
	Layer    *Layer
	Function *nn.Function

	id      uint64
	sources []source
	// gradientOf is the node whose gradient this is, if Backpropagate built it.
	gradientOf *gorgonia.Node
}

// source is the node that gives an input, in any clone of the graph.
type source struct {
	id       int64
	variable bool // whether the user binds it
}

var (
	_ gorgonia.SDOp        = (*Op)(nil)
	_ gorgonia.ADOp        = (*Op)(nil)
	_ gorgonia.TrainModeOp = (*Op)(nil)

	lastOpID atomic.Uint64
)

func (o *Op) apply(inputs gorgonia.Nodes, state *gorgonia.Node, after ...*gorgonia.Node) (*gorgonia.Node, error) {
	o.id = lastOpID.Add(1)
	var children gorgonia.Nodes
	for i, n := range inputs {
		want := tensor.Shape(o.Function.Inputs[i])
		if n.Dtype() != o.dtype() || !SameExtents(n.Shape(), want) {
			return nil, errors.Errorf("node %q is %v %v: want %v %v", n.Name(), n.Dtype(), n.Shape(), o.dtype(), want)
		}
		if n.ID() < 0 {
			n = state.Graph().AddNode(n) // which gives a constant its ID
		}
		children, o.sources = append(children, n), append(o.sources, source{n.ID(), n.IsVar()})
	}
	return gorgonia.ApplyOp(o, append(append(children, state), after...)...)
}

// IsOutput reports whether the op gives its layer's output, and not a derivative.
func (o *Op) IsOutput() bool { return o.Function == o.Layer.Output }

func (o *Op) dtype() tensor.Dtype { return Dtype(o.Layer.Type) }

func (o *Op) Arity() int {
	if o.IsOutput() {
		return len(o.sources) + 1
	}
	return len(o.sources) + 2
}

func (o *Op) ReturnsPtr() bool     { return false }
func (o *Op) CallsExtern() bool    { return false }
func (o *Op) OverwritesInput() int { return -1 }
func (o *Op) String() string       { return strings.TrimSpace(o.Layer.Name + " " + o.Function.Name) }

// Type accepts any inputs, since apply has checked them and gives clearer errors.
func (o *Op) Type() hm.Type {
	var types []hm.Type
	for i := range o.Arity() {
		types = append(types, hm.TypeVariable('p'+i))
	}
	if len(o.Function.Result) == 0 {
		return hm.NewFnType(append(types, o.dtype())...)
	}
	return hm.NewFnType(append(types, gorgonia.TensorType{Dims: len(o.Function.Result), Of: o.dtype()})...)
}

func (o *Op) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) {
	return tensor.Shape(o.Function.Result).Clone(), nil
}

// WriteHash lets equal layers merge, but never two gradients, since only one of them may be read.
func (o *Op) WriteHash(h hash.Hash) {
	if o.IsOutput() && o.Layer.Identity != "" {
		fmt.Fprintln(h, "findconv", o.Layer.Name, o.Layer.Identity)
		return
	}
	fmt.Fprintln(h, "findconv", o.id)
}

func (o *Op) Hashcode() uint32 { return hashOf(o) }

func hashOf(o gorgonia.Op) uint32 {
	h := fnv.New32a()
	o.WriteHash(h)
	return h.Sum32()
}

// SetTraining is how a new machine of Gorgonia's passes on EvalMode. As with its own
// ops, training starts from fresh statistics.
func (o *Op) SetTraining(isTraining bool) error {
	if !o.IsOutput() {
		return nil
	}
	o.Layer.SetTraining(isTraining)
	if isTraining && o.Layer.Running != nil {
		o.Layer.Running.Reset()
	}
	return nil
}

func (o *Op) Do(values ...gorgonia.Value) (result gorgonia.Value, err error) {
	defer Explain("op."+o.String(), &err)
	if len(values) != o.Arity() {
		return nil, errors.Errorf("got %d values: want %d", len(values), o.Arity())
	}
	if o.Unread() {
		return tensor.New(tensor.Of(o.dtype()), tensor.WithShape(1)), nil
	}
	state, err := stateOf(values[len(o.sources)])
	if err != nil {
		return nil, err
	}
	return state.evaluate(o, values[:len(o.sources)])
}

// Unread reports whether this is a gradient that nobody asked for. Backpropagate
// builds one for every input, and gives a Deriv to each node whose gradient it uses.
// A clone cannot ask the graph for readers instead: those look-ups write to the graph, with no lock.
func (o *Op) Unread() bool { return o.gradientOf != nil && o.gradientOf.Deriv() == nil }

// Explain names a function in its error. Deferred, it also turns a panic into one:
// on a machine's goroutine, a panic would end the process.
func Explain(function string, err *error) {
	if cause := recover(); cause != nil {
		*err = errors.Errorf("panic: %v", cause)
	}
	*err = errors.WithMessage(*err, function)
}

// The first uses of Gorgonia's global constants cache their hashes with no lock, so
// use them before any goroutine can build a graph.
func init() {
	for dtype := range elementTypes {
		x := gorgonia.NewScalar(gorgonia.NewGraph(), dtype, gorgonia.WithName("x"))
		if _, err := gorgonia.Grad(gorgonia.Must(gorgonia.Rectify(x)), x); err != nil {
			panic(err)
		}
	}
}
