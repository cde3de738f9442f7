package op

import (
	"github.com/findconv/findconv/internal/engine"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

var errNoGradient = errors.New("it has no gradient of its own, so no gradient of a gradient can pass through this layer")

// DiffWRT includes the token, so that Grad accepts all of a graph's Inputs.
func (o *nodeOp) DiffWRT(inputs int) []bool {
	wrt := make([]bool, inputs)
	for i := range wrt {
		wrt[i] = i <= len(o.sources)
	}
	return wrt
}

// SymDiff builds the inputs' gradients, for Grad and Backpropagate.
func (o *nodeOp) SymDiff(children gorgonia.Nodes, output, grad *gorgonia.Node) (grads gorgonia.Nodes, err error) {
	defer explain(o.String(), &err)
	if o.step.gradients == nil {
		return nil, errNoGradient
	}
	o.layer.differentiated.Store(true)
	inputs, token, layerOutput := children[:len(o.sources)], children[len(o.sources)], output
	if !o.isOutput {
		layerOutput = children[len(o.sources)+1]
	}

	built := o.step.gradients(func(s *step, operands ...term) (n term) {
		if err == nil {
			n, err = (&nodeOp{layer: o.layer, step: s}).apply(convert[*gorgonia.Node](operands), token, layerOutput)
		}
		return n
	}, convert[term](inputs), grad)
	if err != nil {
		return nil, err
	}

	grads = make(gorgonia.Nodes, o.Arity())
	grads[len(inputs)] = token // which is zero
	byBackpropagate := output.Deriv() == grad
	for i, n := range convert[*gorgonia.Node](built) {
		if grads[i] = n; byBackpropagate && n != grad {
			n.Op().(*nodeOp).gradientOf = inputs[i]
		}
	}
	return grads, nil
}

// DoDiff adds to the inputs' gradients, for a LispMachine.
func (o *nodeOp) DoDiff(_ gorgonia.ExecutionContext, children gorgonia.Nodes, output *gorgonia.Node) (err error) {
	defer explain(o.String(), &err)
	if o.step.gradients == nil {
		return errNoGradient
	}
	o.layer.differentiated.Store(true)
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

// backward runs a step's gradients at once, and adds them to the sums.
func (g *graphState) backward(o *nodeOp, values []gorgonia.Value, grad gorgonia.Value, sums []gorgonia.Value) error {
	values = g.settle(o, values)
	g.mu.Lock()
	defer g.mu.Unlock()
	state := g.layer(o.layer)
	state.expireOperands()
	inputs, err := g.operands(o, values)
	if err != nil {
		return err
	}
	// No node gives the result's gradient, so it borrows an ID that none has.
	resultGrad, err := g.operand(o.layer, source{id: -int64(o.id)}, grad, o.step.result)
	if err != nil {
		return err
	}

	key := resultKey{op: o.id}
	run := func(s *step, operands ...term) term {
		key.part++
		result := entry(g.results, key)
		if err == nil {
			err = state.run(s, convert[*engine.Array](operands), result, false)
		}
		return result
	}
	if o.isOutput && state.unsaved { // nothing told the first run that a gradient would follow
		run(o.step, convert[term](inputs)...)
	}
	for i, array := range convert[*engine.Array](o.step.gradients(run, convert[term](inputs), resultGrad)) {
		if err != nil {
			break
		}
		err = accumulate(valuesOf(o.layer.typ), sums[i], o.step.inputs[i], array)
	}
	return err
}

func accumulate(values elementwise, sum gorgonia.Value, shape tensor.Shape, addend *engine.Array) error {
	ordered, err := addend.Host()
	if err != nil {
		return err
	}
	v, err := values.view(sum, shape, false)
	if err == nil {
		v.add(ordered)
	}
	return err
}

// convert turns terms into what they are, and back.
func convert[To, From any](from []From) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = any(v).(To)
	}
	return to
}
