package find

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/findconv/findconv/internal/find/testbench"
	"github.com/pkg/errors"
)

const (
	// A trial estimated at over pruneFactor times the best is neither compiled nor run.
	pruneFactor = 3
	// Trials within closeFactor times the best are timed retimeRounds more times.
	closeFactor  = 1.4
	retimeRounds = 2
	// A trial whose first run takes over longRun, and over clearLossFactor times the best, is not run again.
	longRun         = 4 * time.Millisecond
	clearLossFactor = 1.8
	// A timing repeats a short run, up to maxRepeats times, to last about minTiming.
	minTiming  = 500 * time.Microsecond
	maxRepeats = 10
)

// errSettingUnlisted means that a solver lists a setting for the whole problem, but not for the part that is timed.
var errSettingUnlisted = errors.New("the part does not take the setting")

// subproblem is what a benchmark runs: the whole problem, or a smaller one like it.
type subproblem interface {
	spec() testbench.Spec
	// whole reports whether nothing was cut from the problem.
	whole() bool
	// setUp returns how a candidate runs here with a setting. If the solver does not list that setting
	// for the smaller size, allowDefault lets its default setting run instead.
	setUp(c *candidate, params driver.Params, allowDefault bool) (setup, error)
}

// setup says how to run one setting on a subproblem, and how to read its time.
type setup struct {
	estimate time.Duration // for the whole problem, on all of the device
	scale    float64       // from a time on the subproblem to one on the whole problem
	prepare  func() (plan any, subject testbench.Subject, err error)
}

// trial is one candidate with one setting, and its result so far.
type trial struct {
	*candidate
	setup
	params driver.Params

	plan    any
	subject testbench.Subject
	repeats int // runs in one timing

	status db.Status     // empty until it has run
	time   time.Duration // the least so far, scaled to the whole problem
	err    error
}

// benchmark times trials in their order, until its budget of the device's time is spent.
type benchmark struct {
	task        task
	subproblem  subproblem
	bench       *testbench.Bench
	trials      []*trial
	budgetLeft  time.Duration
	compilers   int  // how many trials can be prepared at once
	stopAtFirst bool // the first trial that works wins, whatever its time
	host        bool // the device is the CPU

	// A vendor's library has a budget of its own, so that one slow algorithm costs our solvers none of theirs.
	vendorBudgetLeft time.Duration

	load driver.LoadWatch // nil if the device has none
	busy bool             // whether other work competed with the timings
}

func (j *job) newBenchmark(part subproblem) (b *benchmark, err error) {
	b = j.planBenchmark(part)
	b.bench, err = testbench.New(j.device, part.spec())
	if shared, ok := j.device.(driver.Shared); ok && !j.byCost {
		b.load = shared.WatchLoad()
	}
	return b, err
}

// planBenchmark returns a benchmark that has no data on the device: it can compile, but not run.
func (j *job) planBenchmark(part subproblem) *benchmark {
	return &benchmark{
		task: j.task, subproblem: part, budgetLeft: j.budget, vendorBudgetLeft: j.budget,
		compilers: runtime.GOMAXPROCS(0), stopAtFirst: j.byCost,
		host: j.info.Host,
	}
}

func (b *benchmark) close() { b.bench.Close() }

// budgetOf returns what is left of the budget that a trial draws on.
func (b *benchmark) budgetOf(t *trial) *time.Duration {
	if t.Vendor {
		return &b.vendorBudgetLeft
	}
	return &b.budgetLeft
}

// addTrial adds a trial. A candidate's first must be able to run, or the solver would get no time at all.
func (b *benchmark) addTrial(c *candidate, params driver.Params) {
	first := !slices.ContainsFunc(b.trials, func(t *trial) bool { return t.candidate == c })
	next := &trial{candidate: c, params: params}
	b.trials = append(b.trials, next)
	err := testbench.Protect(func() (err error) {
		next.setup, err = b.subproblem.setUp(c, params, first)
		return err
	})
	switch {
	case errors.Is(err, errSettingUnlisted):
		next.status = db.Skipped
	case err != nil:
		next.status, next.err = db.Failed, err
	}
}

// run returns the fastest trial whose numbers are right, or nil if there is none.
func (b *benchmark) run(ctx context.Context) (*trial, error) {
	for {
		for group := b.nextGroup(); len(group) > 0; group = b.nextGroup() {
			if err := b.runGroup(ctx, group); err != nil {
				return nil, err
			}
		}
		if err := b.retimeClose(ctx); err != nil {
			return nil, err
		}
		b.busy = b.load != nil && b.load.Busy()
		best := b.best()
		if best == nil {
			return nil, nil
		}
		if err := b.verify(ctx, best); err != nil {
			return nil, err
		}
		if best.status == db.Verified {
			b.markNotRun(best)
			return best, nil
		}
	}
}

// nextGroup returns the trials to compile next, in parallel: those not yet run that could still win.
func (b *benchmark) nextGroup() (group []*trial) {
	best := b.best()
	size := b.compilers
	if b.stopAtFirst || b.budgetLeft <= 0 {
		size = 1
	}
	for _, t := range b.trials {
		if t.status != "" || len(group) == size {
			continue
		}
		var promising bool
		if best != nil {
			promising = b.worthRunning(t, best)
		} else {
			promising = len(group) == 0 || !t.prunedBy(group[0])
		}
		if promising {
			group = append(group, t)
		}
	}
	return group
}

func (b *benchmark) worthRunning(t, best *trial) bool {
	return !b.stopAtFirst && !t.prunedBy(best) && scaled(t.estimate, 1/t.scale) < *b.budgetOf(t)
}

