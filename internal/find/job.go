package find

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/findconv/findconv/internal/find/testbench"
	"github.com/pkg/errors"
)

// searchLock lets one search of a process run at a time, so that they do not disturb each other's timings.
// It is a channel so that waiting for it can be cancelled.
var searchLock = make(chan struct{}, 1)

// task is what differs between a convolution and a matrix product.
type task interface {
	// prepare returns the plan for the whole problem.
	prepare(c *candidate, params driver.Params) (plan any, err error)
	// subproblem returns what to time the candidates on. It may take length times the usual duration.
	subproblem(candidates []*candidate, length int) subproblem
}

// job holds the state of one request while its solver is chosen.
type job struct {
	task
	policy
	store  *store
	device driver.Device
	info   driver.DeviceInfo
	key    db.Key

	candidates []*candidate // the cheapest first, once ranked
	byCost     bool         // the first that works wins, with its default parameters
	dropped    error        // why the latest candidate was dropped

	memoryBound bool // whether the problem does few operations for each byte

	following func() []*job // returns the jobs that the caller will ask for next; it may be nil
	silent    bool          // it only compiles ahead, so a later job meets its failures again and reports them
}

// decision is a Choice or a GEMMChoice.
type decision struct {
	plan any
	Outcome
}

// choose answers from a record if it can, and otherwise by a search or by estimate.
func (j *job) choose(ctx context.Context) (decision, error) {
	if j.clean {
		j.store.report(j.store.dir.Delete(j.key))
	}
	// Most look-ups need no ranking, which takes longer than all the rest.
	if !j.byCost {
		if p, ok, err := j.lookUp(ctx, false); ok || err != nil {
			return p, err
		}
	}
	j.rank()
	if p, ok, err := j.lookUp(ctx, false); ok || err != nil {
		return p, err
	}
	if !j.search {
		return j.estimate()
	}
	select {
	case searchLock <- struct{}{}:
		defer func() { <-searchLock }()
	case <-ctx.Done():
		return decision{}, errors.WithStack(ctx.Err())
	}
	// The search that this one waited for may have been of the same problem.
	if p, ok, err := j.lookUp(ctx, true); ok || err != nil {
		return p, err
	}
	j.precompileFollowing(ctx)
	return j.runSearch(ctx)
}

// rank orders the candidates by cost, and drops those that accept no setting.
func (j *job) rank() {
	slices.SortStableFunc(j.candidates, func(a, b *candidate) int { return cmp.Compare(a.cost(), b.cost()) })
	for _, c := range slices.Clone(j.candidates) {
		switch {
		case c.accepts(c.defaultParams()):
		case c.err != nil:
			j.warn(c, "failed", c.err)
			j.drop(c, c.err)
		default:
			j.drop(c, errors.New("needs more workspace than the limit"))
		}
	}
}

// estimate takes the cheapest candidate that can be prepared.
func (j *job) estimate() (decision, error) {
	// Only a search can tell which of a vendor's algorithms are accurate enough.
	if len(j.candidates) > 1 {
		j.candidates = slices.DeleteFunc(j.candidates, func(c *candidate) bool { return c.Vendor })
	}
	for len(j.candidates) > 0 {
		c := j.candidates[0]
		params, _ := j.storedParams(c)
		o := Outcome{Params: params, Source: FromHeuristic}
		for _, loser := range j.candidates[1:] {
			o.Losers = append(o.Losers, Candidate{Solver: loser.Name, Reason: "estimated slower"})
		}
		if p, ok, err := j.take(c, o); ok || err != nil {
			return p, err
		}
	}
	return decision{}, j.exhausted()
}

// take prepares a candidate and completes its outcome. If that fails, it drops the candidate.
func (j *job) take(c *candidate, o Outcome) (p decision, ok bool, err error) {
	err = testbench.Protect(func() (err error) {
		p.plan, err = j.prepare(c, o.Params)
		return err
	})
	switch {
	case errors.Is(err, driver.ErrDeviceLost):
		return decision{}, false, err
	case err != nil:
		j.warn(c, "failed", err)
		j.drop(c, err)
		return decision{}, false, nil
	}
	p.Outcome = j.outcome(c, o)
	return p, true, nil
}

func (j *job) outcome(c *candidate, o Outcome) Outcome {
	o.Solver, o.Workspace, o.Mode = c.Name, c.workspace(o.Params), j.mode
	return o
}

// storedParams returns a candidate's tuned parameters, or else its default.
// Expired ones are still used, but no longer count as tuned.
func (j *job) storedParams(c *candidate) (params driver.Params, tuned bool) {
	if !j.byCost {
		for _, get := range []func(db.Kind, db.Key) db.Record{j.store.user, j.store.system().Get} {
			e, ok := get(db.Perf, j.key).Entry(c.SolverInfo)
			if ok && e.Status == db.Verified && c.accepts(e.Params) {
				return e.Params, !expired(e)
			}
		}
	}
	return c.defaultParams(), false
}

// eligible returns the candidates that a search under the policy covers.
func (j *job) eligible() []*candidate {
	dynamic := slices.DeleteFunc(slices.Clone(j.candidates), func(c *candidate) bool { return !c.Dynamic })
	if j.dynamicOnly && !j.byCost && len(dynamic) > 0 {
		return dynamic
	}
	return slices.Clone(j.candidates)
}

func (j *job) drop(c *candidate, why error) {
	j.candidates = slices.DeleteFunc(j.candidates, func(other *candidate) bool { return other == c })
	j.dropped = errors.Wrap(why, c.Name)
}

// exhausted returns the error for a job with no candidate left.
func (j *job) exhausted() error {
	if j.dropped == nil {
		return errors.New("none of the allowed solvers applies")
	}
	return errors.Wrap(j.dropped, "no solver is left")
}

func (j *job) warn(c *candidate, what string, err error) {
	if j.silent {
		return
	}
	level := slog.LevelWarn
	switch {
	case c.Vendor: // the library does not make our promises, and nothing depends on it
		level = slog.LevelInfo
	case !j.info.Host:
		level = config.TroubleLevel(j.info.Name)
	}
	config.Log().Log(context.Background(), level, "findconv: dropping "+c.Name+", which "+what,
		"problem", j.key.Problem(), "device", j.info.Name, "error", err.Error())
}
