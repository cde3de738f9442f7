package op_test

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

type footprint struct {
	heap, goroutines int
}

func measure() footprint {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return footprint{heap: int(stats.HeapAlloc), goroutines: runtime.NumGoroutine()}
}

// churn builds, runs and drops graphs on eight goroutines. Each has 10 kB of results.
func churn(t *testing.T, graphs int) {
	const goroutines = 8
	var running sync.WaitGroup
	for range goroutines {
		running.Go(func() {
			for i := range graphs / goroutines {
				m, err := graphtest.New(conv.Layer{
					X: ints{1, 2, 16 + i%2, 16}, W: ints{4, 2, 1, 1},
					Epilogue: conv.Epilogue{Bias: true, Rectify: true},
				})
				if err == nil {
					err = m.Backpropagate()
				}
				if err == nil {
					err = m.Run()
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
}

func TestDroppedGraphsLeaveNothing(t *testing.T) { checkChurn(t) }

func churnedGraphs() int { return shortOrLong(600, 10000) }

func checkChurn(t *testing.T) {
	slack := shortOrLong(256<<10, 1<<20) // about 400 bytes a graph, and 100 in the long form
	churn(t, 80)
	before := measure()
	churn(t, churnedGraphs())

	// Finalizers and cleanups run some time after a collection, and free the rest for the next.
	var after footprint
	for range 300 {
		if after = measure(); after.heap < before.heap+slack && after.goroutines <= before.goroutines {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
	t.Errorf("went from %+v to %+v", before, after)
}

func TestASteadyStepAllocatesNoTensor(t *testing.T) {
	testenv.NeedPools(t)
	const steps, budget = 10, 64 << 10
	m := newModel(t, conv.Layer{
		X: ints{8, 8, 64, 64}, W: ints{8, 8, 3, 3}, Pad: ints{1, 1}, Epilogue: conv.Epilogue{Bias: true, Rectify: true},
	})
	ok(t, m.Inputs[0].Value().(*tensor.Dense).T(0, 1, 3, 2)) // so that it needs a copy too
	ok(t, m.Backpropagate())
	machine := gorgonia.NewTapeMachine(m.Graph)
	defer machine.Close()
	allocated := func(steps int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range steps {
			machine.Reset()
			ok(t, machine.RunAll())
		}
		runtime.ReadMemStats(&after)
		return (after.TotalAlloc - before.TotalAlloc) / uint64(steps)
	}
	allocated(3)
	// A worker that has been idle so far may yet take its scratch memory, once.
	if got := min(allocated(steps), allocated(steps), allocated(steps)); got > budget {
		t.Errorf("a step on tensors of 1 MiB allocates %d bytes, want at most %d", got, budget)
	}
}
