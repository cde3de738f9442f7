package find

import (
	"context"
	"slices"
	"time"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/findconv/findconv/internal/find/rig"
	"github.com/pkg/errors"
)

// turn is held for a search, so that those of one process do not time each other.
var turn = make(chan struct{}, 1)

// task is what differs between a convolution and a matrix product.
type task interface {
	// prepare returns the plan for the whole problem.
	prepare(c *candidate, params driver.Params) (plan any, err error)
	// heat returns the part of the problem on which to time the candidates.
	heat(candidates []*candidate) heat
}

// candidate is a solver that the request allows.
type candidate struct {
	driver.SolverInfo
	cost      time.Duration
	settings  []driver.Params // within the workspace limit, the default first
	workspace map[driver.Params]int
}

func (c *candidate) offer(params driver.Params, workspace int, limit *int) {
	if limit == nil {
		limit = new(DefaultWorkspaceLimit)
	}
	if workspace > max(*limit, 0) {
		return
	}
	if c.workspace == nil {
		c.workspace = map[driver.Params]int{}
	}
	c.settings = append(c.settings, params)
	c.workspace[params] = workspace
}

func (c *candidate) accepts(params driver.Params) bool {
	_, ok := c.workspace[params]
	return ok
}

// job is one request on its way to a choice.
type job struct {
	task
	policy
	store  *store
	device driver.Device
	info   driver.DeviceInfo
	key    db.Key

	candidates []*candidate // the cheapest first
	byCost     bool         // the first that works wins, with its default parameters
	dropped    error        // why the last candidate to go went
}

// pick is a choice of either kind.
type pick struct {
	plan any
	Outcome
}

func (j *job) choose(ctx context.Context) (pick, error) {
	if j.clean {
		j.store.report(j.store.dir.Delete(j.key))
	}
	if p, ok, err := j.recall(ctx, false); ok || err != nil {
		return p, err
	}
	if !j.search {
		return j.estimate()
	}
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return pick{}, errors.WithStack(ctx.Err())
	}
	// The search that this one waited for may have been of the same problem.
	if p, ok, err := j.recall(ctx, true); ok || err != nil {
		return p, err
	}
	return j.runSearch(ctx)
}

// estimate takes the cheapest candidate that can be prepared.
func (j *job) estimate() (pick, error) {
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
	return pick{}, j.exhausted()
}

// take prepares a candidate and completes its outcome. If that fails, it drops the candidate.
func (j *job) take(c *candidate, o Outcome) (p pick, ok bool, err error) {
	err = rig.Protect(func() (err error) {
		p.plan, err = j.prepare(c, o.Params)
		return err
	})
	switch {
	case errors.Is(err, driver.ErrDeviceLost):
		return pick{}, false, err
	case err != nil:
		j.warn(c.Name, "failed", err)
		j.drop(c, err)
		return pick{}, false, nil
	}
	p.Outcome = j.outcome(c, o)
	return p, true, nil
}

func (j *job) outcome(c *candidate, o Outcome) Outcome {
	o.Solver, o.Workspace, o.Mode = c.Name, c.workspace[o.Params], j.mode
	return o
}

// storedParams returns a candidate's tuned parameters, or else its default.
func (j *job) storedParams(c *candidate) (params driver.Params, tuned bool) {
	if !j.byCost {
		for _, get := range []func(db.Kind, db.Key) db.Record{j.store.user, j.store.system().Get} {
			e, ok := get(db.Perf, j.key).Entry(c.SolverInfo)
			if ok && e.Status == db.Verified && c.accepts(e.Params) {
				return e.Params, true
			}
		}
	}
	return c.settings[0], false
}

// field returns the candidates that a search under the policy covers.
func (j *job) field() []*candidate {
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

func (j *job) exhausted() error {
	if j.dropped == nil {
		return errors.New("no solver applies, under the limits on workspace and determinism")
	}
	return errors.Wrap(j.dropped, "no solver is left")
}

func (j *job) warn(solver, what string, err error) {
	config.Log().Warn("findconv: dropping "+solver+", which "+what,
		"problem", j.key.Problem(), "device", j.info.Name, "error", err.Error())
}
