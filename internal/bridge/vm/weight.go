package vm

import (
	"runtime"
	"slices"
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
	version atomic.Uint64
	// spent says that package optim has used the latest gradient, so that no other solver is about to.
	spent    atomic.Bool
	gradient atomic.Pointer[gradient] // of the last machine that computed one

	latest *residence // which the node holds or once held, or nil

	mu        sync.Mutex
	histories []weak.Pointer[history] // of the solvers that have stepped it
}

// weights finds a node's Weight while a machine, a solver or a lazy value holds it. It keeps neither alive.
var weights = struct {
	sync.Mutex
	of map[weak.Pointer[gorgonia.Node]]weak.Pointer[Weight]
}{of: map[weak.Pointer[gorgonia.Node]]weak.Pointer[Weight]{}}

func weightOf(n *gorgonia.Node) *Weight {
	weights.Lock()
	defer weights.Unlock()
	key := weak.Make(n)
	old, known := weights.of[key]
	if w := old.Value(); w != nil {
		return w
	}
	if !known {
		runtime.AddCleanup(n, forgetWeight, key)
	}
	w := &Weight{node: n}
	weights.of[key] = weak.Make(w)
	return w
}

func forgetWeight(key weak.Pointer[gorgonia.Node]) {
	weights.Lock()
	defer weights.Unlock()
	delete(weights.of, key)
}

// residence is the source of a resident weight's lazy value.
type residence struct {
	weight   *Weight
	dense    *tensor.Dense // the user's own, which is the variable's home
	variable *engine.Variable
	lazy     *bridge.Lazy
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

// residence returns nil unless the weight is resident. The weight may be nil.
func (w *Weight) residence() *residence {
	if w == nil {
		return nil
	}
	if r := residenceOf(w.node.Value()); r != nil && r.weight == w {
		return r
	}
	return nil
}

func (w *Weight) isResident() bool { return w.residence() != nil }

// makeResident has the weight's node hold a lazy value in place of a row-major tensor.
func (w *Weight) makeResident(dense *tensor.Dense) {
	home := driver.HostBuffer(dense.Raw)
	if w.latest == nil || w.latest.dense != dense || w.latest.variable.Overwrite() != home {
		// A lazy value of the old tensor may still be held, so it keeps its own source.
		w.retire()
		w.latest = &residence{weight: w, dense: dense, variable: engine.NewVariable(home)}
		w.latest.lazy = bridge.NewLazy(dense, w.latest)
	}
	bridge.Bind(w.node, w.latest.lazy)
}

// retire takes off the GPU a lazy value that a Let has replaced. Its tensor is brought up to date,
// unless that is just what was bound, since the user has then filled it anew.
func (w *Weight) retire() {
	r := w.latest
	if r == nil || r == w.residence() {
		return
	}
	if memoryOf(w.node.Value()).Overlaps(driver.HostBuffer(r.dense.Raw)) {
		r.variable.Overwrite()
	} else {
		_, _ = r.variable.Sync() // a loss shows if the old value is looked at
	}
	w.latest = nil
}

// sync gives the node its own tensor back, up to date.
func (w *Weight) sync() error {
	w.retire()
	r := w.residence()
	if r == nil {
		return nil
	}
	if _, err := r.variable.Sync(); err != nil {
		return err
	}
	bridge.Bind(w.node, r.dense)
	return nil
}

func (w *Weight) addHistory(h *history) {
	w.mu.Lock()
	defer w.mu.Unlock()
	isGone := func(p weak.Pointer[history]) bool { return p.Value() == nil }
	w.histories = append(slices.DeleteFunc(w.histories, isGone), weak.Make(h))
}

// liveHistories lists what the solvers that are still in use keep for the weight.
func (w *Weight) liveHistories() (live []*history) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.histories {
		if h := p.Value(); h != nil {
			live = append(live, h)
		}
	}
	return live
}
