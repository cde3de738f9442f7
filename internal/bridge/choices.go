package bridge

import (
	"github.com/findconv/findconv/internal/engine"
	"gorgonia.org/gorgonia"
)

// Solvers calls visit for each of our convolutions in a graph, in the order in which they
// were built, with what its passes are using.
func Solvers(g *gorgonia.ExprGraph, visit func(n *gorgonia.Node, passes []engine.Found)) {
	state := stateOfGraph(g)
	if state == nil {
		return
	}
	state.mu.Lock()
	defer state.mu.Unlock()
	for _, n := range g.AllNodes() {
		o, ok := n.Op().(*Op)
		switch {
		case !ok || !o.IsOutput() || o.Layer.Options == nil:
		case state.published != nil:
			visit(n, state.published[o.Layer])
		default:
			visit(n, state.layer(o.Layer).runner.Convolutions())
		}
	}
}

// Publisher returns a function with which a whole-graph machine tells Solvers what its
// last run of a graph used. The map must not change afterwards.
func Publisher(g *gorgonia.ExprGraph) func(passes map[*Layer][]engine.Found) {
	state := stateOfGraph(g)
	return func(passes map[*Layer][]engine.Found) {
		if state != nil {
			state.mu.Lock()
			defer state.mu.Unlock()
			state.published = passes
		}
	}
}
