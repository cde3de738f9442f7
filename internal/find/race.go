package find

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/findconv/findconv/internal/find/rig"
	"github.com/pkg/errors"
)

const (
	// hopeless is how many times slower than the best a contender must be estimated, not to be run.
	hopeless = 3
	// Contenders within closeRace times the best are timed finalRounds more times, in turn.
	closeRace   = 1.4
	finalRounds = 2
	// A first run of over longRun, at clearLoss times the best, is the only one.
	longRun   = 4 * time.Millisecond
	clearLoss = 1.8
	// A timing repeats a short run, up to maxRepeats times, to last about minTiming.
	minTiming  = 500 * time.Microsecond
	maxRepeats = 10
)

// errUnfit means that a setting is for the whole problem, and not for the part that is timed.
var errUnfit = errors.New("the part does not take the setting")

// heat is the problem, or the part of it, on which contenders are timed and verified.
type heat interface {
	layout() rig.Layout
	// whole reports whether nothing was cut from the problem.
	whole() bool
	// fit returns how a setting runs here. With standIn, the part's default may run for one that it does not take.
	fit(c *candidate, params driver.Params, standIn bool) (fitting, error)
}

// fitting is one setting of a candidate, fitted to a heat.
type fitting struct {
	estimate time.Duration // for the whole problem, on all of the device
	scale    float64       // from a time on the heat to one on the whole problem
	prepare  func() (plan any, subject rig.Subject, err error)
}

// contender is a fitting with its result so far.
type contender struct {
	*candidate
	fitting
	params driver.Params

	plan    any
	subject rig.Subject
	repeats int

	status db.Status     // empty while it waits
	time   time.Duration // the least so far, scaled
	err    error
}

// race times contenders in their order, under a budget of the device's time.
type race struct {
	task       task
	heat       heat
	rig        *rig.Rig
	contenders []*contender
	left       time.Duration
	compilers  int // how many contenders can be prepared at once
	firstWins  bool
}

func (j *job) newRace(h heat) (r *race, err error) {
	r = j.raceWithoutRig(h)
	r.rig, err = rig.New(j.device, h.layout())
	return r, err
}

func (j *job) raceWithoutRig(h heat) *race {
	return &race{task: j.task, heat: h, left: j.budget, compilers: j.compilers(), firstWins: j.byCost}
}

func (j *job) compilers() int {
	if j.info.SerialCompiler {
		return 1
	}
	return runtime.GOMAXPROCS(0)
}

func (r *race) close() { r.rig.Close() }

// enter adds a contender. A candidate's first one stands for the solver, and so must run.
func (r *race) enter(c *candidate, params driver.Params) {
	first := !slices.ContainsFunc(r.contenders, func(other *contender) bool { return other.candidate == c })
	next := &contender{candidate: c, params: params}
	r.contenders = append(r.contenders, next)
	err := rig.Protect(func() (err error) {
		next.fitting, err = r.heat.fit(c, params, first)
		return err
	})
	switch {
	case errors.Is(err, errUnfit):
		next.status = db.Skipped
	case err != nil:
		next.status, next.err = db.Failed, err
	}
}

// run returns the fastest contender whose numbers are right, or nil if there is none.
func (r *race) run(ctx context.Context) (*contender, error) {
	for {
		for wave := r.nextWave(); len(wave) > 0; wave = r.nextWave() {
			if err := r.runWave(ctx, wave); err != nil {
				return nil, err
			}
		}
		if err := r.runFinals(ctx); err != nil {
			return nil, err
		}
		best := r.best()
		if best == nil {
			return nil, nil
		}
		if err := r.verify(ctx, best); err != nil {
			return nil, err
		}
		if best.status == db.Verified {
			r.dismissWaiting(best)
			return best, nil
		}
	}
}

// nextWave returns the waiting contenders that are worth compiling together.
func (r *race) nextWave() (wave []*contender) {
	best := r.best()
	size := r.compilers
	if r.firstWins || r.left <= 0 {
		size = 1
	}
	for _, c := range r.contenders {
		if c.status != "" || len(wave) == size {
			continue
		}
		if best != nil && r.worthRunning(c, best) || best == nil && (len(wave) == 0 || !c.hopelessBeside(wave[0])) {
			wave = append(wave, c)
		}
	}
	return wave
}

func (r *race) worthRunning(c, best *contender) bool {
	return !r.firstWins && !c.hopelessBeside(best) && scaled(c.estimate, 1/c.scale) < r.left
}

// hopelessBeside goes by the other's time too, so that a hopeful estimate cannot shut out the rest.
func (c *contender) hopelessBeside(other *contender) bool {
	return c.estimate > scaled(max(other.estimate, other.time), hopeless)
}

