package parallel

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
)

// spinTime is how long a goroutine spins before it sleeps or ends: about what waking many costs.
const spinTime = 200 * time.Microsecond

var (
	running atomic.Int32        // jobs
	idle    atomic.Int32        // helpers that are starting, or between jobs
	latest  atomic.Pointer[job] // the job that they join
)

// A job is used again and again, and a late helper may find it in any run or in none.
// So until a helper has joined, it reads only the atomic fields.
type job struct {
	work        interface{ Do(Tasks) }
	startHelper func() // j.help, bound once because that allocates
	// Each thread starts on a queue of its own, so that its tasks are neighbours, and then helps with the others.
	queues []queue

	crew    atomic.Int64 // a crew
	cores   atomic.Int32
	drained atomic.Bool
	failure atomic.Pointer[error]
	over    chan struct{} // on which a helper tells the caller that it was the last to leave
}

// crew is a job's seats and its workers. They are one word, so that no helper joins a run on the
// strength of an earlier run's seats. Once the workers are back at 0, the run is over.
type crew int64

func (c crew) seats() int   { return int(c >> 32) }
func (c crew) workers() int { return int(int32(c)) }

type queue struct {
	next  atomic.Int64
	end   int64
	taken atomic.Bool // by a helper, as its first
	_     [108]byte   // keeps queues out of each other's cache lines
}

func newJob(work interface{ Do(Tasks) }) *job {
	j := &job{work: work, over: make(chan struct{}, 1)}
	j.startHelper = j.help
	return j
}

func (j *job) run(limit Limit, tasks int) error {
	running.Add(1)
	defer running.Add(-1)
	j.open(limit, tasks)
	if len(j.queues) > 1 {
		latest.Store(j)
		defer latest.CompareAndSwap(j, nil)
		j.recruit()
	}
	j.serve(Tasks{job: j})
	if last := j.leave(); !last {
		spin(func() bool { return len(j.over) > 0 })
		<-j.over
	}
	if err := j.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// open deals the tasks to the queues, and seats the caller.
func (j *job) open(limit Limit, tasks int) {
	seats := 1
	if tasks > 1 {
		j.cores.Store(int32(runtime.GOMAXPROCS(0)))
		seats = limit.cap(min(tasks, j.share()))
	}
	if cap(j.queues) < seats {
		j.queues = make([]queue, seats)
	}
	j.queues = j.queues[:seats]
	for i := range j.queues {
		j.queues[i] = queue{end: int64(tasks * (i + 1) / seats)}
		j.queues[i].next.Store(int64(tasks * i / seats))
	}
	j.drained.Store(false)
	j.failure.Store(nil)
	j.crew.Store(int64(seats)<<32 | 1)
}

// share returns how many of the cores are the job's now.
func (j *job) share() int {
	jobs := max(running.Load(), 1)
	return int((j.cores.Load() + jobs - 1) / jobs)
}

// vacancies returns how many more helpers the job could use.
func (j *job) vacancies(c crew) int {
	if c.workers() == 0 || j.drained.Load() {
		return 0
	}
	return min(c.seats(), j.share()) - c.workers()
}

// recruit starts the helpers that the job lacks, counting on the idle ones.
func (j *job) recruit() {
	helpers := j.vacancies(crew(j.crew.Load())) - int(idle.Load())
	if helpers <= 0 {
		return
	}
	idle.Add(int32(helpers))
	for range helpers {
		go j.startHelper()
	}
	// The scheduler holds the newest goroutine back for this thread, which is busy.
	go func() {}()
}

// help is the life of a helper that was started for the job.
func (j *job) help() {
	joinLatest := func() bool {
		j = latest.Load()
		return j != nil && j.join()
	}
	seat := 1
	for joined := j.join(); ; joined = false {
		joined = joined || spin(joinLatest)
		idle.Add(-1)
		// A job posted just now has counted on this helper.
		if !joined && !joinLatest() {
			return
		}
		if other := latest.Load(); other != nil && other != j {
			other.recruit()
		}
		seat = j.seatFrom(seat)
		j.serve(Tasks{Seat: seat, job: j})
		idle.Add(1) // before the caller can post its next job, which would start one helper too many
		if last := j.leave(); last {
			j.over <- struct{}{}
		}
	}
}

func (j *job) join() bool {
	for {
		c := j.crew.Load()
		if j.vacancies(crew(c)) <= 0 {
			return false
		}
		if j.crew.CompareAndSwap(c, c+1) {
			return true
		}
	}
}

func (j *job) leave() (last bool) { return crew(j.crew.Add(-1)).workers() == 0 }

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

func (j *job) serve(mine Tasks) {
	defer func() {
		if cause := recover(); cause != nil {
			err := errors.Errorf("panic in a CPU kernel: %v", cause)
			j.failure.CompareAndSwap(nil, &err)
			j.drained.Store(true)
		}
	}()
	j.work.Do(mine)
}

// Tasks is one thread's part in a job.
type Tasks struct {
	// Seat is a small number that the thread tends to keep from job to job, and that others
	// tend not to have. Only the caller has 0.
	Seat int
	job  *job
}

// All yields tasks while there are any. A helper stops early if other jobs need its core.
func (t Tasks) All(yield func(task int) bool) {
	j := t.job
	for i := range j.queues {
		for q := &j.queues[(t.Seat+i)%len(j.queues)]; q.next.Load() < q.end; {
			if j.drained.Load() || t.Seat > 0 && crew(j.crew.Load()).workers() > j.share() {
				return
			}
			if task := q.next.Add(1) - 1; task < q.end && !yield(int(task)) {
				return
			}
		}
	}
	j.drained.Store(true)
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
