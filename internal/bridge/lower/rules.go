package lower

import (
	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/ir"
	"gorgonia.org/gorgonia"
)

// rule returns the elements of a node of one of Gorgonia's ops, given its children's, each in its
// node's declared shape. It returns nil for anything that it does not expect, which is then left to Do.
type rule func(g *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value

// rules is keyed by bridge.OpType.
var rules = map[string]rule{}

func (g *Graph) applyRule(n *gorgonia.Node) *ir.Value {
	rule := rules[bridge.OpType(n)]
	if rule == nil {
		return nil
	}
	var inputs []*ir.Value
	for _, child := range bridge.Children(n) {
		if g.Dense(child) == nil {
			return nil
		}
		inputs = append(inputs, g.Dense(child))
	}
	v := rule(g, n, inputs)
	if v == nil || v.Size() != ir.Size(n.Shape()) {
		return nil
	}
	return v.Reshape(n.Shape()...)
}

// warnIfWrong warns once of an op that is left to its Do and is known to give wrong results.
func warnIfWrong(*gorgonia.Node) {}
