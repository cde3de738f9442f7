package find

import (
	"context"
	"math"
	"slices"
	"time"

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

// A small part fits the CPU's caches, which can flatter a solver. So a winner that was
// estimated at over upset times the favourite must win again, on a part that takes longer.
const (
	upset         = 1.25
	rematchLength = 4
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
	r, winner, err := j.runRace(ctx, field, 1, j.budget)
	if err == nil && j.isUpset(r, winner) && j.heat(field, rematchLength) != r.heat {
		// The winner goes first, so that it stands if the budget runs out.
		rivals := slices.DeleteFunc(slices.Clone(field), func(c *candidate) bool { return c == winner.candidate })
		r, winner, err = j.runRace(ctx, slices.Insert(rivals, 0, winner.candidate), rematchLength, r.left)
	}
	if err != nil {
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

// runRace races the field in its order, on a part of so many times the usual length.
func (j *job) runRace(ctx context.Context, field []*candidate, length int, budget time.Duration) (*race, *contender, error) {
	r, err := j.newRace(j.heat(field, length))
	if err != nil {
		return nil, nil, err
	}
	defer r.close()
	r.left = budget
	tuned := j.enterAll(r, field)
	winner, err := r.run(ctx)
	if err == nil {
		err = j.keepTuned(ctx, r, tuned)
	}
	return r, winner, err
}

// isUpset reports whether a race is in doubt, and worth running again. A GPU would have to
// compile for the new part, and a failure must not be forgotten.
func (j *job) isUpset(r *race, winner *contender) bool {
	spent := j.budget - r.left
	return j.info.Host && !j.tune && !slices.ContainsFunc(r.contenders, func(c *contender) bool { return c.err != nil }) &&
		winner != nil && winner.estimate > scaled(r.contenders[0].estimate, upset) && rematchLength*spent < r.left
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