// prunedBy reports whether t is estimated far slower than another trial. It takes the greater of the
// other's estimate and time, so that one estimate that is too low cannot prune all the rest.
func (t *trial) prunedBy(other *trial) bool {
	return t.estimate > scaled(max(other.estimate, other.time), pruneFactor)
}

// prepareAll compiles in parallel, and returns each trial's error.
func prepareAll(group []*trial) []error {
	failures := make([]error, len(group))
	var compiling sync.WaitGroup
	for i, t := range group {
		if t.plan == nil {
			compiling.Go(func() {
				failures[i] = testbench.Protect(func() (err error) {
					t.plan, t.subject, err = t.prepare()
					return err
				})
			})
		}
	}
	compiling.Wait()
	return failures
}

func (b *benchmark) runGroup(ctx context.Context, group []*trial) error {
	if err := ctx.Err(); err != nil {
		return errors.WithStack(err)
	}
	failures := prepareAll(group)
	for i, t := range group {
		best := b.best()
		if failures[i] == nil && best != nil && !b.worthRunning(t, best) {
			continue
		}
		err := b.attempt(ctx, t, func() error {
			if failures[i] != nil {
				return failures[i]
			}
			return b.firstTiming(t)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// firstTiming runs a trial once to warm it up, and then times it. It stops after the warm-up if the
// budget allows no more, or if that run lost clearly and was too long for cold caches to matter.
func (b *benchmark) firstTiming(t *trial) error {
	// A vendor's library loads or compiles its kernels in their first run, which is outside the budget.
	if t.Vendor {
		if _, err := b.bench.Time(t.subject, 1); err != nil {
			return err
		}
	}
	best := b.best()
	t.repeats, t.time = 1, noBudget
	if err := b.timing(t); err != nil {
		return err
	}
	t.status = db.Timed
	cold, left := max(scaled(t.time, 1/t.scale), 1), *b.budgetOf(t)
	if cold > left || cold > longRun && best != nil && t.time > scaled(best.time, clearLossFactor) {
		return nil
	}
	t.repeats = int(min(max(min(minTiming, left)/cold, 1), maxRepeats))
	return b.timing(t)
}

func (b *benchmark) timing(t *trial) error {
	elapsed, err := b.bench.Time(t.subject, t.repeats)
	if err != nil {
		return err
	}
	if b.load != nil {
		b.load.Sample()
	}
	*b.budgetOf(t) -= elapsed
	t.time = min(t.time, scaled(elapsed, t.scale/float64(t.repeats)))
	return nil
}

// retimeClose times the closest trials again. They alternate, so that a change in the
// clock rate or in the machine's load affects all alike. On the CPU the first trial is always among
// them: it was expected to win, and it ran while the threads were waking and the clock was rising.
func (b *benchmark) retimeClose(ctx context.Context) error {
	for range retimeRounds {
		best := b.best()
		near := slices.DeleteFunc(slices.Clone(b.trials), func(t *trial) bool {
			return t.status != db.Timed || t.time > scaled(best.time, closeFactor) && !(b.host && t == b.trials[0])
		})
		// A benchmark of a single trial repeats it too, since TRUST_VERIFY compares its time with a record.
		if len(near) < min(2, len(b.trials)) {
			break
		}
		for _, t := range near {
			if scaled(t.time, float64(t.repeats)/t.scale) > *b.budgetOf(t) {
				continue
			}
			if err := b.attempt(ctx, t, func() error { return b.timing(t) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// verify checks a trial's numbers, and leaves it with a plan for the whole problem.
func (b *benchmark) verify(ctx context.Context, t *trial) error {
	return b.attempt(ctx, t, func() (err error) {
		if err := b.bench.Verify(t.subject); err != nil {
			return err
		}
		if !b.subproblem.whole() {
			t.plan, err = b.task.prepare(t.candidate, t.params)
		}
		t.status = db.Verified
		return err
	})
}

// attempt runs one step of a trial, and records a failure in the trial. It returns an error only if the
// benchmark cannot go on. Wrong numbers under one setting mark all of that solver's trials as wrong,
// unless it is a vendor's library, whose algorithms have little in common.
func (b *benchmark) attempt(ctx context.Context, t *trial, step func() error) error {
	if err := ctx.Err(); err != nil {
		return errors.WithStack(err)
	}
	switch err := testbench.Protect(step); {
	case errors.Is(err, driver.ErrDeviceLost):
		return errors.Wrap(err, t.Name)
	case errors.As(err, new(testbench.Mismatch)):
		for _, other := range b.trials {
			if other == t || other.candidate == t.candidate && !t.Vendor {
				other.params, other.status, other.err = t.params, db.Wrong, err
			}
		}
	case err != nil:
		t.status, t.err = db.Failed, err
	}
	return nil
}

// markNotRun records why each trial that is left did not run.
func (b *benchmark) markNotRun(best *trial) {
	for _, t := range b.trials {
		switch {
		case t.status != "":
		case b.stopAtFirst || t.prunedBy(best):
			t.status = db.Skipped
		default:
			t.status = db.OverBudget
		}
	}
}

func (b *benchmark) best() *trial { return fastest(b.trials) }

// bestOf returns a candidate's fastest setting, or else its first.
func (b *benchmark) bestOf(c *candidate) *trial {
	own := slices.DeleteFunc(slices.Clone(b.trials), func(t *trial) bool { return t.candidate != c })
	if best := fastest(own); best != nil {
		return best
	}
	return own[0]
}

func fastest(trials []*trial) (best *trial) {
	for _, t := range trials {
		if (t.status == db.Timed || t.status == db.Verified) && (best == nil || t.time < best.time) {
			best = t
		}
	}
	return best
}
