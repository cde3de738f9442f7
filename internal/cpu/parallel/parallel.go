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
	tasks   int64
	threads int32

	next    atomic.Int64
	workers atomic.Int32 // once it is back at 0, the job is over
	failure atomic.Pointer[error]
	over    chan struct{}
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
	j := &job{work: work, tasks: int64(tasks), threads: int32(runtime.GOMAXPROCS(0)), over: make(chan struct{})}
	j.workers.Store(1)
	running.Add(1)
	defer running.Add(-1)

	if helpers := min(tasks, int(j.share())) - 1; helpers > 0 {
		latest.Store(j)
		defer latest.CompareAndSwap(j, nil)
		j.recruit(helpers - int(lingering.Load()))
	}
	j.serve(func() bool { return true })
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
			j.serve(func() bool { return j.workers.Load() <= j.share() })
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
		if workers == 0 || workers >= j.share() || j.next.Load() >= j.tasks {
			return false
		}
		if j.workers.CompareAndSwap(workers, workers+1) {
			return true
		}
	}
}

// serve takes tasks while there are any and the thread may stay, then leaves the job.
func (j *job) serve(mayStay func() bool) {
	defer func() {
		if cause := recover(); cause != nil {
			err := errors.Errorf("panic in a CPU kernel: %v", cause)
			j.failure.CompareAndSwap(nil, &err)
			j.next.Store(j.tasks)
		}
		if j.workers.Add(-1) == 0 {
			close(j.over)
		}
	}()
	j.work(func(yield func(int) bool) {
		for mayStay() {
			if task := j.next.Add(1) - 1; task >= j.tasks || !yield(int(task)) {
				return
			}
		}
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
