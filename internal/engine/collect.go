package engine

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

// Go's collector does not keep up with graphs that are built, run and dropped. It does
// not see a GPU's memory at all. And the finalizer of a Gorgonia machine keeps its graph
// for one more cycle, in which the graph counts as live, so each cycle raises the heap's goal.

// minGrowth is how much the heap, or the GPUs' memory, may always grow between collections.
const minGrowth = 64 << 20

// gpuBytes is what arrays hold on all GPUs, whether they are reachable or not.
var gpuBytes atomic.Int64

// inUse holds the least memory that has been seen in use since dropped graphs were last collected.
var inUse struct {
	sync.Mutex
	known     bool
	heap, gpu float64
}

// CollectIfGrown frees dropped graphs if the heap or the GPUs' memory has doubled since
// that was last done. Call it before a graph's first run, so that steady runs never pay for it.
func CollectIfGrown() {
	inUse.Lock()
	defer inUse.Unlock()
	heap, gpu := memoryInUse()
	// A GOGC above 100 asks for fewer collections, and "off" reads as a huge number.
	heapGrowth := max(minGrowth, inUse.heap*max(1, readMetric("/gc/gogc:percent")/100))
	// A collection takes as long as the heap has pointers, so it must free as much to be worth it.
	gpuGrowth := max(minGrowth, inUse.gpu, readMetric("/gc/scan/heap:bytes"))
	switch {
	case !inUse.known:
		inUse.known, inUse.heap, inUse.gpu = true, heap, gpu
	case heap > inUse.heap+heapGrowth || gpu > inUse.gpu+gpuGrowth:
		collect()
		inUse.heap, inUse.gpu = memoryInUse()
	default:
		inUse.heap, inUse.gpu = min(inUse.heap, heap), min(inUse.gpu, gpu)
	}
}

func memoryInUse() (heap, gpu float64) {
	return readMetric("/memory/classes/heap/objects:bytes"), float64(gpuBytes.Load())
}

// collect frees every dropped graph. That takes a cycle for its machine's finalizer, one
// for the graph, and one for arrays that a run which was cut short left in its queue.
func collect() {
	for range 3 {
		runtime.GC()
		// The wait is bounded, since a finalizer of the user's may block.
		deadline := time.Now().Add(100 * time.Millisecond)
		for finalizersPending() && time.Now().Before(deadline) {
			time.Sleep(100 * time.Microsecond)
		}
	}
}

func finalizersPending() bool {
	return readMetric("/gc/finalizers/executed:finalizers") < readMetric("/gc/finalizers/queued:finalizers") ||
		readMetric("/gc/cleanups/executed:cleanups") < readMetric("/gc/cleanups/queued:cleanups")
}

func readMetric(name string) float64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	if sample[0].Value.Kind() != metrics.KindUint64 { // a later Go may drop a metric
		return 0
	}
	return float64(sample[0].Value.Uint64())
}
