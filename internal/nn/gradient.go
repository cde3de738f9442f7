package nn

import (
	"slices"

	"github.com/findconv/findconv/internal/ir"
	"github.com/pkg/errors"
)

// ErrNoGradient means that a function cannot be differentiated.
var ErrNoGradient = errors.New(
	"it has no gradient of its own, so no gradient of a gradient can pass through this layer")

type (
	// Term is whatever stands for a tensor while gradients are put together, such as a graph's node.
	Term any
	// Applier adds a function to the caller's graph, or runs it.
	Applier func(f *Function, inputs ...Term) Term
)

// derivative says how to get a function's gradients.
type derivative struct {
	// constant marks the inputs whose gradient is zero, such as one that only sets a mask.
	constant  []bool
	gradients func(apply Applier, inputs []Term, grad Term) []Term
}

// Gradients returns those of the inputs, given that of the result. They are nil for inputs that are not Differentiable.
func (f *Function) Gradients(apply Applier, inputs []Term, grad Term) ([]Term, error) {
	d, err := f.derivative()
	if err != nil {
		return nil, err
	}
	return d.gradients(apply, inputs, grad), nil
}

// Differentiable reports whether the result changes smoothly with an input, as far as is known.
func (f *Function) Differentiable(input int) bool {
	d, _ := f.derivative()
	return d.constant == nil || !d.constant[input]
}

// withGradients replaces the derived gradients with ones written by hand.
func (f *Function) withGradients(gradients func(apply Applier, inputs []Term, grad Term) []Term) *Function {
	f.derivative = func() (derivative, error) { return derivative{gradients: gradients}, nil }
	return f
}

// derive makes a function for each input's gradient, which computes again whatever it
// needs of f. On a machine that sees the whole graph, those values merge with f's own.
func (f *Function) derive() (derivative, error) {
	all := append(slices.Clone(f.Inputs), f.Result)
	gradient := len(f.Inputs)
	functions, reads := make([]*Function, len(f.Inputs)), make([][]int, len(f.Inputs))
	d := derivative{constant: make([]bool, len(f.Inputs))}
	for i := range f.Inputs {
		var failure error
		full := f.Layer.function("", all, func(c *tracer, in []*ir.Value) *ir.Value {
			result := c.inline(f, in)
			of, err := backpropagate(result, in[gradient], in[i])
			failure = err
			if of == nil {
				return in[i].Filled(0)
			}
			return of
		})
		if failure != nil {
			return derivative{}, failure
		}
		reads[i] = full.reads()
		d.constant[i] = !slices.Contains(reads[i], gradient)
		if !d.constant[i] && !full.returnsInput() {
			functions[i] = full.restrict(reads[i])
		}
	}
	d.gradients = func(apply Applier, inputs []Term, grad Term) []Term {
		grads, terms := make([]Term, len(inputs)), append(slices.Clone(inputs), grad)
		for i, function := range functions {
			switch {
			case function != nil:
				grads[i] = apply(function, pick(terms, reads[i])...)
			case !d.constant[i]:
				grads[i] = grad
			}
		}
		return grads
	}
	return d, nil
}

// inline computes another function of the same layer. Inputs that it does not read may be nil.
func (c *tracer) inline(f *Function, inputs []*ir.Value) *ir.Value {
	body := f.Body(c.training)
	if body.State != nil {
		c.State = c.graph.InputLike(StateInput, body.State)
	}
	return body.Inline(c.graph, c.State, inputs, nil).Result
}

// reads lists the inputs that the function's result depends on, in either mode.
func (f *Function) reads() (inputs []int) {
	for _, training := range []bool{true, false} {
		for _, v := range ir.Needed(f.Body(training).Result) {
			if v.Kind == ir.Input && v.Index != StateInput {
				inputs = append(inputs, v.Index-StateInput-1)
			}
		}
	}
	slices.Sort(inputs)
	return slices.Compact(inputs)
}

func (f *Function) returnsInput() bool {
	return f.Body(true).Result.Kind == ir.Input && f.Body(false).Result.Kind == ir.Input
}

// restrict returns a gradient as a function of just the inputs that it reads, so that the others
// need not be kept for it.
func (f *Function) restrict(reads []int) *Function {
	return f.Layer.function("gradient", pick(f.Inputs, reads), func(c *tracer, in []*ir.Value) *ir.Value {
		all := make([]*ir.Value, len(f.Inputs))
		for i, input := range reads {
			all[input] = in[i]
		}
		return c.inline(f, all)
	})
}

func pick[T any](all []T, places []int) []T {
	picked := make([]T, len(places))
	for i, place := range places {
		picked[i] = all[place]
	}
	return picked
}
