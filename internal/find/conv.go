package find

import (
	"slices"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/findconv/findconv/internal/find/rig"
)

// convTask is a convolution, with the device's solvers by name.
type convTask struct {
	problem conv.Problem
	solvers map[string]driver.Solver
	room    room
}

func (f *Finder) convJob(dev driver.Device, r Request) (*job, error) {
	if f.only.err != nil {
		return nil, f.only.err
	}
	info, p := dev.Info(), newPolicy(f.cfg, r.Mode, r.Budget, r.Tune)
	t := &convTask{problem: r.Problem, solvers: map[string]driver.Solver{}, room: roomOn(info).under(p)}
	j := &job{
		task: t, policy: p, store: f.store,
		device: dev, info: info, key: db.KeyOfConv(info, r.Problem, r.Deterministic), byCost: r.Deterministic,
	}
	j.key.DirectSums = r.DirectSums
	for _, s := range dev.Solvers() {
		c := &candidate{
			SolverInfo: s.Info(), limit: r.WorkspaceLimit,
			askCost:      func() time.Duration { return s.Cost(r.Problem) },
			askParams:    func() []driver.Params { return s.Params(r.Problem) },
			askWorkspace: func(params driver.Params) int { return s.Workspace(r.Problem, params) },
		}
		if !f.only.allows(c.Name) || !r.allows(c.SolverInfo) {
			continue
		}
		applies := true // if it panics, until the ranking drops it with a warning
		c.ask(func() { applies = s.Applies(r.Problem) })
		if applies {
			t.solvers[c.Name] = s
			j.candidates = append(j.candidates, c)
		}
	}
	return j, nil
}

// allows reports whether the request's options let a solver run.
func (r Request) allows(s driver.SolverInfo) bool {
	return !slices.Contains(r.Exclude, s.Name) && (s.Deterministic || !r.Deterministic) && !(s.Transforms && r.DirectSums)
}

func (t *convTask) prepare(c *candidate, params driver.Params) (any, error) {
	return t.solvers[c.Name].Prepare(t.problem, params)
}

func (t *convTask) heat(candidates []*candidate, longer int) heat {
	solvers := make([]driver.Solver, len(candidates))
	for i, c := range candidates {
		solvers[i] = t.solvers[c.Name]
	}
	return convHeat{t, t.room.longer(longer).part(t.problem, solvers)}
}

type convHeat struct {
	*convTask
	part conv.Problem
}

func (h convHeat) whole() bool { return h.part == h.problem }

func (h convHeat) layout() rig.Layout { return rig.ForConv(h.part) }

// fit scales by the solver's own cost, which knows what does not shrink with the
// part, such as the transform of a filter.
func (h convHeat) fit(c *candidate, params driver.Params, standIn bool) (fitting, error) {
	s, p := h.solvers[c.Name], h.part
	f := fitting{estimate: c.cost() / time.Duration(h.room.threads), scale: 1}
	if !h.whole() {
		f.scale = max(float64(c.cost())/float64(max(s.Cost(p), 1)), 1)
		if accepted := s.Params(p); !slices.Contains(accepted, params) {
			if !standIn {
				return fitting{}, errUnfit
			}
			params = accepted[0]
		}
	}
	f.prepare = func() (any, rig.Subject, error) {
		plan, err := s.Prepare(p, params)
		return plan, rig.Conv(plan, p.Pass, s.Workspace(p, params)), err
	}
	return f, nil
}
