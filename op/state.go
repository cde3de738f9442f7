package op

import (
	"runtime"
	"sync"
	"unsafe"
	"weak"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// tokenName names the hidden input that every one of our nodes reads. An op is not
// told which graph runs it, but Clone copies the token's value, so that value tells.
const tokenName = "findconv"

// tokenOf adds the token if need be. Its type is the first layer's, since some solvers take only one.
func tokenOf(g *gorgonia.ExprGraph, dtype tensor.Dtype) *gorgonia.Node {
	token := findToken(g)
	if token == nil {
		value := tensor.New(tensor.Of(dtype), tensor.WithShape(1))
		token = gorgonia.NewVector(g, dtype, gorgonia.WithShape(1), gorgonia.WithName(tokenName), gorgonia.WithValue(value))
	}
	if state, err := stateOf(token.Value()); err == nil {
		state.graph = weak.Make(g)
	}
	return token
}

func findToken(g *gorgonia.ExprGraph) *gorgonia.Node {
	for _, n := range g.ByName(tokenName) {
		if n.IsVar() && n.Shape().Eq(tensor.Shape{1}) {
			return n
		}
	}
	return nil
}

// graphState is all that one graph keeps from run to run. It hangs on the token's value,
// and so is freed in the same collection as the graph.
type graphState struct {
	anchor   [anchorSize]bool // must come first: see stateOf
	firstRun sync.Once

	mu      sync.Mutex // x/vm runs a graph's nodes at once
	results map[resultKey]*engine.Array
	layers  map[*layerSpec]*layerState
	queue   *engine.Queue

	graph weak.Pointer[gorgonia.ExprGraph] // unknown for a clone, until a layer is added to it
	survey
}

// resultKey names the result of an op, or with a part from 1 of a step of its DoDiff,
// or with no op of the node of one of Gorgonia's sums.
type resultKey struct {
	op   uint64
	part int64
}

// layerState is what one layer keeps in one graph.
type layerState struct {
	engine.Runner
	device   driver.Device // where the output's step last ran, and its gradients will
	operands map[int64]*operand

	// What the output's step leaves for the gradients.
	saved          engine.Array // a mask, a pool's places or a batch's statistics
	unsaved        bool         // if it skipped that, since no gradient was in sight
	ifSet, ifClear float64      // the mask's factors
	fromBatch      bool         // whether the statistics are the batch's own
	scale, bias    engine.Array // of a batch normalisation that has no nodes for them
}

func (g *graphState) layer(l *layerSpec) *layerState {
	if g.layers[l] == nil {
		state := &layerState{device: l.device, operands: map[int64]*operand{}}
		if state.CanFallBack, state.Queue = l.auto, g.queue; l.request != nil {
			state.Request = *l.request
		}
		g.layers[l] = state
	}
	return g.layers[l]
}

// anchorSize is a capacity that no mask of a tensor of one element has by itself.
const anchorSize = 23

// anchoring guards the masks of all tokens, since x/vm runs a clone's first nodes at once.
var anchoring sync.Mutex

// stateOf returns the state that hangs on a token's value, and makes it if need be.
//
// The value must be a *tensor.Dense for the solvers' sake, and machines reset its engine.
// That leaves its mask as the one pointer that we may set. An empty mask masks nothing and
// is not cloned, so ours is an empty slice of the state's first field.
func stateOf(token gorgonia.Value) (*graphState, error) {
	dense, ok := token.(*tensor.Dense)
	if !ok || dense == nil || dense.Size() != 1 {
		return nil, errors.Errorf(
			"the graph's input %q was unbound or replaced: it belongs to package op, so leave it as it is", tokenName)
	}
	anchoring.Lock()
	defer anchoring.Unlock()
	if mask := dense.Mask(); len(mask) == 0 && cap(mask) == anchorSize {
		return (*graphState)(unsafe.Pointer(unsafe.SliceData(mask))), nil
	}
	g := &graphState{
		results: map[resultKey]*engine.Array{}, layers: map[*layerSpec]*layerState{}, queue: new(engine.Queue),
		survey: survey{onCPU: map[*layerSpec]bool{}},
	}
	dense.SetMask(g.anchor[:0])
	// A run that was cut short may have left work, whose results nobody needs.
	runtime.AddCleanup(g, func(q *engine.Queue) { _ = q.Drain() }, g.queue)
	return g, nil
}

// entry returns a map's value for a key, which it first adds if need be.
func entry[K comparable, V any](m map[K]*V, key K) *V {
	if m[key] == nil {
		m[key] = new(V)
	}
	return m[key]
}
