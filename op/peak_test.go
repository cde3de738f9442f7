package op_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
)

// shortLived returns ways to build or clone a graph of one layer, run it once and drop it.
func shortLived(t *testing.T, l conv.Layer) map[string]func() {
	trainable := func() *graphtest.Model {
		m := newModel(t, l)
		backpropagate(t, m.Inputs[1:], m.Y)
		return m
	}
	living := trainable()
	ok(t, living.Run())
	return map[string]func(){
		"closed":         func() { run(t, newModel(t, l).Graph) },
		"not closed":     func() { ok(t, gorgonia.NewTapeMachine(newModel(t, l).Graph).RunAll()) },
		"with gradients": func() { run(t, trainable().Graph) },
		"clones":         func() { run(t, living.Graph.Clone().(*gorgonia.ExprGraph)) },
	}
}

func TestTheHeapsPeakFollowsLivingGraphs(t *testing.T) {
	if !testenv.InChild() {
		t.Parallel()
		testenv.Rerun(t, "^"+t.Name()+"$", "FINDCONV_DEVICE=cpu", "FINDCONV_FIND_MODE=fast", "GOGC=100")
		return
	}
	const graphs, limit = 250, 150 << 20 // each has a result of 1 MiB
	for name, once := range shortLived(t, conv.Layer{X: ints{1, 3, 64, 64}, W: ints{64, 3, 1, 1}}) {
		for range graphs {
			once()
		}
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		if stats.HeapSys > limit { // which is the largest that the heap has been
			t.Fatalf("%s: the heap reached %d MiB, want at most %d", name, stats.HeapSys>>20, limit>>20)
		}
		t.Logf("%s: %d MiB", name, stats.HeapSys>>20)
	}
}

// With the collector off, only the GPU's own growth can set off a collection.
func TestTheGPUsPeakFollowsLivingGraphs(t *testing.T) {
	if onDouble(t, slices.Concat(plainGPU, []string{"GOGC=off"})...) == nil {
		return
	}
	const graphs, limit = 30, 100 << 20 // each uploads 4 MiB, and computes little
	double := gputest.Inherited(t)
	for name, once := range shortLived(t, conv.Layer{X: ints{1, 1, 1 << 20}, W: ints{1, 1, 1}, Stride: ints{1 << 16}}) {
		for range graphs {
			once()
			if held := double.Counts().LiveBytes; held > limit || held == 0 {
				t.Fatalf("%s: the GPU holds %d MiB, want some, and at most %d", name, held>>20, limit>>20)
			}
		}
	}
}

func TestALivingGraphKeepsItsStateThroughCollections(t *testing.T) {
	m := newModel(t, conv.Layer{X: ints{1, 2, 8}, W: ints{2, 2, 3}})
	for _, g := range []*gorgonia.ExprGraph{m.Graph, m.Graph.Clone().(*gorgonia.ExprGraph)} {
		if len(op.Choices(g)) != 0 {
			t.Error("a graph that has not run has choices")
		}
		run(t, g)
		runtime.GC()
		runtime.GC()
		gorgonia.NewTapeMachine(g)
		if got := len(op.Choices(g)); got != 1 {
			t.Errorf("it has %d choices, want 1", got)
		}
	}
}
