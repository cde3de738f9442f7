package op

import (
	"slices"

	"gorgonia.org/gorgonia"
)

// survey is what a graph's wiring means for its ops. It refers to nodes by number alone.
// A clone's graph is unknown, so its survey is empty, which is the cautious answer to everything.
type survey struct {
	nodes     int   // that the graph had, or 0 for a clone
	variables []int // places in AllNodes

	// overwritten holds the nodes that Gorgonia may write in place while we still need them.
	overwritten map[int64]bool

	stays map[uint64]int64   // ops whose results need not come to the host, with their nodes
	sums  map[[2]int64]int64 // Gorgonia's sums of such nodes, by their operands
	onCPU map[*layerSpec]bool

	// reshapes holds the op behind each Reshape whose elements need not go up again.
	reshapes map[int64]uint64
}

// updateSurvey reads the graph, which is safe only because the caller is running it.
func (g *graphState) updateSurvey() {
	if graph := g.graph.Value(); graph != nil && len(graph.AllNodes()) != g.nodes {
		g.survey = newWiring(graph).survey()
	}
}

// wiring is a graph's edges, without the token, a gradient's unread last child, or unread gradients.
type wiring struct {
	nodes           gorgonia.Nodes // each after its inputs
	inputs, readers map[*gorgonia.Node]gorgonia.Nodes
	ours            map[*gorgonia.Node]bool // our nodes, and Gorgonia's sums of them
	stays           map[*gorgonia.Node]bool
}

func newWiring(g *gorgonia.ExprGraph) *wiring {
	w := &wiring{
		nodes: g.AllNodes(), inputs: map[*gorgonia.Node]gorgonia.Nodes{}, readers: map[*gorgonia.Node]gorgonia.Nodes{},
		ours: map[*gorgonia.Node]bool{}, stays: map[*gorgonia.Node]bool{},
	}
	for _, n := range w.nodes {
		var inputs gorgonia.Nodes
		for children := g.From(n.ID()); children.Next(); {
			inputs = append(inputs, children.Node().(*gorgonia.Node))
		}
		if o, ok := n.Op().(*nodeOp); ok {
			if o.unread() {
				continue
			}
			inputs, w.ours[n] = inputs[:len(o.sources)], true
		} else {
			w.ours[n] = isSum(n) && w.ours[inputs[0]] && w.ours[inputs[1]] && slices.Equal(inputs[0].Shape(), inputs[1].Shape())
		}
		w.inputs[n] = inputs
		for _, input := range inputs {
			w.readers[input] = append(w.readers[input], n)
		}
	}
	needsHost := func(reader *gorgonia.Node) bool { return !w.ours[reader] || isSum(reader) && !w.stays[reader] }
	for _, n := range slices.Backward(w.nodes) {
		w.stays[n] = w.ours[n] && len(w.readers[n]) > 0 &&
			!slices.ContainsFunc(w.readers[n], needsHost) && !slices.ContainsFunc(n.DerivOf(), (*gorgonia.Node).IsVar)
	}
	return w
}

// isSum reports whether a node is gorgonia.Add, which is also what Backpropagate puts
// where a node has two readers. The op's type is not exported, so this goes by what it prints.
func isSum(n *gorgonia.Node) bool { return n.Op() != nil && n.Op().String() == "+ false" }

func isReshape(n *gorgonia.Node) bool { return opType(n) == "gorgonia.reshapeOp" }

func (w *wiring) survey() survey {
	s := survey{nodes: len(w.nodes), stays: map[uint64]int64{}, sums: map[[2]int64]int64{}, onCPU: w.onCPU()}
	s.overwritten, s.reshapes = w.overwritten(), map[int64]uint64{}
	for i, n := range w.nodes {
		o, isOp := n.Op().(*nodeOp)
		switch {
		case n.IsVar():
			s.variables = append(s.variables, i)
		case w.stays[n] && isOp:
			s.stays[o.id] = n.ID()
		case w.stays[n]:
			s.sums[[2]int64{w.inputs[n][0].ID(), w.inputs[n][1].ID()}] = n.ID()
		case isOp:
			for _, reshape := range w.privateReshapes(n) {
				s.reshapes[reshape.ID()] = o.id
			}
		}
	}
	return s
}

// privateReshapes returns the Reshapes of a node, and theirs, if no other op of Gorgonia's
// sees that memory, and so could change it.
func (w *wiring) privateReshapes(n *gorgonia.Node) gorgonia.Nodes {
	views := gorgonia.Nodes{n}
	for i := 0; i < len(views); i++ {
		for _, reader := range w.readers[views[i]] {
			if isReshape(reader) {
				views = append(views, reader)
			} else if _, isOp := reader.Op().(*nodeOp); !isOp {
				return nil
			}
		}
	}
	return views[1:]
}
