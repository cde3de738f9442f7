package cpu

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/metrics"
	"time"

	"github.com/findconv/findconv/internal/driver"
)

const threadsDir = "/proc/self/task"

// loadWatch looks at two queues. Goroutines wait in Go's when the process has other work,
// and threads wait in the system's when other processes have.
type loadWatch struct {
	threads         map[string]threadTimes // at the start
	runnable        [1]metrics.Sample
	samples, queued int
}

func (d *device) WatchLoad() driver.LoadWatch {
	w := &loadWatch{threads: readThreadTimes(threadsDir)}
	w.runnable[0].Name = "/sched/goroutines/runnable:goroutines"
	return w
}

func (w *loadWatch) Sample() {
	metrics.Read(w.runnable[:])
	w.samples++
	if v := w.runnable[0].Value; v.Kind() == metrics.KindUint64 && v.Uint64() > 0 {
		w.queued++
	}
}

func (w *loadWatch) Busy() bool {
	// One of our own helpers, or the collector, may be in the queue now and then.
	return 3*w.queued > 2*w.samples || keptWaiting(w.threads, readThreadTimes(threadsDir))
}

// threadTimes is how long a thread has run, and how long it has waited for a core.
type threadTimes struct{ ran, waited time.Duration }

// readThreadTimes returns nothing on a system other than Linux.
func readThreadTimes(dir string) map[string]threadTimes {
	threads := map[string]threadTimes{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		var t threadTimes
		text, _ := os.ReadFile(filepath.Join(dir, entry.Name(), "schedstat")) // the thread may have ended
		if _, err := fmt.Sscan(string(text), &t.ran, &t.waited); err == nil {
			threads[entry.Name()] = t
		}
	}
	return threads
}

// keptWaiting reports whether the threads have waited for a good part of the time that they have run.
func keptWaiting(before, after map[string]threadTimes) bool {
	const share, noise = 0.25, time.Millisecond
	var ran, waited time.Duration
	for id, t := range after {
		t.ran, t.waited = t.ran-before[id].ran, t.waited-before[id].waited
		// The runtime's own threads run for moments, and wait behind ours.
		ran, waited = ran+t.ran, waited+min(t.waited, t.ran)
	}
	return waited > noise && float64(waited) > share*float64(ran)
}
