package find

import (
	"context"
	"runtime"
	"sync"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
)

// Precompile compiles the kernels that Find will need for a request, so that a caller who knows of many
// can have them compiled side by side. It times and stores nothing. It ignores failures: Find meets them
// again, and reports them.
func (f *Finder) Precompile(ctx context.Context, dev driver.Device, r Request) {
	if j, err := f.convJob(dev, r); err == nil {
		j.precompile(ctx)
	}
}

// PrecompileGEMM is to FindGEMM what Precompile is to Find.
func (f *Finder) PrecompileGEMM(ctx context.Context, dev driver.Device, r GEMMRequest) {
	if j, err := f.gemmJob(dev, r); err == nil {
		j.precompile(ctx)
	}
}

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

// precompileFollowing compiles in parallel the first kernels of this search and of the searches that follow
// it. Otherwise each search would wait for its own slowest kernel, with most cores idle. It ends before
// anything is timed.
func (j *job) precompileFollowing(ctx context.Context) {
	if j.following == nil || j.info.Host || runtime.GOMAXPROCS(0) == 1 || ctx.Err() != nil {
		return
	}
	var compiling sync.WaitGroup
	for _, other := range j.following() {
		compiling.Go(func() { other.precompile(ctx) })
	}
	j.compileTrials()
	compiling.Wait()
}

// precompile takes the steps of choose up to the first timing. The job is good for nothing afterwards.
func (j *job) precompile(ctx context.Context) {
	j.silent = true
	isAnswered := func() bool {
		_, ok, err := j.lookUp(ctx, false)
		return ok || err != nil
	}
	if !j.byCost && isAnswered() {
		return
	}
	j.rank()
	switch {
	case isAnswered():
	case j.search:
		j.compileTrials()
	default:
		_, _ = j.estimate()
	}
}

// compileTrials compiles what a search will time if the estimates hold.
func (j *job) compileTrials() {
	eligible := j.eligible()
	if len(eligible) == 0 {
		return
	}
	b := j.planBenchmark(j.subproblem(eligible, 1))
	j.addTrials(b, eligible)
	// Tuning lists more trials than its budget may allow.
	if !j.tune {
		b.compilers = len(b.trials)
	}
	prepareAll(b.nextGroup())
}
