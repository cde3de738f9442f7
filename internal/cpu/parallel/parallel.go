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

// spinTime is how long a goroutine spins before it sleeps or ends: about what waking many costs.
const spinTime = 200 * time.Microsecond

var (
	running   atomic.Int32        // jobs
	lingering atomic.Int32        // helpers between jobs
	latest    atomic.Pointer[job] // the job that they join
)

type job struct {
	work    func(seat int, tasks iter.Seq[int])
	threads int32
	// Each thread starts on a queue of its own, so that its tasks are neighbours, and then helps with the others.
	queues []queue

	drained atomic.Bool
	workers atomic.Int32 // once it is back at 0, the job is over
	failure atomic.Pointer[error]
	over    chan struct{}
}

type queue struct {
	next  atomic.Int64
	end   int64
	taken atomic.Bool // by a helper, as its first
	_     [108]byte   // keeps queues out of each other's cache lines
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
	return Seated(tasks, func(_ int, mine iter.Seq[int]) { work(mine) })
}

// Seated is Workers with a seat for each thread: a small number that it tends to keep
// from job to job, and that others tend not to have.
func Seated(tasks int, work func(seat int, mine iter.Seq[int])) error {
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
	seat := 1
	for found := j.join(); ; {
		if found {
			seat = j.seatFrom(seat)
			j.serve(seat, func() bool { return j.workers.Load() <= j.share() })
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

// seatFrom takes the first queue from a preferred one that no other helper has. The caller has queue 0.
func (j *job) seatFrom(preferred int) int {
	helpers := len(j.queues) - 1
	for i := range helpers {
		if seat := 1 + (preferred-1+i)%helpers; !j.queues[seat].taken.Swap(true) {
			return seat
		}
	}
	return preferred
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
func (j *job) serve(seat int, mayStay func() bool) {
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
	j.work(seat, func(yield func(int) bool) {
		for i := range j.queues {
			for q := &j.queues[(seat+i)%len(j.queues)]; q.next.Load() < q.end; {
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

// spin reports whether done came true within spinTime.
func spin(done func() bool) bool {
	if done() {
		return true
	}
	for start := time.Now(); time.Since(start) < spinTime; {
		if done() {
			return true
		}
	}
	return false
}