// prepareAll compiles in parallel, and returns each contender's error.
func prepareAll(wave []*contender) []error {
	failures := make([]error, len(wave))
	var compiling sync.WaitGroup
	for i, c := range wave {
		if c.plan == nil {
			compiling.Go(func() {
				failures[i] = rig.Protect(func() (err error) {
					c.plan, c.subject, err = c.prepare()
					return err
				})
			})
		}
	}
	compiling.Wait()
	return failures
}

func (r *race) runWave(ctx context.Context, wave []*contender) error {
	if err := ctx.Err(); err != nil {
		return errors.WithStack(err)
	}
	failures := prepareAll(wave)
	for i, c := range wave {
		if best := r.best(); failures[i] == nil && best != nil && !r.worthRunning(c, best) {
			continue
		}
		if err := r.attempt(ctx, c, func() error {
			if failures[i] != nil {
				return failures[i]
			}
			return r.firstTiming(c)
		}); err != nil {
			return err
		}
	}
	return nil
}

// firstTiming warms a contender up, and times it. The cold run counts if the budget
// allows no other, or if it was long, and so hardly the slower for being cold, and lost clearly.
func (r *race) firstTiming(c *contender) error {
	best := r.best()
	c.repeats, c.time = 1, noBudget
	if err := r.timing(c); err != nil {
		return err
	}
	c.status = db.Timed
	cold := max(scaled(c.time, 1/c.scale), 1)
	if cold > r.left || cold > longRun && best != nil && c.time > scaled(best.time, clearLoss) {
		return nil
	}
	c.repeats = int(min(max(min(minTiming, r.left)/cold, 1), maxRepeats))
	return r.timing(c)
}

func (r *race) timing(c *contender) error {
	elapsed, err := r.rig.Time(c.subject, c.repeats)
	if err != nil {
		return err
	}
	r.left -= elapsed
	c.time = min(c.time, scaled(elapsed, c.scale/float64(c.repeats)))
	return nil
}

// runFinals takes turns, so that a clock that speeds up or a busy neighbour favours nobody.
func (r *race) runFinals(ctx context.Context) error {
	for range finalRounds {
		best := r.best()
		finalists := slices.DeleteFunc(slices.Clone(r.contenders), func(c *contender) bool {
			return c.status != db.Timed || c.time > scaled(best.time, closeRace)
		})
		// A sole contender is timed for its figure, which TRUST_VERIFY judges.
		if len(finalists) < min(2, len(r.contenders)) {
			break
		}
		for _, c := range finalists {
			if scaled(c.time, float64(c.repeats)/c.scale) > r.left {
				continue
			}
			if err := r.attempt(ctx, c, func() error { return r.timing(c) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// verify checks a contender's numbers, and leaves it with a plan for the whole problem.
func (r *race) verify(ctx context.Context, c *contender) error {
	return r.attempt(ctx, c, func() (err error) {
		if err := r.rig.Verify(c.subject); err != nil {
			return err
		}
		if !r.heat.whole() {
			c.plan, err = r.task.prepare(c.candidate, c.params)
		}
		c.status = db.Verified
		return err
	})
}

// attempt takes a step for a contender. A failure is the contender's alone, unless
// it ends the race. Wrong numbers under one setting strike out every setting.
func (r *race) attempt(ctx context.Context, c *contender, step func() error) error {
	if err := ctx.Err(); err != nil {
		return errors.WithStack(err)
	}
	switch err := rig.Protect(step); {
	case errors.Is(err, driver.ErrDeviceLost):
		return errors.Wrap(err, c.Name)
	case errors.As(err, new(rig.Mismatch)):
		for _, other := range r.contenders {
			if other.candidate == c.candidate {
				other.params, other.status, other.err = c.params, db.Wrong, err
			}
		}
	case err != nil:
		c.status, c.err = db.Failed, err
	}
	return nil
}

func (r *race) dismissWaiting(best *contender) {
	for _, c := range r.contenders {
		switch {
		case c.status != "":
		case r.firstWins || c.hopelessBeside(best):
			c.status = db.Skipped
		default:
			c.status = db.OverBudget
		}
	}
}

func (r *race) best() *contender { return fastest(r.contenders) }

// bestOf returns a candidate's fastest setting, or else its first.
func (r *race) bestOf(c *candidate) *contender {
	own := slices.DeleteFunc(slices.Clone(r.contenders), func(other *contender) bool { return other.candidate != c })
	if best := fastest(own); best != nil {
		return best
	}
	return own[0]
}

func fastest(contenders []*contender) (best *contender) {
	for _, c := range contenders {
		if (c.status == db.Timed || c.status == db.Verified) && (best == nil || c.time < best.time) {
			best = c
		}
	}
	return best
}
