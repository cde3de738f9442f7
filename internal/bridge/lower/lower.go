// Package lower translates a Gorgonia graph into a graph of package ir.
//
// Our own layers are inlined. Each of Gorgonia's ops that has a rule becomes the same
// arithmetic on our kernels. Any other op runs through its own Do, on the host.
package lower

import (
	"cmp"
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Config is a machine's settings, and what it keeps from one lowering of its graph to the next.
type Config struct {
	// Eval puts every layer in evaluation, whatever its own mode.
	Eval bool
	// Request and Precision apply where a layer has no option of its own.
	Request   find.Request
	Precision conv.Precision

	Frozen map[*gorgonia.Node]bool
	// Irregular holds nodes whose values have been seen not to fit their declared shape or type.
	// Gorgonia's ops that read them are left to their own Do.
	Irregular map[*gorgonia.Node]bool
	// Donors maps a batch norm's op to another graph's, whose running statistics it is to use.
	Donors map[gorgonia.Op]gorgonia.Op

	options map[any]*engine.Options
	keys    map[any]int
}

// Graph is a lowered graph. A value's origin is the place in Nodes of the node that it was built for.
type Graph struct {
	*ir.Graph
	Nodes gorgonia.Nodes
	// Inputs are those of the program, by index.
	Inputs []Input
	// Tracked lists the batch norms in training.
	Tracked []Tracked
	// Layers tells whose options a convolution has, if it is one of our own layers.
	Layers map[*engine.Options]*bridge.Layer

	config    *Config
	results   map[*gorgonia.Node]*result
	saved     map[any]*ir.Value // what a layer's output leaves for its gradients
	watchers  []func() bool
	leftWhole map[any]bool                                         // by sharedState
	reslices  map[*gorgonia.Node][]reslice                         // by reader
	readers   map[*gorgonia.Node]map[*gorgonia.Node]gorgonia.Nodes // the index of differentiated
}

// Input is a program's input: a variable or a constant tensor, or else running statistics.
type Input struct {
	Value *ir.Value
	Node  *gorgonia.Node
	// CopyTo gives an array the statistics, and reports whether it had others.
	CopyTo func(*engine.Array) (changed bool, err error)
}

// Tracked is running statistics that each run must move towards a batch's.
type Tracked struct {
	Batch *ir.Value
	// Either we hold the statistics, or Update changes them on the host.
	Running nn.Tracking
	Update  func(batch *engine.Array) error
}

// result is what a node has become.
type result struct {
	// dense is its elements, or nil if it is not a tensor of floats. One of Gorgonia's
	// comparisons has zeros and ones here, whatever its declared type.
	dense *ir.Value
	// host is set if the node's value exists as one of Gorgonia's: a variable's, a constant's or the result of a Do.
	host *hostValue
}

// Sort lists the given nodes and all that they read, each after its inputs, and otherwise in the order of their making.
func Sort(roots gorgonia.Nodes) gorgonia.Nodes {
	seen := map[*gorgonia.Node]bool{}
	var nodes gorgonia.Nodes
	for pending := slices.Clone(roots); len(pending) > 0; {
		n := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !seen[n] {
			seen[n], nodes, pending = true, append(nodes, n), append(pending, bridge.Children(n)...)
		}
	}
	slices.SortStableFunc(nodes, func(a, b *gorgonia.Node) int { return cmp.Compare(a.ID(), b.ID()) })

	// IDs nearly give the order, but one of Gorgonia's shared constants has its ID from another graph.
	sorted := make(gorgonia.Nodes, 0, len(nodes))
	var visit func(n *gorgonia.Node)
	visit = func(n *gorgonia.Node) {
		if seen[n] {
			seen[n] = false
			for _, child := range bridge.Children(n) {
				visit(child)
			}
			sorted = append(sorted, n)
		}
	}
	for _, n := range nodes {
		visit(n)
	}
	return sorted
}

// Lower translates nodes that Sort has listed, with each layer in its present mode.
func Lower(nodes gorgonia.Nodes, config *Config) (*Graph, error) {
	g := &Graph{
		Graph: new(ir.Graph), Nodes: nodes, Layers: map[*engine.Options]*bridge.Layer{},
		config: config, results: map[*gorgonia.Node]*result{}, saved: map[any]*ir.Value{},
		readers: map[*gorgonia.Node]map[*gorgonia.Node]gorgonia.Nodes{},
	}
	g.keepPairsTogether()
	g.separateSlices()
	for i, n := range nodes {
		g.Origin = i
		if err := g.lower(n); err != nil {
			return nil, errors.WithMessagef(err, "node %q", n.Name())
		}
	}
	return g, nil
}

func (g *Graph) lower(n *gorgonia.Node) (err error) {
	defer bridge.Explain("lowering", &err)
	defer g.withOwnSlices(n)()
	o, isOurs := n.Op().(*bridge.Op)
	classes, isClasses := n.Op().(*bridge.Classes)
	switch {
	case n.IsVar() || IsConstant(n):
		g.results[n] = g.input(n)
	case IsStatement(n):
	case isClasses && bridge.Children(n)[0].IsVar():
		g.results[n] = &result{dense: g.classes(classes, bridge.Children(n)[0])}
	case isOurs:
		dense, err := g.layer(o, bridge.Inputs(n))
		g.results[n] = &result{dense: dense}
		return err
	default:
		if dense := g.applyRule(n); dense != nil {
			g.results[n] = &result{dense: dense}
		} else {
			g.results[n] = g.callDo(n)
		}
	}
	return nil
}

// IsConstant reports whether a node is from gorgonia.NewConstant.
func IsConstant(n *gorgonia.Node) bool {
	name := bridge.OpType(n)
	return name == "gorgonia.constantScalar" || name == "gorgonia.constantTensor"
}

// IsStatement reports whether a node is a Read or a Set, which have no value of their own.
func IsStatement(n *gorgonia.Node) bool {
	name := bridge.OpType(n)
	return name == "gorgonia.readOp" || name == "gorgonia.letOp"
}

func (g *Graph) input(n *gorgonia.Node) *result {
	r := &result{host: &hostValue{node: n}}
	t, isFloat := bridge.TypeOf(n.Dtype())
	shape := n.Shape()
	if !isFloat || ir.Size(shape) < 1 || g.config.Irregular[n] {
		return r
	}
	if IsConstant(n) && ir.Size(shape) == 1 {
		if v, err := bridge.ViewOf(t, n.Value(), shape, false); err == nil {
			r.dense = g.Constant(v.RowMajor(new(driver.Buffer), false).At(t, 0), t, shape)
			return r
		}
	}
	if IsConstant(n) || g.config.Frozen[n] {
		r.dense = g.FrozenInput(len(g.Inputs), t, shape)
	} else {
		r.dense = g.Input(len(g.Inputs), t, shape)
	}
	g.Inputs = append(g.Inputs, Input{Value: r.dense, Node: n})
	return r
}

// statistics returns running statistics as an input. It counts as frozen, since copyTo tells when it changes.
func (g *Graph) statistics(t conv.Type, shape []int, copyTo func(*engine.Array) (bool, error)) *ir.Value {
	v := g.FrozenInput(len(g.Inputs), t, shape)
	g.Inputs = append(g.Inputs, Input{Value: v, CopyTo: copyTo})
	return v
}

// Dense returns a node's elements, or nil if it is not a tensor of floats or a comparison of them.
func (g *Graph) Dense(n *gorgonia.Node) *ir.Value {
	if r := g.results[n]; r != nil {
		return r.dense
	}
	return nil
}

// watch makes the lowering hold only while a setting, such as an op's mode, reads as it does now.
func watch[T comparable](g *Graph, read func() T) T {
	now := read()
	g.watchers = append(g.watchers, func() bool { return read() == now })
	return now
}

// training returns the mode of a layer whose own mode can be read.
func (g *Graph) training(own func() bool) bool { return !g.config.Eval && watch(g, own) }

// Current reports whether the modes and slices of the graph's ops are still those that it was lowered with.
func (g *Graph) Current() bool {
	return !slices.ContainsFunc(g.watchers, func(holds func() bool) bool { return !holds() })
}

// Keys returns how many keys for random numbers a run must give.
func (c *Config) Keys() int { return len(c.keys) }

// key returns the number of the random key of a layer or an op.
func (c *Config) key(owner any) int {
	if c.keys == nil {
		c.keys = map[any]int{}
	}
	if _, known := c.keys[owner]; !known {
		c.keys[owner] = len(c.keys)
	}
	return c.keys[owner]
}
