package op

import (
	"fmt"
	"hash"
	"hash/fnv"
	"sync/atomic"

	"github.com/chewxy/hm"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// nodeOp is a step as Gorgonia sees it. Its inputs are the step's, then the graph's
// token. Clones of a graph share it and may run at once, so it keeps no results.
type nodeOp struct {
	id    uint64
	layer *layer
	step  step

	inputs   []tensor.Shape
	result   tensor.Shape
	variable []bool // which inputs the user binds

	// gradientOf is the node whose gradient this is, if Backpropagate built it.
	gradientOf *gorgonia.Node
}

var (
	_ gorgonia.SDOp = (*nodeOp)(nil)
	_ gorgonia.ADOp = (*nodeOp)(nil)

	lastOpID atomic.Uint64
)

func newNodeOp(l *layer, s step) *nodeOp {
	o := &nodeOp{id: lastOpID.Add(1), layer: l, step: s}
	o.inputs, o.result = l.shapes(s)
	o.variable = make([]bool, len(o.inputs))
	return o
}

// apply adds the op's node to the graph.
func (o *nodeOp) apply(inputs gorgonia.Nodes, token *gorgonia.Node) (*gorgonia.Node, error) {
	for i, n := range inputs {
		if n.Dtype() != o.layer.dtype() || !sameExtents(n.Shape(), o.inputs[i]) {
			return nil, errors.Errorf("%v: node %q is %v %v: want %v %v", o, n.Name(), n.Dtype(), n.Shape(), o.layer.dtype(), o.inputs[i])
		}
		o.variable[i] = n.IsVar()
	}
	return gorgonia.ApplyOp(o, append(inputs, token)...)
}

func (o *nodeOp) Arity() int           { return len(o.inputs) + 1 }
func (o *nodeOp) ReturnsPtr() bool     { return false }
func (o *nodeOp) CallsExtern() bool    { return false }
func (o *nodeOp) OverwritesInput() int { return -1 }
func (o *nodeOp) String() string       { return o.layer.describe(o.step) }

// Type accepts any inputs, since apply has checked them and gives clearer errors.
func (o *nodeOp) Type() hm.Type {
	var types []hm.Type
	for i := range o.Arity() {
		types = append(types, hm.TypeVariable('p'+i))
	}
	return hm.NewFnType(append(types, gorgonia.TensorType{Dims: o.result.Dims(), Of: o.layer.dtype()})...)
}

func (o *nodeOp) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) { return o.result.Clone(), nil }

// WriteHash lets equal layers merge, but never two gradients, since only one of them may be read.
func (o *nodeOp) WriteHash(h hash.Hash) {
	if o.step.kind == layerOutput {
		fmt.Fprint(h, "findconv layer ", o.layer.identity())
		return
	}
	fmt.Fprint(h, "findconv gradient ", o.id)
}

func (o *nodeOp) Hashcode() uint32 {
	h := fnv.New32a()
	o.WriteHash(h)
	return h.Sum32()
}

func (o *nodeOp) Do(values ...gorgonia.Value) (result gorgonia.Value, err error) {
	defer func() { err = errors.WithMessage(err, "op."+o.String()) }()
	defer catchPanic(&err)

	if len(values) != o.Arity() {
		return nil, errors.Errorf("got %d values: want %d", len(values), o.Arity())
	}
	if o.unread() {
		return tensor.New(tensor.Of(o.layer.dtype()), tensor.WithShape(1)), nil
	}
	state, err := stateOf(values[len(o.inputs)])
	if err != nil {
		return nil, err
	}
	return state.evaluate(o, slotKey{op: o.id}, values[:len(o.inputs)])
}

// unread reports whether this is a gradient that nobody asked for. Backpropagate
// builds one for every input, and gives a Deriv to each node whose gradient it uses.
// Asking the graph for readers instead would race, since its look-ups write.
func (o *nodeOp) unread() bool { return o.gradientOf != nil && o.gradientOf.Deriv() == nil }

// DiffWRT includes the token, so that Grad accepts all of a graph's Inputs.
func (o *nodeOp) DiffWRT(inputs int) []bool {
	wrt := make([]bool, inputs)
	for i := range wrt {
		wrt[i] = o.step.kind != masked || i != 1
	}
	return wrt
}

func (o *nodeOp) SymDiff(inputs gorgonia.Nodes, output, grad *gorgonia.Node) (grads gorgonia.Nodes, err error) {
	defer catchPanic(&err)

	o.layer.differentiated.Store(true)
	token := inputs[len(o.inputs)]
	byBackpropagate := output.Deriv() == grad
	grads = make(gorgonia.Nodes, o.Arity())
	grads[len(o.inputs)] = token // which is zero

	built, err := differentiate(o.layer, o.step, inputs, output, grad,
		func(s step, target int, operands ...*gorgonia.Node) (*gorgonia.Node, error) {
			gradient := newNodeOp(o.layer, s)
			if byBackpropagate && target != noInput {
				gradient.gradientOf = inputs[target]
			}
			return gradient.apply(operands, token)
		})
	copy(grads, built)
	return grads, err
}

// DoDiff adds to the inputs' gradients, for a LispMachine.
func (o *nodeOp) DoDiff(_ gorgonia.ExecutionContext, inputs gorgonia.Nodes, output *gorgonia.Node) (err error) {
	defer catchPanic(&err)

	values := make([]gorgonia.Value, len(o.inputs))
	for i := range values {
		values[i] = inputs[i].Value()
	}
	state, err := stateOf(inputs[len(values)].Value())
	if err != nil {
		return err
	}
	grad, err := output.Grad()
	if err != nil {
		return err
	}
	// Nothing told the first forward run that a gradient would follow.
	o.layer.differentiated.Store(true)
	if o.step.kind == layerOutput && o.layer.problem.Rectify && !state.hasMask(o.layer) {
		if _, err := state.evaluate(o, slotKey{op: o.id}, values); err != nil {
			return err
		}
	}

	key := slotKey{op: o.id}
	grads, err := differentiate(o.layer, o.step, values, output.Value(), grad,
		func(s step, _ int, operands ...gorgonia.Value) (gorgonia.Value, error) {
			key.part++
			return state.evaluate(newNodeOp(o.layer, s), key, operands)
		})
	if err != nil {
		return err
	}
	for i, g := range grads {
		sum, err := inputs[i].Grad()
		if err == nil {
			err = accumulate(sum, g)
		}
		if err != nil {
			return errors.Wrapf(err, "adding to the gradient of %q", inputs[i].Name())
		}
	}
	return nil
}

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
