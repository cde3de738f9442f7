package vm

import (
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Weight is what machines and solvers share about one variable of a graph.
//
// A weight is resident from a step on a GPU until the next Sync or Let. Its node then
// holds a lazy value, and the elements that count are in an engine.Variable.
type Weight struct {
	node *gorgonia.Node
	// version counts the steps, and the other times that the elements may have been written in place.
	version  atomic.Uint64
	gradient atomic.Pointer[gradient] // of the last machine that computed one

	dense    *tensor.Dense // the user's own, which is the variable's home
	variable *engine.Variable
	lazy     *bridge.Lazy

	mu      sync.Mutex
	moments []*engine.Variable // a solver's, which a closing machine takes off its GPU
}

// weights finds a node's Weight while a machine, a solver or a lazy value holds it. It keeps neither alive.
var weights = struct {
	sync.Mutex
	of map[weak.Pointer[gorgonia.Node]]weak.Pointer[Weight]
}{of: map[weak.Pointer[gorgonia.Node]]weak.Pointer[Weight]{}}

func weightOf(n *gorgonia.Node) *Weight {
	weights.Lock()
	defer weights.Unlock()
	w := weights.of[weak.Make(n)].Value()
	if w == nil {
		w = &Weight{node: n}
		register(n, w)
	}
	return w
}

// register needs the lock.
func register(n *gorgonia.Node, w *Weight) {
	key := weak.Make(n)
	if _, known := weights.of[key]; !known {
		runtime.AddCleanup(n, func(key weak.Pointer[gorgonia.Node]) {
			weights.Lock()
			defer weights.Unlock()
			delete(weights.of, key)
		}, key)
	}
	weights.of[key] = weak.Make(w)
}

func (w *Weight) isResident() bool { return w.lazy != nil && w.node.Value() == gorgonia.Value(w.lazy) }

// makeResident has the weight's node hold a lazy value in place of a row-major tensor.
func (w *Weight) makeResident(dense *tensor.Dense) {
	if home := driver.HostBuffer(dense.Raw); dense != w.dense || w.variable.Overwrite() != home {
		// A lazy value of the old tensor may still be held, so it keeps its own source.
		w.dense, w.variable = dense, engine.NewVariable(home)
		w.lazy = bridge.NewLazy(dense, &residence{w, w.variable})
	}
	bridge.Bind(w.node, w.lazy)
}

// residence is the source of a resident weight's lazy value.
type residence struct {
	weight   *Weight
	variable *engine.Variable
}

func residenceOf(value gorgonia.Value) *residence {
	r, _ := bridge.SourceOf(value).(*residence)
	return r
}

// Download makes the host's copy the only one that counts, since whoever looks may also write.
func (r *residence) Download() error {
	r.weight.version.Add(1)
	return r.variable.Lend()
}

func (r *residence) String() string { return "weight " + r.weight.node.Name() }

// sync gives the node its own tensor back, up to date.
func (w *Weight) sync() error {
	if !w.isResident() {
		return nil
	}
	if _, err := w.variable.Sync(); err != nil {
		return err
	}
	bridge.Bind(w.node, w.dense)
	return nil
}

func (w *Weight) setMoments(moments []*engine.Variable) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.moments = moments
}

func (w *Weight) syncMoments() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, moment := range w.moments {
		if _, err := moment.Sync(); err != nil {
			return err
		}
	}
	return nil
}
