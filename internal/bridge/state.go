package bridge

import (
	"runtime"
	"sync"
	"unsafe"
	"weak"

	"github.com/findconv/findconv/internal/engine"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// stateName names the state input: a hidden variable that every one of our nodes reads.
// An op is not told which graph runs it, but Clone copies each variable's value, so this one's value tells.
const stateName = "findconv"

// stateInput returns a graph's state input, which it adds if need be. Its type is the
// first layer's, since some solvers take only one.
func stateInput(g *gorgonia.ExprGraph, dtype tensor.Dtype) *gorgonia.Node {
	n := findStateInput(g)
	if n == nil {
		value := gorgonia.WithValue(tensor.New(tensor.Of(dtype), tensor.WithShape(1)))
		n = gorgonia.NewVector(g, dtype, gorgonia.WithShape(1), gorgonia.WithName(stateName), value)
	}
	if state, err := stateOf(n.Value()); err == nil {
		state.graph = weak.Make(g)
	}
	return n
}

func findStateInput(g *gorgonia.ExprGraph) *gorgonia.Node {
	for _, n := range g.ByName(stateName) {
		if IsStateInput(n) {
			return n
		}
	}
	return nil
}

// IsStateInput reports whether a node is the hidden input that our layers add to a graph.
func IsStateInput(n *gorgonia.Node) bool {
	return n.IsVar() && n.Name() == stateName && n.Shape().Eq(tensor.Shape{1})
}

// graphState is all that one graph keeps from run to run on Gorgonia's machines. It hangs
// on the state input's value, and so is freed in the same collection as the graph.
type graphState struct {
	anchor   [anchorSize]bool // must come first: see stateOf
	firstRun sync.Once

	mu      sync.Mutex // x/vm runs a graph's nodes at once
	results map[resultKey]*engine.Array
	layers  map[*Layer]*layerState
	queue   *engine.Queue

	// published holds the solvers of the graph's last run, if a whole-graph machine made it.
	published map[*Layer][]engine.Found

	graph weak.Pointer[gorgonia.ExprGraph] // unknown for a clone, until a layer is added to it
	liveness
}

// resultKey names an array in which a result is kept. There are three kinds:
//   - an op's own result has the op's ID;
//   - a gradient that the op computes for a LispMachine also has a part, counted from 1;
//   - one of Gorgonia's sums that runs on the GPU has no op, and its node's ID as the part.
type resultKey struct {
	op   uint64
	part int64
}

func (g *graphState) layer(l *Layer) *layerState {
	if g.layers[l] == nil {
		g.layers[l] = &layerState{
			Layer: l, runner: engine.Runner{CanFallBack: l.Auto, Queue: g.queue},
			device: l.Device, training: l.Training(), operands: map[int64]*operand{},
		}
	}
	return g.layers[l]
}

// anchorSize is a capacity that no mask of a tensor of one element has by itself.
const anchorSize = 23

// anchoring guards the masks of all state inputs, since x/vm runs a clone's first nodes at once.
var anchoring sync.Mutex

// stateOf returns the state that hangs on a state input's value, and makes it if need be.
//
// The value must be a *tensor.Dense for the solvers' sake, and machines reset its engine.
// That leaves its mask as the one pointer that we may set. An empty mask masks nothing and
// is not cloned, so ours is an empty slice of the state's first field.
func stateOf(value gorgonia.Value) (*graphState, error) {
	dense, ok := value.(*tensor.Dense)
	if !ok || dense == nil || dense.Size() != 1 {
		return nil, errors.Errorf(
			"the graph's input %q was unbound or replaced: it belongs to package op, so leave it as it is", stateName)
	}
	anchoring.Lock()
	defer anchoring.Unlock()
	if mask := dense.Mask(); len(mask) == 0 && cap(mask) == anchorSize {
		return (*graphState)(unsafe.Pointer(unsafe.SliceData(mask))), nil
	}
	g := &graphState{
		results: map[resultKey]*engine.Array{}, layers: map[*Layer]*layerState{}, queue: new(engine.Queue),
		liveness: liveness{onCPU: map[*Layer]bool{}},
	}
	dense.SetMask(g.anchor[:0])
	// A run that was cut short may have left work, whose results nobody needs.
	runtime.AddCleanup(g, func(q *engine.Queue) { _ = q.Drain() }, g.queue)
	return g, nil
}

// stateOfGraph returns nil for a graph that has none of our layers.
func stateOfGraph(g *gorgonia.ExprGraph) *graphState {
	n := findStateInput(g)
	if n == nil {
		return nil
	}
	state, _ := stateOf(n.Value())
	return state
}

// entry returns a map's value for a key, which it first adds if need be.
func entry[K comparable, V any](m map[K]*V, key K) *V {
	if m[key] == nil {
		m[key] = new(V)
	}
	return m[key]
}
