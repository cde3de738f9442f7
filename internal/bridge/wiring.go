package bridge

import (
	"slices"

	"gorgonia.org/gorgonia"
)

// Inputs returns a node's inputs in order. For one of our ops, these are its function's inputs alone.
func Inputs(n *gorgonia.Node) gorgonia.Nodes {
	if o, ok := n.Op().(*Op); ok {
		return Children(n)[:len(o.sources)]
	}
	return Children(n)
}

// wiring is a graph's edges, without those of gradients that nobody reads.
type wiring struct {
	nodes           gorgonia.Nodes // each after its inputs
	inputs, readers map[*gorgonia.Node]gorgonia.Nodes
	ours            map[*gorgonia.Node]bool // our nodes, and Gorgonia's sums of them
	resident        map[*gorgonia.Node]bool // those of ours whose results the host does not need
}

func newWiring(g *gorgonia.ExprGraph) *wiring {
	w := &wiring{
		nodes:  g.AllNodes(),
		inputs: map[*gorgonia.Node]gorgonia.Nodes{}, readers: map[*gorgonia.Node]gorgonia.Nodes{},
		ours: map[*gorgonia.Node]bool{}, resident: map[*gorgonia.Node]bool{},
	}
	for _, n := range w.nodes {
		o, isOp := n.Op().(*Op)
		if isOp && o.Unread() {
			continue
		}
		inputs := Inputs(n)
		w.inputs[n] = inputs
		w.ours[n] = isOp ||
			isSum(n) && w.ours[inputs[0]] && w.ours[inputs[1]] && slices.Equal(inputs[0].Shape(), inputs[1].Shape())
		for _, input := range inputs {
			w.readers[input] = append(w.readers[input], n)
		}
	}
	needsHost := func(reader *gorgonia.Node) bool { return !w.ours[reader] || isSum(reader) && !w.resident[reader] }
	for _, n := range slices.Backward(w.nodes) {
		w.resident[n] = w.ours[n] && len(w.readers[n]) > 0 &&
			!slices.ContainsFunc(w.readers[n], needsHost) && !slices.ContainsFunc(n.DerivOf(), (*gorgonia.Node).IsVar)
	}
	return w
}

// isSum reports whether a node is gorgonia.Add, which is also what Backpropagate puts
// where a node has two readers. The op's type is not exported, so this goes by what it prints.
func isSum(n *gorgonia.Node) bool { return n.Op() != nil && n.Op().String() == "+ false" }
