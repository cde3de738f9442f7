package bridge

import (
	"sync"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/nn"
	"gorgonia.org/gorgonia"
)

// DiffWRT includes the state input, so that Grad accepts all of a graph's Inputs.
func (o *Op) DiffWRT(inputs int) []bool {
	wrt := make([]bool, inputs)
	for i := range wrt {
		wrt[i] = i == len(o.sources) || i < len(o.sources) && o.Function.Differentiable(i)
	}
	return wrt
}

// SymDiff builds the inputs' gradients, for Grad and Backpropagate.
func (o *Op) SymDiff(children gorgonia.Nodes, output, grad *gorgonia.Node) (grads gorgonia.Nodes, err error) {
	defer Explain("op."+o.String(), &err)
	grads, err = o.gradients(children, output, grad, func(int) bool { return true })
	if err != nil || output.Deriv() != grad { // it is not Backpropagate that asks
		return grads, err
	}
	for i, n := range grads[:len(o.sources)] {
		if n != nil && n != grad {
			n.Op().(*Op).gradientOf = children[i]
		}
	}
	return grads, nil
}

// gradients builds those of the wanted inputs, and no node that only the others need.
func (o *Op) gradients(
	children gorgonia.Nodes, output, grad *gorgonia.Node, wanted func(input int) bool,
) (gorgonia.Nodes, error) {
	o.Layer.differentiated.Store(true)
	inputs, state, layerOutput := children[:len(o.sources)], children[len(o.sources)], output
	if !o.IsOutput() {
		layerOutput = children[len(o.sources)+1]
	}

	// A term is a node, or a function that adds one when it is first called.
	var failure error
	nodeOf := func(term nn.Term) *gorgonia.Node {
		if add, ok := term.(func() *gorgonia.Node); ok {
			return add()
		}
		n, _ := term.(*gorgonia.Node)
		return n
	}
	postpone := func(f *nn.Function, terms ...nn.Term) nn.Term {
		return sync.OnceValue(func() (n *gorgonia.Node) {
			var operands gorgonia.Nodes
			for _, term := range terms {
				operands = append(operands, nodeOf(term))
			}
			if failure == nil {
				n, failure = (&Op{Layer: o.Layer, Function: f}).apply(operands, state, layerOutput)
			}
			return n
		})
	}
	terms, err := o.Function.Gradients(postpone, convert[nn.Term](inputs), grad)
	if err != nil {
		return nil, err
	}

	grads := make(gorgonia.Nodes, o.Arity())
	grads[len(inputs)] = state // the state input's value is zero, so it serves as its own gradient
	for i, term := range terms {
		if wanted(i) {
			grads[i] = nodeOf(term)
		}
	}
	return grads, failure
}

// DoDiff adds to the inputs' gradients, for a LispMachine.
func (o *Op) DoDiff(_ gorgonia.ExecutionContext, children gorgonia.Nodes, output *gorgonia.Node) (err error) {
	defer Explain("op."+o.String(), &err)
	o.Layer.differentiated.Store(true)
	state, err := stateOf(children[len(o.sources)].Value())
	if err != nil {
		return err
	}
	grad, err := output.Grad()
	if err != nil {
		return err
	}
	var inputs, sums []gorgonia.Value
	for _, n := range children[:len(o.sources)] {
		sum, err := n.Grad()
		if err != nil {
			return err
		}
		inputs, sums = append(inputs, n.Value()), append(sums, sum)
	}
	return state.backward(o, inputs, grad, sums)
}

// backward runs a function's gradients at once, and adds them to the sums.
func (g *graphState) backward(o *Op, values []gorgonia.Value, grad gorgonia.Value, sums []gorgonia.Value) error {
	values = g.fetchForeign(o, values)
	g.mu.Lock()
	defer g.mu.Unlock()
	layer := g.layer(o.Layer)
	layer.expireOperands()
	inputs, err := g.operands(o, values)
	if err != nil {
		return err
	}
	// No node gives the result's gradient, so it borrows an ID that none has.
	resultGrad, err := g.operand(o.Layer, source{id: -int64(o.id)}, grad, o.Function.Result)
	if err != nil {
		return err
	}

	key := resultKey{op: o.id}
	var failure error
	run := func(f *nn.Function, operands ...nn.Term) nn.Term {
		key.part++
		result := entry(g.results, key)
		if failure == nil {
			failure = layer.run(f, convert[*engine.Array](operands), result, download)
		}
		return result
	}
	if o.IsOutput() && layer.savedAtRisk { // nothing told the first run that a gradient would follow
		run(o.Function, convert[nn.Term](inputs)...)
	}
	grads, err := o.Function.Gradients(run, convert[nn.Term](inputs), resultGrad)
	if err != nil {
		return err
	}
	for i, array := range convert[*engine.Array](grads) {
		if failure == nil && array != nil {
			failure = accumulate(o.Layer.Type, sums[i], o.Function.Inputs[i], array)
		}
	}
	return failure
}

func accumulate(t conv.Type, sum gorgonia.Value, shape []int, addend *engine.Array) error {
	ordered, err := addend.Host()
	if err != nil {
		return err
	}
	v, err := ViewOf(t, sum, shape, false)
	if err == nil {
		v.Add(ordered)
	}
	return err
}

// convert turns terms into what they are, and back. A nil term becomes a nil pointer.
func convert[To, From any](from []From) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i], _ = any(v).(To)
	}
	return to
}
