package find

import (
	"context"
	"math"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/pkg/errors"
)

// Without tuning, a search on a GPU also tries the next settings of the solvers that
// are estimated near the best, as far as there are idle cores to compile them.
const (
	spareSettings = 3
	spareCost     = 2
)

// runSearch races the field, and stores the result. If all of the field fails, the
// solvers that the mode left out get their chance.
func (j *job) runSearch(ctx context.Context) (pick, error) {
	for len(j.candidates) > 0 {
		if p, ok, err := j.searchAmong(ctx, j.field()); ok || err != nil {
			return p, err
		}
	}
	return pick{}, j.exhausted()
}

func (j *job) searchAmong(ctx context.Context, field []*candidate) (pick, bool, error) {
	r, err := j.newRace(field)
	if err != nil {
		return pick{}, false, err
	}
	defer r.close()
	tuned := j.enterAll(r, field)
	winner, err := r.run(ctx)
	if err != nil {
		return pick{}, false, err
	}
	if err := j.keepTuned(ctx, r, tuned); err != nil {
		return pick{}, false, err
	}
	j.keepRanking(r, field)
	if winner == nil {
		return pick{}, false, nil
	}
	record := j.store.user(db.Find, j.key)
	return pick{winner.plan, j.outcome(winner.candidate, Outcome{
		Params: winner.params, Source: FromSearch, Time: winner.time, Losers: losers(record, winner.candidate, 1),
	})}, true, nil
}

// enterAll enters each candidate's first setting before any second one, so that a
// short budget covers the solvers. It returns the candidates that it tunes.
func (j *job) enterAll(r *race, field []*candidate) (tuned []*candidate) {
	more := map[*candidate][]driver.Params{}
	for _, c := range field {
		params, stored := j.storedParams(c)
		r.enter(c, params)
		switch {
		case j.byCost:
		case j.retune || j.tune && !stored:
			more[c], tuned = c.others(params, math.MaxInt), append(tuned, c)
		case !stored && !j.info.Host && c.cost() <= spareCost*field[0].cost():
			more[c] = c.others(params, spareSettings)
		}
	}
	idleCores := r.compilers - len(r.nextWave())
	for len(more) > 0 {
		for _, c := range field {
			if len(more[c]) == 0 || !j.tune && idleCores <= 0 {
				delete(more, c)
				continue
			}
			r.enter(c, more[c][0])
			more[c] = more[c][1:]
			idleCores--
		}
	}
	return tuned
}

// keepTuned stores the best setting of each tuned solver, once it is verified. The
// winner has been, so no verdict here changes the choice.
func (j *job) keepTuned(ctx context.Context, r *race, tuned []*candidate) error {
	record := db.Record{Kind: db.Perf, Key: j.key}
	for _, c := range tuned {
		best := r.bestOf(c)
		if best.status == db.Timed {
			if err := r.verify(ctx, best); err != nil {
				return err
			}
		}
		if best.status == db.Verified {
			record.Entries = append(record.Entries, j.entry(best))
		}
	}
	j.keep(record)
	return nil
}

// keepRanking stores how each candidate did, and drops those that failed.
func (j *job) keepRanking(r *race, field []*candidate) {
	record := db.Record{Kind: db.Find, Key: j.key}
	for _, c := range field {
		best := r.bestOf(c)
		record.Entries = append(record.Entries, j.entry(best))
		switch {
		case best.err == nil:
			continue
		case errors.Is(best.err, driver.ErrOutOfMemory):
			// The device is busy, which is no fault of the solver.
		case best.status == db.Wrong:
			j.warn(c.Name, "gives wrong numbers", best.err)
		default:
			j.warn(c.Name, "failed", best.err)
		}
		j.drop(c, best.err)
	}
	j.keep(record)
}

func (j *job) entry(c *contender) db.Entry {
	e := db.Entry{Solver: c.Name, Version: c.Version, Params: c.params, Status: c.status, Tuned: j.tune, Fresh: true}
	switch {
	case c.err != nil:
		e.Detail = db.Detail(c.err)
		if c.Naive {
			e.Status = db.Failed // the last resort is never struck out
		}
	case e.WasTimed():
		e.Time = c.time
	case c.status == db.OverBudget:
		e.Budget = j.budget
	}
	return e
}

// keep remembers a record, and writes it unless the policy is to clean.
func (j *job) keep(r db.Record) {
	if len(r.Entries) == 0 {
		return
	}
	j.store.memory.Put(r.Over(j.store.memory.Get(r.Kind, r.Key)))
	if !j.clean {
		j.store.report(j.store.dir.Put(r))
	}
}
