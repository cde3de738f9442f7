package op

import (
	"runtime"
	"sync"
	"weak"

	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// tokenName names the hidden input that every one of our nodes reads. An op is not
// told which graph runs it, but Clone copies the token's value, so its address tells.
const tokenName = "findconv"

func tokenOf(g *gorgonia.ExprGraph) *gorgonia.Node {
	if token := findToken(g); token != nil {
		return token
	}
	value := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(1))
	return gorgonia.NewVector(g, tensor.Float32, gorgonia.WithShape(1), gorgonia.WithName(tokenName), gorgonia.WithValue(value))
}

func findToken(g *gorgonia.ExprGraph) *gorgonia.Node {
	for _, n := range g.ByName(tokenName) {
		if n.IsVar() && n.Dtype() == tensor.Float32 && n.Shape().Eq(tensor.Shape{1}) {
			return n
		}
	}
	return nil
}

// graphState is all that one graph keeps from run to run. It lives as long as the
// token's value, so it must refer to no node, and to no nodeOp, which may.
type graphState struct {
	mu     sync.Mutex // x/vm runs a graph's nodes at once
	slots  map[slotKey]*slot
	layers map[*layer]*layerState
}

// slotKey names a node's result, or with a part from 1, the steps of its DoDiff.
type slotKey struct {
	op   uint64
	part int
}

// slot holds the host memory of one step.
type slot struct {
	result   driver.Buffer
	gathered [3]driver.Buffer // row-major copies of inputs that are not
	bound    [3]driver.Buffer // the variables' memory at the last run
}

type layerState struct {
	runners []*runner
	mask    []uint64 // a bit for each negative output of the last run
}

var states sync.Map // from weak.Pointer[tensor.Dense] to *graphState

func stateOf(token gorgonia.Value) (*graphState, error) {
	dense, ok := token.(*tensor.Dense)
	if !ok || dense == nil {
		return nil, errors.Errorf("the graph's input %q was unbound or replaced: it belongs to package op, so leave it as it is", tokenName)
	}
	key := weak.Make(dense)
	state, ok := states.Load(key)
	if !ok {
		fresh := &graphState{slots: map[slotKey]*slot{}, layers: map[*layer]*layerState{}}
		if state, ok = states.LoadOrStore(key, fresh); !ok {
			runtime.AddCleanup(dense, func(key weak.Pointer[tensor.Dense]) { states.Delete(key) }, key)
		}
	}
	return state.(*graphState), nil
}

// entry returns a map's value for a key, which it first adds if need be.
func entry[K comparable, V any](m map[K]*V, key K) *V {
	if m[key] == nil {
		m[key] = new(V)
	}
	return m[key]
}

func (g *graphState) hasMask(l *layer) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return entry(g.layers, l).mask != nil
}

// disown stops reusing a result's memory once the user has bound it to a variable,
// as when a model's output is its next input. The next run would overwrite it.
func (g *graphState) disown(bound driver.Buffer) {
	for _, s := range g.slots {
		if s.result.Overlaps(bound) {
			s.result = driver.Buffer{}
		}
	}
}
