// Package parallel spreads numbered tasks over the cores.
//
// The caller always works on its own job, and goroutines are started to help it.
// A helper that runs out of tasks looks for the next job for a moment and then
// ends, so nothing is left when the process is idle. Jobs that run at once get
// equal shares of GOMAXPROCS.
package parallel

import (
	"iter"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
)

// patience is how long a goroutine spins before it sleeps or ends: about what waking one costs.
const patience = 60 * time.Microsecond

var (
	running   atomic.Int32        // jobs
	lingering atomic.Int32        // helpers between jobs
	latest    atomic.Pointer[job] // the job that they join
)

type job struct {
	work    func(tasks iter.Seq[int])
	threads int32
	// Each thread starts on a queue of its own, so that its tasks are neighbours, and then helps with the others.
	queues []queue

	arrivals atomic.Int32
	drained  atomic.Bool
	workers  atomic.Int32 // once it is back at 0, the job is over
	failure  atomic.Pointer[error]
	over     chan struct{}
}

type queue struct {
	next atomic.Int64
	end  int64
	_    [112]byte // keeps queues out of each other's cache lines
}

// For calls do for each task in [0, tasks). A panic comes back as an error.
func For(tasks int, do func(task int)) error {
	return Workers(tasks, func(mine iter.Seq[int]) {
		for task := range mine {
			do(task)
		}
	})
}

// Workers is For with a place for what a thread keeps from task to task: each
// thread calls work once, and must do all the tasks that it is handed.
func Workers(tasks int, work func(mine iter.Seq[int])) error {
	j := &job{work: work, threads: int32(runtime.GOMAXPROCS(0)), over: make(chan struct{})}
	j.workers.Store(1)
	running.Add(1)
	defer running.Add(-1)

	j.queues = make([]queue, min(tasks, int(j.share())))
	for i := range j.queues {
		j.queues[i].next.Store(int64(tasks * i / len(j.queues)))
		j.queues[i].end = int64(tasks * (i + 1) / len(j.queues))
	}
	if helpers := len(j.queues) - 1; helpers > 0 {
		latest.Store(j)
		defer latest.CompareAndSwap(j, nil)
		j.recruit(helpers - int(lingering.Load()))
	}
	j.serve(0, func() bool { return true })
	if !spin(func() bool { return j.workers.Load() == 0 }) {
		<-j.over
	}
	if err := j.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// share returns how many threads the job may have now.
func (j *job) share() int32 {
	jobs := max(running.Load(), 1)
	return (j.threads + jobs - 1) / jobs
}

func (j *job) recruit(helpers int) {
	if helpers <= 0 {
		return
	}
	for range helpers {
		go help(j)
	}
	// The scheduler holds the newest goroutine back for this thread, which is busy.
	go func() {}()
}

func help(j *job) {
	for found := j.join(); ; {
		if found {
			j.serve(int(j.arrivals.Add(1)), func() bool { return j.workers.Load() <= j.share() })
		}
		lingering.Add(1)
		found = spin(func() bool {
			j = latest.Load()
			return j != nil && j.join()
		})
		lingering.Add(-1)
		// A job posted just now has counted on this helper.
		if !found {
			if j = latest.Load(); j == nil || !j.join() {
				return
			}
			found = true
		}
	}
}

func (j *job) join() bool {
	for {
		workers := j.workers.Load()
		if workers == 0 || workers >= j.share() || int(workers) >= len(j.queues) || j.drained.Load() {
			return false
		}
		if j.workers.CompareAndSwap(workers, workers+1) {
			return true
		}
	}
}

// serve takes tasks while there are any and the thread may stay, then leaves the job.
func (j *job) serve(home int, mayStay func() bool) {
	defer func() {
		if cause := recover(); cause != nil {
			err := errors.Errorf("panic in a CPU kernel: %v", cause)
			j.failure.CompareAndSwap(nil, &err)
			j.drained.Store(true)
		}
		if j.workers.Add(-1) == 0 {
			close(j.over)
		}
	}()
	j.work(func(yield func(int) bool) {
		for i := range j.queues {
			for q := &j.queues[(home+i)%len(j.queues)]; q.next.Load() < q.end; {
				if !mayStay() || j.drained.Load() {
					return
				}
				if task := q.next.Add(1) - 1; task < q.end && !yield(int(task)) {
					return
				}
			}
		}
		j.drained.Store(true)
	})
}

// spin reports whether done came true within the patience.
func spin(done func() bool) bool {
	if done() {
		return true
	}
	for start := time.Now(); time.Since(start) < patience; {
		if done() {
			return true
		}
	}
	return false
}
