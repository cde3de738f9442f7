package find

import (
	"context"
	"sync"

	"github.com/findconv/findconv/internal/conv"
)

// otherPasses returns the jobs that will follow a request's.
func (f *Finder) otherPasses(j *job, r Request) (jobs []*job) {
	for _, pass := range conv.Passes {
		if pass == r.Problem.Pass {
			continue
		}
		next := r
		next.Problem, next.Exclude = r.Problem.As(pass), nil
		if other, err := f.convJob(j.device, next); err == nil {
			jobs = append(jobs, other)
		}
	}
	return jobs
}

// compileAhead compiles, all at once, what this search and those that follow it will start
// with. Each would otherwise wait for its own slowest kernel, with most cores idle.
// It ends before anything is timed, and leaves a failure for the search to meet and report.
func (j *job) compileAhead(ctx context.Context) {
	if j.following == nil || j.info.Host || j.compilers() == 1 || ctx.Err() != nil {
		return
	}
	var compiling sync.WaitGroup
	for _, other := range j.following() {
		compiling.Go(func() {
			other.rank()
			if _, ok, err := other.recall(ctx, false); !ok && err == nil {
				other.compileFirstWave()
			}
		})
	}
	j.compileFirstWave()
	compiling.Wait()
}

func (j *job) compileFirstWave() {
	field := j.field()
	if len(field) == 0 {
		return
	}
	r := j.raceWithoutRig(j.heat(field, 1))
	j.enterAll(r, field)
	prepareAll(r.nextWave())
}
