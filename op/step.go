package op

import (
	"github.com/findconv/findconv/internal/conv"
	"gorgonia.org/tensor"
)

// step is one computation of a layer or of its derivatives. The derivatives of
// every step are steps, which is what gives gradients of gradients.
type step struct {
	kind stepKind
	pass conv.Pass // of a barePass
}

type stepKind uint8

const (
	layerOutput stepKind = iota // of the input, the filter and the bias, with the activation
	barePass                    // of a pass's two operands
	masked                      // a gradient times the activation's slope; its second input, the layer's output, orders it
	biasSum                     // a gradient summed over all but its channels
	biasSpread                  // the transpose of biasSum
)

func (l *layer) describe(s step) string {
	if s.kind == barePass {
		return l.name + " " + l.userPass(s.pass).String()
	}
	return l.name + [...]string{masked: " activation gradient", biasSum: " bias gradient", biasSpread: " bias spread"}[s.kind]
}

func (l *layer) passOf(s step) conv.Pass {
	if s.kind == layerOutput {
		return l.problem.Pass
	}
	return s.pass
}

// shapes returns the shapes of a step's inputs and result.
func (l *layer) shapes(s step) (inputs []tensor.Shape, result tensor.Shape) {
	switch output := l.outputShape(); s.kind {
	case masked:
		return []tensor.Shape{output, output}, output
	case biasSum:
		return []tensor.Shape{output}, l.biasShape
	case biasSpread:
		return []tensor.Shape{l.biasShape}, output
	}
	pass := l.passOf(s)
	for _, role := range pass.Operands() {
		inputs = append(inputs, l.shape(role))
	}
	if s.kind == layerOutput && l.problem.Bias {
		inputs = append(inputs, l.biasShape)
	}
	return inputs, l.shape(pass.Result())
}

// noInput is the target of a step that is not itself the gradient of an input.
const noInput = -1

// applier adds a step to a graph, or runs it. Its result is the gradient of input target.
type applier[V any] func(s step, target int, inputs ...V) (V, error)

// differentiate returns the gradients of a step's leading inputs, given that of its
// result. It serves both nodes and values. The inputs left out have no gradient.
func differentiate[V any](l *layer, s step, inputs []V, result, grad V, apply applier[V]) (grads []V, err error) {
	add := func(s step, inputs ...V) {
		if err == nil {
			var g V
			g, err = apply(s, len(grads), inputs...)
			grads = append(grads, g)
		}
	}
	switch s.kind {
	case masked:
		add(s, grad, inputs[1])
	case biasSum:
		add(step{kind: biasSpread}, grad)
	case biasSpread:
		add(step{kind: biasSum}, grad)
	default:
		if s.kind == layerOutput && l.problem.Rectify {
			grad, err = apply(step{kind: masked}, noInput, grad, result)
		}
		pass := l.passOf(s)
		var tensors [3]V
		tensors[pass.Operands()[0]], tensors[pass.Operands()[1]], tensors[pass.Result()] = inputs[0], inputs[1], grad
		for _, role := range pass.Operands() {
			other := conv.PassFor(role)
			add(step{barePass, other}, tensors[other.Operands()[0]], tensors[other.Operands()[1]])
		}
		if s.kind == layerOutput && l.problem.Bias {
			add(step{kind: biasSum}, grad)
		}
	}
	return grads, err
}
