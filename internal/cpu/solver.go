package cpu

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

func solvers(isa simd.ISA) []driver.Solver {
	list := []driver.Solver{naive{}}
	add := func(number int, name, summary string, single algorithm[float32], double algorithm[float64]) {
		info := driver.SolverInfo{Name: name, Number: number, Version: 1, Summary: summary, Dynamic: true, Deterministic: true}
		if strings.HasPrefix(name, "cpu-winograd") {
			info.Transforms, info.Version = true, 2
		}
		list = append(list, &solver{info: info, isa: isa, single: single, double: double})
	}
	add(2, "cpu-implicit-gemm", "vectors across channels, for dense layers of any geometry", implicitGEMM, implicitGEMM)
	add(3, "cpu-direct", "vectors along rows, for few channels or filters to a group", direct, direct)
	add(4, "cpu-depthwise", "vectors across groups, for depthwise layers and small groups", depthwise, depthwise)
	add(5, "cpu-pointwise", "1×1 filters as a plain matrix product", pointwise, pointwise)
	add(6, "cpu-winograd", "Winograd on 6 points an axis, such as F(4×4, 3×3)", winograd[float32](6), winograd[float64](6))
	add(7, "cpu-winograd-small", "Winograd on 4 or 5 points an axis, for small images", winograd[float32](4, 5), winograd[float64](4, 5))
	add(8, "cpu-winograd-large", "Winograd on 8 points an axis, for large images and filters", winograd[float32](8), winograd[float64](8))
	return list
}

// algorithm lists the ways in which a solver can cut up a problem: none if it does not apply.
type algorithm[T conv.Float] func(k *simd.Kernels[T], p conv.Problem) iter.Seq[schedule]

// setting is one choice of blocking for one problem.
type setting interface {
	params() driver.Params
	estimate() estimate
	workspace() int // bytes
}

// schedule is a solver's setting.
type schedule interface {
	setting
	// prepare builds the tables, which may be large, and returns what runs the pass.
	prepare() func(args driver.Args) error
}

type solver struct {
	info   driver.SolverInfo
	isa    simd.ISA
	single algorithm[float32]
	double algorithm[float64]
	// latest saves ranking the schedules again, as the methods are called in a row for one problem.
	latest atomic.Pointer[ranking]
}

type ranking struct {
	problem conv.Problem
	best    []ranked[schedule]
}

func (s *solver) shortlist(p conv.Problem) []ranked[schedule] {
	r := s.latest.Load()
	if r == nil || r.problem != p {
		r = &ranking{p, shortlist(s.schedules(p))}
		s.latest.Store(r)
	}
	return r.best
}

func (s *solver) Info() driver.SolverInfo { return s.info }

func (s *solver) schedules(p conv.Problem) iter.Seq[schedule] {
	if p.Type == conv.Float32 {
		return s.single(s.isa.Float32, p)
	}
	return s.double(s.isa.Float64, p)
}

func (s *solver) Applies(p conv.Problem) bool {
	for candidate := range s.schedules(p) {
		if candidate.estimate().feasible() {
			return true
		}
	}
	return false
}

func (s *solver) Params(p conv.Problem) (list []driver.Params) {
	for _, r := range s.shortlist(p) {
		list = append(list, r.params)
	}
	return list
}

func (s *solver) Workspace(p conv.Problem, params driver.Params) int {
	if r, ok := named(s.shortlist(p), params); ok {
		return r.schedule.workspace()
	}
	return 0
}

func (s *solver) Cost(p conv.Problem) time.Duration { return s.shortlist(p)[0].duration() }

func (s *solver) Prepare(p conv.Problem, params driver.Params) (driver.Plan, error) {
	r, ok := named(s.shortlist(p), params)
	if !ok {
		return nil, errors.Errorf("%s has no parameters %q for %v", s.info.Name, params, p)
	}
	return &plan{p, r.schedule.workspace(), r.schedule.prepare()}, nil
}

// ranked is a schedule on the shortlist.
type ranked[S setting] struct {
	estimate
	schedule S
	params   driver.Params
}

// shortlist returns the schedules that are worth timing, the most promising first.
func shortlist[S setting](schedules iter.Seq[S]) (best []ranked[S]) {
	const length = 12
	for s := range schedules {
		e := s.estimate()
		if !e.feasible() {
			continue
		}
		score := e.score()
		// An equal score marks the same blocking, reached twice.
		i, seen := slices.BinarySearchFunc(best, score, func(r ranked[S], score float64) int { return cmp.Compare(r.score(), score) })
		if i < length && !seen {
			best = slices.Insert(best[:min(len(best), length-1)], i, ranked[S]{estimate: e, schedule: s})
		}
	}
	for i := range best {
		best[i].params = best[i].schedule.params()
	}
	return best
}

func named[S setting](list []ranked[S], params driver.Params) (ranked[S], bool) {
	if i := slices.IndexFunc(list, func(r ranked[S]) bool { return r.params == params }); i >= 0 {
		return list[i], true
	}
	return ranked[S]{}, false
}

// plan checks the buffers, as the assembly cannot.
type plan struct {
	problem   conv.Problem
	workspace int
	run       func(driver.Args) error
}

func (p *plan) Run(_ driver.Stream, args driver.Args) error {
	err := cmp.Or(
		holds("x", args.X, p.problem.Bytes(conv.X)),
		holds("w", args.W, p.problem.Bytes(conv.W)),
		holds("y", args.Y, p.problem.Bytes(conv.Y)),
		holds("the bias", args.Bias, p.problem.BiasLen()*p.problem.Type.Size()),
		holds("the workspace", args.Workspace, p.workspace),
	)
	if err != nil {
		return errors.Wrapf(err, "%v", p.problem)
	}
	return p.run(args)
}

func holds(name string, b driver.Buffer, bytes int) error {
	if b.Size() < bytes {
		return errors.Errorf("%s has %d bytes, want %d", name, b.Size(), bytes)
	}
	return nil
}
