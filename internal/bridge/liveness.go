package bridge

import "gorgonia.org/gorgonia"

// liveness records which results must reach the host, and which Gorgonia may overwrite.
// A clone's graph is unknown, so its liveness is empty, which is read as the cautious answer to everything.
type liveness struct {
	nodes     int   // how many the graph had when this was worked out, or 0 for a clone
	variables []int // the variables' indices in AllNodes

	overwritten map[int64]bool  // by node ID: Gorgonia may write it in place before our gradients have read it
	written     map[uint64]bool // by op ID: Gorgonia may write its result in place at some time

	resident map[uint64]int64          // from the ID of an op whose result can remain on a GPU, to its node's
	sums     map[[2]int64]*residentSum // by their operands' node IDs
	onCPU    map[*Layer]bool

	// reshapes maps a Reshape's node ID to the op whose result it shares, if a GPU's copy of that will serve for both.
	reshapes map[int64]uint64
}

// updateLiveness reads the graph, which is safe only because the caller is running it.
func (g *graphState) updateLiveness() {
	if graph := g.graph.Value(); graph != nil && len(graph.AllNodes()) != g.nodes {
		g.liveness = newWiring(graph).liveness()
	}
}

func (w *wiring) liveness() liveness {
	l := liveness{
		nodes: len(w.nodes), onCPU: w.onCPU(),
		resident: map[uint64]int64{}, sums: map[[2]int64]*residentSum{}, reshapes: map[int64]uint64{},
	}
	l.overwritten, l.written = w.overwritten()
	for i, n := range w.nodes {
		o, isOp := n.Op().(*Op)
		switch {
		case n.IsVar():
			l.variables = append(l.variables, i)
		case w.resident[n] && isOp:
			l.resident[o.id] = n.ID()
		case w.resident[n]:
			l.sums[[2]int64{w.inputs[n][0].ID(), w.inputs[n][1].ID()}] = &residentSum{node: n.ID()}
		case isOp:
			for _, reshape := range w.privateReshapes(n) {
				l.reshapes[reshape.ID()] = o.id
			}
		}
	}
	return l
}

// privateReshapes returns the Reshapes of a node, and theirs, if no other op of Gorgonia's
// sees that memory, and so could change it.
func (w *wiring) privateReshapes(n *gorgonia.Node) gorgonia.Nodes {
	views := gorgonia.Nodes{n}
	for i := 0; i < len(views); i++ {
		for _, reader := range w.readers[views[i]] {
			if OpType(reader) == "gorgonia.reshapeOp" {
				views = append(views, reader)
			} else if _, isOp := reader.Op().(*Op); !isOp {
				return nil
			}
		}
	}
	return views[1:]
}
