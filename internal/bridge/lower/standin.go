package lower

import (
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"gorgonia.org/gorgonia"
)

// standIn is a layer of package nn in the place of one of Gorgonia's ops that has an op for its gradient.
type standIn struct {
	*nn.Layer
	owner any // the same for the output and the gradient
	// evaluating is the mode, and state the running statistics that it may need.
	evaluating bool
	state      *ir.Value
	// track, unless nil, is given the value that the output saves.
	track func(saved *ir.Value)
}

// standInFor makes the stand-in for an op with the input x. The node is the op's or its gradient's, which has
// the same settings. It panics as a rule does.
type standInFor func(g *Graph, n *gorgonia.Node, x *ir.Value) standIn

func (s standIn) apply(g *Graph, f *nn.Function, state *ir.Value, inputs ...*ir.Value) nn.Body {
	return g.inline(s.Layer, s.owner, f.Body(!s.evaluating), state, inputs...)
}

func output(build standInFor) rule {
	return func(g *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
		s := build(g, n, inputs[0])
		body := s.apply(g, s.Output, s.state, inputs[0])
		if s.track != nil {
			s.track(body.Saved)
		}
		return body.Result
	}
}

// gradient returns the rule of a node whose first input is x, and whose last is the gradient of the op's output.
// It builds the output again, which gives the same values, so it needs no state from the output's node.
func gradient(build standInFor) rule {
	return func(g *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
		x, dy := inputs[0], inputs[len(inputs)-1]
		s := build(g, n, x)
		saved := s.apply(g, s.Output, s.state, x).Saved
		apply := func(f *nn.Function, terms ...nn.Term) nn.Term {
			values := make([]*ir.Value, len(terms))
			for i, term := range terms {
				values[i] = term.(*ir.Value)
			}
			return s.apply(g, f, saved, values...).Result
		}
		gradients, err := s.Output.Gradients(apply, []nn.Term{x}, dy)
		if err != nil {
			return nil
		}
		return gradients[0].(*ir.Value)
	}
}

// outputNode returns the node of an op, given that or its gradient's, whose inputs are x, the output and dy.
func outputNode(n *gorgonia.Node) *gorgonia.Node {
	if n.Op().Arity() == 3 {
		return child(n, 1)
	}
	return n
}

func dropout(g *Graph, n *gorgonia.Node, x *ir.Value) standIn {
	n = outputNode(n)
	probability, training := setting[float64](n, "probability"), field[bool](n, "isTraining")
	if !(probability >= 0 && probability <= 1) {
		panic("the probability is not between 0 and 1")
	}
	return standIn{
		Layer: nn.Dropout(x.Type, x.Shape, probability), owner: n,
		evaluating: !g.training(func() bool { return *training }),
	}
}
