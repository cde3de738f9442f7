package find

import (
	"slices"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/findconv/findconv/internal/find/testbench"
)

// convTask is a convolution, with the device's solvers by name.
type convTask struct {
	problem conv.Problem
	solvers map[string]driver.Solver
	limits  partLimits
}

func (f *Finder) convJob(dev driver.Device, r Request) (*job, error) {
	if f.only.err != nil {
		return nil, f.only.err
	}
	info, p := dev.Info(), newPolicy(f.cfg, r.Mode, r.Budget, r.Tune)
	t := &convTask{problem: r.Problem, solvers: map[string]driver.Solver{}, limits: limitsOn(info).forPolicy(p)}
	j := &job{
		task: t, policy: p, store: f.store,
		device: dev, info: info, key: db.KeyOfConv(info, r.Problem, r.Deterministic), byCost: r.Deterministic,
	}
	j.key.DirectSums = r.DirectSums
	j.memoryBound = r.Problem.FLOP() < memoryBoundFLOP*float64(r.Problem.Bytes(conv.X)+r.Problem.Bytes(conv.Y))
	solvers := dev.Solvers()
	vendor, settled := f.vendorSolver(j, r)
	if vendor != nil {
		solvers = append(slices.Clip(solvers), vendor)
	}
	for _, s := range solvers {
		c := &candidate{
			SolverInfo: s.Info(), limit: r.WorkspaceLimit,
			askCost:      func() time.Duration { return s.Cost(r.Problem) },
			askParams:    func() []driver.Params { return s.Params(r.Problem) },
			askWorkspace: func(params driver.Params) int { return s.Workspace(r.Problem, params) },
		}
		if !f.only.allows(c.Name) || !r.allows(c.SolverInfo) {
			continue
		}
		applies := true // so that a solver which panics here reaches rank, which warns of it
		c.ask(func() { applies = c.Vendor && settled || s.Applies(r.Problem) })
		if applies {
			t.solvers[c.Name] = s
			j.candidates = append(j.candidates, c)
		}
	}
	return j, nil
}

// allows reports whether the request's options let a solver run.
func (r Request) allows(s driver.SolverInfo) bool {
	ruledOut := r.Deterministic && !s.Deterministic || r.DirectSums && s.Transforms
	return !ruledOut && !slices.Contains(r.Exclude, s.Name)
}

func (t *convTask) prepare(c *candidate, params driver.Params) (any, error) {
	return t.solvers[c.Name].Prepare(t.problem, params)
}

func (t *convTask) subproblem(candidates []*candidate, length int) subproblem {
	var solvers []driver.Solver
	for _, c := range candidates {
		// A vendor's library is too slow to ask about each half.
		if !c.Vendor {
			solvers = append(solvers, t.solvers[c.Name])
		}
	}
	if len(solvers) == 0 {
		return convSubproblem{t, t.problem}
	}
	return convSubproblem{t, t.limits.lengthened(length).part(t.problem, solvers)}
}

type convSubproblem struct {
	*convTask
	part conv.Problem
}

func (sub convSubproblem) whole() bool { return sub.part == sub.problem }

func (sub convSubproblem) spec() testbench.Spec { return testbench.ForConv(sub.part) }

// setUp scales times by the solver's own cost model, not by the operation count, since some work
// does not shrink with the part: the transform of a filter, for one.
func (sub convSubproblem) setUp(c *candidate, params driver.Params, allowDefault bool) (setup, error) {
	s, p := sub.solvers[c.Name], sub.part
	f := setup{estimate: c.cost() / time.Duration(sub.limits.threads), scale: 1}
	if !sub.whole() {
		f.scale = max(float64(c.cost())/float64(max(s.Cost(p), 1)), 1)
		if accepted := s.Params(p); !slices.Contains(accepted, params) {
			// Verifying one of a vendor's algorithms says nothing of another.
			if !allowDefault || c.Vendor {
				return setup{}, errSettingUnlisted
			}
			params = accepted[0]
		}
	}
	f.prepare = func() (any, testbench.Subject, error) {
		plan, err := s.Prepare(p, params)
		subject := testbench.Conv(plan, p.Pass, s.Workspace(p, params))
		if c.Vendor {
			subject = subject.Probed(p)
		}
		return plan, subject, err
	}
	return f, nil
}
