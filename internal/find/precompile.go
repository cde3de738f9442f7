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

// precompile compiles in parallel the first kernels of this search and of the searches that follow it.
// Otherwise each search would wait for its own slowest kernel, with most cores idle. It ends before
// anything is timed. It ignores failures: the search concerned meets them again, and reports them.
func (j *job) precompile(ctx context.Context) {
	if j.following == nil || j.info.Host || j.compilers() == 1 || ctx.Err() != nil {
		return
	}
	var compiling sync.WaitGroup
	for _, other := range j.following() {
		compiling.Go(func() {
			other.rank()
			if _, ok, err := other.lookUp(ctx, false); !ok && err == nil {
				other.compileFirstGroup()
			}
		})
	}
	j.compileFirstGroup()
	compiling.Wait()
}

func (j *job) compileFirstGroup() {
	eligible := j.eligible()
	if len(eligible) == 0 {
		return
	}
	b := j.planBenchmark(j.subproblem(eligible, 1))
	j.addTrials(b, eligible)
	prepareAll(b.nextGroup())
}
