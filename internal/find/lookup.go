package find

import (
	"context"
	"slices"
	"time"

	"github.com/findconv/findconv/internal/find/db"
	"github.com/pkg/errors"
)

// trustedSlowdown is how much slower than recorded a system record's solver may run under TRUST_VERIFY.
const trustedSlowdown = 1.15

// lookUp answers from a record, if the policy allows one. It times nothing unless the caller holds searchLock.
func (j *job) lookUp(ctx context.Context, holdsLock bool) (decision, bool, error) {
	user := j.store.user(db.Find, j.key)
	system := j.store.system().Get(db.Find, j.key)
	j.dropKnownWrong(user, system)
	p, ok, err := j.useRecord(j.unexpired(user))
	if ok || err != nil || !j.trustStored {
		return p, ok, err
	}
	c, e := j.winner(system)
	if c != nil {
		if !j.retimeSystem {
			return j.useRecord(system)
		}
		if !holdsLock {
			return decision{}, false, nil
		}
		if fast, err := j.isStillFast(ctx, c, e); !fast {
			return decision{}, false, err
		}
		j.save(system)
		return j.useRecord(system)
	}
	if !j.trustNearby {
		return decision{}, false, nil
	}
	return j.lookUpNearby()
}

func (j *job) lookUpNearby() (decision, bool, error) {
	places := []func(db.Key) []db.Record{j.store.memory.Nearby, j.store.dir.Nearby}
	if !j.retimeSystem {
		places = append(places, j.store.system().Nearby)
	}
	for _, nearby := range places {
		for _, r := range nearby(j.key) {
			if p, ok, err := j.useRecord(j.unexpired(r)); ok || err != nil {
				return p, ok, err
			}
		}
	}
	return decision{}, false, nil
}

// dropKnownWrong drops the candidates that are known to give wrong numbers, but never the last resort.
func (j *job) dropKnownWrong(user, system db.Record) {
	for _, c := range slices.Clone(j.candidates) {
		e, ok := user.Entry(c.SolverInfo)
		if !ok {
			e, _ = system.Entry(c.SolverInfo)
		}
		if e.Status == db.Wrong && !c.Naive {
			j.drop(c, errors.Errorf("found wrong by an earlier search: %s", e.Detail))
		}
	}
}

// useRecord prepares a record's winner, if it has one for this request.
func (j *job) useRecord(r db.Record) (decision, bool, error) {
	c, e := j.winner(r)
	if c == nil {
		return decision{}, false, nil
	}
	exact := r.Key == j.key
	scale := 1.0
	if !exact {
		scale = j.key.Conv.Outputs() / r.Key.Conv.Outputs()
	}
	o := Outcome{Params: e.Params, Source: FromDB, Time: scaled(e.Time, scale), Losers: losers(r, c, scale)}
	if exact && e.Fresh {
		o.Source = FromSearch
	}
	return j.take(c, o)
}

// winner returns a record's solver for this request, with the parameters to run it.
// It returns nil unless that solver was verified and the record covers every eligible candidate. So a
// record from a narrower search, or from before a solver was added or changed, is a miss.
func (j *job) winner(r db.Record) (*candidate, db.Entry) {
	exact := r.Key == j.key
	eligible := j.eligible()
	if j.byCost {
		eligible = firstWorking(r, eligible)
	}
	// A solver that is not eligible can win only if this very problem's record has it verified,
	// since a search now would not verify it.
	allowed := slices.DeleteFunc(slices.Clone(j.candidates), func(c *candidate) bool {
		e, _ := r.Entry(c.SolverInfo)
		return !slices.Contains(eligible, c) && (!exact || j.byCost || e.Status != db.Verified)
	})
	best, e := fastestIn(r, allowed)
	// A vendor's algorithm may run another kernel at another size, and that one has not been verified.
	if e.Status != db.Verified || j.tune && !e.Tuned || best.Vendor && !exact {
		return nil, db.Entry{}
	}
	if !exact && (j.byCost || !best.accepts(e.Params)) {
		e.Params = best.defaultParams()
	}
	if !best.accepts(e.Params) || j.byCost && e.Params != best.defaultParams() ||
		slices.ContainsFunc(eligible, func(c *candidate) bool { return !j.covers(r, c, best) }) {
		return nil, db.Entry{}
	}
	return best, e
}

// firstWorking returns the first candidate, if any, that has not failed in this process.
func firstWorking(r db.Record, candidates []*candidate) []*candidate {
	for i, c := range candidates {
		if e, _ := r.Entry(c.SolverInfo); !e.Fresh || e.Status != db.Failed {
			return candidates[i : i+1]
		}
	}
	return nil
}

func fastestIn(r db.Record, candidates []*candidate) (best *candidate, entry db.Entry) {
	for _, c := range candidates {
		e, _ := r.Entry(c.SolverInfo)
		faster := e.Time < entry.Time || e.Time == entry.Time && entry.Status != db.Verified
		if e.WasTimed() && (best == nil || faster) {
			best, entry = c, e
		}
	}
	return best, entry
}

// covers reports whether a record makes it needless to try a candidate against the best one.
func (j *job) covers(r db.Record, c, best *candidate) bool {
	e, ok := r.Entry(c.SolverInfo)
	switch {
	case !ok || !e.Fresh && !j.trustStored:
		return false
	case e.Status == db.Failed:
		// The cause may have passed, as a shortage of memory does, so each process tries once.
		return e.Fresh || !j.search
	case e.Status == db.OverBudget && e.Budget < j.budget && j.search:
		return false
	case e.Status == db.OverBudget || e.Status == db.Skipped:
		// It may have been passed over for a solver that this request rules out.
		return r.Entries[0].Solver == best.Name || c.cost() >= best.cost()
	}
	return true
}

// isStillFast times and verifies a record's winner, and reports whether it is as fast as recorded.
func (j *job) isStillFast(ctx context.Context, c *candidate, e db.Entry) (bool, error) {
	b, err := j.newBenchmark(j.subproblem([]*candidate{c}, 1))
	if err != nil {
		return false, err
	}
	defer b.close()
	b.addTrial(c, e.Params)
	winner, err := b.run(ctx)
	return winner != nil && winner.time <= scaled(e.Time, trustedSlowdown), err
}

func losers(r db.Record, winner *candidate, scale float64) (list []Candidate) {
	for _, e := range r.Entries {
		if e.Solver != winner.Name {
			list = append(list, Candidate{e.Solver, e.Params, scaled(e.Time, scale), reason(e)})
		}
	}
	return list
}

func reason(e db.Entry) string {
	switch e.Status {
	case db.OverBudget:
		return "out of time"
	case db.Skipped:
		return "estimated far slower"
	case db.Failed, db.Wrong:
		return string(e.Status) + ": " + e.Detail
	}
	return ""
}

func scaled(d time.Duration, factor float64) time.Duration {
	return time.Duration(min(float64(d)*factor, 1<<62))
}
