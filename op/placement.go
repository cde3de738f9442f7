package op

import (
	"slices"

	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/engine"
	"gorgonia.org/gorgonia"
)

// placement says which results stay on a GPU, and which layers "auto" keeps off it.
type placement struct {
	nodes int             // that the graph had when it was made
	stays map[uint64]bool // by op
	onCPU map[*layerSpec]bool
}

// place brings the placement up to date before a layer's output is computed.
//
// It reads the graph, which is safe only because the caller is running it. A clone's
// graph is unknown, so there no result stays, and each layer is judged alone.
func (g *graphState) place(o *nodeOp) {
	graph := g.graph.Value()
	if graph != nil && len(graph.AllNodes()) != g.nodes {
		g.placement = newPlanner(graph).plan()
	}
	if _, judged := g.onCPU[o.layer]; !judged {
		var alone region
		alone.add(o, func(int) bool { return true }, true)
		if g.onCPU == nil {
			g.onCPU = map[*layerSpec]bool{}
		}
		g.onCPU[o.layer] = alone.prefersCPU()
	}
}

// region is layers between which tensors need no copy, and which so run on one device.
type region struct {
	cpu, gpu float64 // estimated seconds
	pinned   bool    // to the GPU
	merged   *region
}

func (r *region) root() *region {
	for r.merged != nil {
		r = r.merged
	}
	return r
}

// add counts an op, with the inputs that it uploads and whether it downloads its result.
func (r *region) add(o *nodeOp, uploads func(input int) bool, downloads bool) {
	l, work := o.layer, o.step.work
	// The estimate depends on the thread count, which a deterministic layer must not.
	r.pinned = r.pinned || !l.auto || l.request != nil && l.request.Deterministic
	for i, shape := range append(slices.Clone(o.step.inputs), o.step.result) {
		bytes := shape.TotalSize() * l.typ.Size()
		work.Bytes += bytes
		if isResult := i == len(o.sources); isResult && downloads || !isResult && uploads(i) {
			r.gpu += engine.CopySeconds(bytes)
		}
	}
	r.cpu += work.Seconds(cpu.Open())
	r.gpu += work.Seconds(l.device)
}

func (r *region) prefersCPU() bool { return !r.pinned && r.cpu < r.gpu }

// planner finds a graph's placement.
type planner struct {
	graph   *gorgonia.ExprGraph
	inputs  map[*gorgonia.Node]gorgonia.Nodes // without the token, or a gradient's unread last child
	readers map[*gorgonia.Node]gorgonia.Nodes
	ours    map[*gorgonia.Node]bool // our nodes, and Gorgonia's sums of them
	stays   map[*gorgonia.Node]bool
	regions map[*layerSpec]*region
}

func newPlanner(g *gorgonia.ExprGraph) *planner {
	p := &planner{
		graph: g, inputs: map[*gorgonia.Node]gorgonia.Nodes{}, readers: map[*gorgonia.Node]gorgonia.Nodes{},
		ours: map[*gorgonia.Node]bool{}, stays: map[*gorgonia.Node]bool{}, regions: map[*layerSpec]*region{},
	}
	// A graph lists a node after its inputs.
	for _, n := range g.AllNodes() {
		var inputs gorgonia.Nodes
		for children := g.From(n.ID()); children.Next(); {
			inputs = append(inputs, children.Node().(*gorgonia.Node))
		}
		if o, ok := n.Op().(*nodeOp); ok {
			if o.unread() {
				continue
			}
			inputs, p.ours[n] = inputs[:len(o.sources)], true
		} else {
			p.ours[n] = isSum(n) && p.ours[inputs[0]] && p.ours[inputs[1]] && slices.Equal(inputs[0].Shape(), inputs[1].Shape())
		}
		p.inputs[n] = inputs
		for _, input := range inputs {
			p.readers[input] = append(p.readers[input], n)
		}
	}
	for _, n := range slices.Backward(g.AllNodes()) {
		needsHost := func(reader *gorgonia.Node) bool { return !p.ours[reader] || isSum(reader) && !p.stays[reader] }
		p.stays[n] = p.ours[n] && len(p.readers[n]) > 0 &&
			!slices.ContainsFunc(p.readers[n], needsHost) && !slices.ContainsFunc(n.DerivOf(), (*gorgonia.Node).IsVar)
	}
	return p
}

// isSum reports whether a node is gorgonia.Add, which is also what Backpropagate puts
// where a node has two readers. Its op's type is not exported.
func isSum(n *gorgonia.Node) bool { return n.Op() != nil && n.Op().String() == "+ false" }

func (p *planner) plan() placement {
	result := placement{nodes: len(p.graph.AllNodes()), stays: map[uint64]bool{}, onCPU: map[*layerSpec]bool{}}
	var ops []*gorgonia.Node
	for _, n := range p.graph.AllNodes() {
		if o, ok := n.Op().(*nodeOp); ok && p.ours[n] {
			result.stays[o.id] = p.stays[n]
			if !o.layer.device.Info().Host {
				ops = append(ops, n)
				p.join(entry(p.regions, o.layer), p.inputs[n])
			}
		}
	}

	type upload struct {
		layer *layerSpec
		of    *gorgonia.Node
	}
	counted := map[upload]bool{}
	for _, n := range ops {
		o := n.Op().(*nodeOp)
		p.regions[o.layer].root().add(o, func(i int) bool {
			u := upload{o.layer, p.inputs[n][i]}
			first := !counted[u]
			counted[u] = true
			return first && !p.stays[u.of]
		}, !p.stays[n])
	}
	for l, r := range p.regions {
		result.onCPU[l] = r.root().prefersCPU()
	}
	return result
}

// join merges a region with those whose results it reads in place.
func (p *planner) join(r *region, inputs gorgonia.Nodes) {
	for _, input := range inputs {
		o, isOp := input.Op().(*nodeOp)
		switch {
		case !p.stays[input]:
		case !isOp:
			p.join(r, p.inputs[input])
		case p.regions[o.layer] != nil && p.regions[o.layer].root() != r.root():
			r.root().merged = p.regions[o.layer].root()
		}
	}
}
