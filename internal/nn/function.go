// Package nn defines layers, and their derivatives, as graphs of package ir. It knows no Gorgonia.
//
// Most layers are a plain function of ir values given to NewLayer, which derives their
// gradients of every order. One that should not be computed again for its gradients,
// such as a pooling, saves a value and writes them by hand.
package nn

import (
	"sync"
	"sync/atomic"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
)

// Layer is one use of a layer in a model. It is safe for concurrent use.
type Layer struct {
	Name   string
	Type   conv.Type
	Output *Function

	// Options is nil unless the layer is a convolution.
	Options *engine.Options
	// Running is nil unless the layer keeps running statistics.
	Running *Running
	// HasMode says that the layer differs between training and evaluation.
	HasMode bool

	evaluating atomic.Bool
}

// NewLayer returns a layer without state that computes a function of inputs of the given shapes.
func NewLayer(name string, t conv.Type, inputs [][]int, compute func(inputs ...*ir.Value) *ir.Value) *Layer {
	l := &Layer{Name: name, Type: t}
	l.Output = l.function("", inputs, func(_ *tracer, in []*ir.Value) *ir.Value { return compute(in...) })
	return l
}

// SetTraining sets the mode of the next run.
func (l *Layer) SetTraining(training bool) { l.evaluating.Store(!training && l.HasMode) }

// Training returns the mode. A layer without one is always training.
func (l *Layer) Training() bool { return !l.evaluating.Load() }

// Function computes one tensor of a layer: its output, or a derivative. Derivatives are
// functions too, which is what gives gradients of gradients.
type Function struct {
	Layer  *Layer
	Name   string // empty for the layer's output
	Inputs [][]int
	Result []int
	// Part says that the result is a part of the one input, whose other parts will be wanted too.
	// If they are wanted on the host, one download serves them all.
	Part bool

	training, evaluation func() Body
	derivative           func() (derivative, error)
	programs             sync.Map // from variant to *engine.Program
}

// Body is a function in one mode, in a graph of its own.
//
// The graph's input number StateInput is the layer's state: for the output its running
// statistics, and for a derivative what the output saved. The function's own inputs follow.
// Random values have the key 0, which must not change between an output and its derivatives.
type Body struct {
	Result *ir.Value
	// Saved is what the layer's derivatives need besides their inputs, or nil. It may be the result itself.
	Saved *ir.Value
	// State is that input, or nil if the body does not read it.
	State *ir.Value
}

// StateInput is the number of a body's input for the layer's state.
const StateInput = 0

// tracer is a body in the making.
type tracer struct {
	Body
	graph    *ir.Graph
	layer    *Layer
	training bool
}

// saved returns, in a derivative, what the layer's output saved.
func (c *tracer) saved() *ir.Value {
	c.State = c.graph.InputLike(StateInput, c.layer.Output.Body(c.training).Saved)
	return c.State
}

type definition = func(c *tracer, inputs []*ir.Value) *ir.Value

// function returns a function of the layer whose gradients are derived from its definition.
func (l *Layer) function(name string, inputs [][]int, define definition) *Function {
	trace := func(training bool) Body {
		c := &tracer{graph: new(ir.Graph), layer: l, training: training}
		values := make([]*ir.Value, len(inputs))
		for i, shape := range inputs {
			values[i] = c.graph.Input(StateInput+1+i, l.Type, shape)
		}
		c.Result = define(c, values)
		return c.Body
	}
	training := trace(true)
	f := &Function{Layer: l, Name: name, Inputs: inputs, Result: training.Result.Shape}
	f.training = func() Body { return training }
	f.evaluation = f.training
	if l.HasMode {
		f.evaluation = sync.OnceValue(func() Body { return trace(false) })
	}
	f.derivative = sync.OnceValues(f.derive)
	return f
}

// Body returns the function's graph for a mode. It must not be added to, since goroutines share it.
func (f *Function) Body(training bool) Body {
	if training {
		return f.training()
	}
	return f.evaluation()
}

// Inline builds a copy of the body in another graph, on the given state and inputs. It
// gives each of the body's other values to adjust first, as ir.Rewrite does; adjust may be nil.
func (b Body) Inline(g *ir.Graph, state *ir.Value, inputs []*ir.Value, adjust ir.Builder) Body {
	results := []*ir.Value{b.Result}
	if b.Saved != nil {
		results = append(results, b.Saved)
	}
	results = g.Rewrite(results, func(old *ir.Value, operands []*ir.Value) *ir.Value {
		switch {
		case old.Kind == ir.Input && old.Index == StateInput:
			return state
		case old.Kind == ir.Input:
			return inputs[old.Index-StateInput-1].Reshape(old.Shape...)
		case adjust != nil:
			return adjust(old, operands)
		}
		return nil
	})
	inlined := Body{Result: results[0], State: state}
	if b.Saved != nil {
		inlined.Saved = results[1]
	}
	return inlined
}
