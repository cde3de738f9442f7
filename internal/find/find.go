// Package find chooses the solver for a problem on a device: from the databases,
// by a timed and verified search, or by estimate, as the find mode says.
package find

import (
	"context"
	"log/slog"
	"time"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/pkg/errors"
)

// Where a choice comes from.
const (
	FromSearch    = "search" // of this process
	FromDB        = "db"     // a stored or nearby record
	FromHeuristic = "heuristic"
)

// ErrOnlySolver means that FINDCONV_ONLY_SOLVER names an unknown solver, or leaves none that can run.
var ErrOnlySolver = errors.New("FINDCONV_ONLY_SOLVER")

// Request asks for a convolution's solver.
type Request struct {
	Problem    conv.Problem
	Transposed bool // whether the user's layer is, for the command that reproduces it

	Mode           findmode.Mode // the layer's option, or 0
	Budget         time.Duration // of the device's time, so not of compiling; 0 is the default
	WorkspaceLimit *int          // bytes; nil is DefaultWorkspaceLimit
	// Deterministic takes the deterministic solver of the lowest cost, with its
	// default parameters, whatever is stored or timed.
	Deterministic bool
	DirectSums    bool     // rules out the solvers that transform tiles
	Exclude       []string // solvers that failed for the caller
	Tune          bool     // searches the solvers' parameters too
	// GradientsFollow says that the problem's two other passes will be asked for next.
	GradientsFollow bool
}

// Choice is the answer to a Request.
type Choice struct {
	Plan driver.Plan
	Outcome
}

// GEMMRequest asks for a matrix product's kernel. Its options are those of Request.
type GEMMRequest struct {
	Geometry gemm.Geometry

	Mode           findmode.Mode
	Budget         time.Duration
	WorkspaceLimit *int
	Deterministic  bool // searches only the kernels that give the same bits at every run
	Exclude        []string
	Tune           bool
}

// GEMMChoice is the answer to a GEMMRequest.
type GEMMChoice struct {
	Plan driver.GEMMPlan
	Outcome
}

// Outcome tells what was chosen, and why.
type Outcome struct {
	Solver    string
	Params    driver.Params
	Workspace int // bytes
	Source    string
	Mode      findmode.Mode // in force
	// Time is that of one run, or 0 from the heuristic. It is scaled if a part of
	// the problem, or a nearby one, was timed.
	Time   time.Duration
	Losers []Candidate
}

// Candidate is a solver that lost.
type Candidate struct {
	Solver string
	Params driver.Params
	Time   time.Duration
	Reason string // why it has no time
}

// Finder makes choices. It is safe for concurrent use.
type Finder struct {
	cfg   config.Config
	only  allowList
	store *store
}

// New returns a finder. The known solvers, of all devices, are those that the configuration may name.
func New(cfg config.Config, known []driver.SolverInfo) *Finder {
	return &Finder{cfg: cfg, only: newAllowList(cfg.OnlySolvers, known), store: newStore(cfg)}
}

// Find chooses and prepares a solver. Its error wraps ErrOnlySolver, driver.ErrDeviceLost,
// driver.ErrOutOfMemory or the context's error when that was the cause.
func (f *Finder) Find(ctx context.Context, dev driver.Device, r Request) (Choice, error) {
	r.Problem.Precision = precisionOn(dev, r.Problem.Precision)
	j, err := f.convJob(dev, r)
	if err != nil {
		return Choice{}, err
	}
	if r.GradientsFollow {
		j.following = func() []*job { return f.otherPasses(j, r) }
	}
	p, err := j.choose(ctx)
	if err != nil {
		return Choice{}, f.only.annotate(errors.Wrapf(err, "finding a solver for %v on %s", r.Problem, j.info.Name))
	}
	if log := config.Log(); log.Enabled(ctx, slog.LevelInfo) {
		log.Info("findconv: chose "+p.Solver, append(p.attributes(), "command", r.Command(j.info.Name))...)
	}
	return Choice{p.plan.(driver.Plan), p.Outcome}, nil
}

// FindGEMM chooses and prepares a kernel of the device's GEMM, as Find does a solver.
func (f *Finder) FindGEMM(ctx context.Context, dev driver.Device, r GEMMRequest) (GEMMChoice, error) {
	r.Geometry.Precision = precisionOn(dev, r.Geometry.Precision)
	j, err := f.gemmJob(dev, r)
	if err != nil {
		return GEMMChoice{}, err
	}
	p, err := j.choose(ctx)
	if err != nil {
		return GEMMChoice{}, errors.Wrapf(err, "finding a kernel for GEMM %v on %s", r.Geometry, j.info.Name)
	}
	config.Log().Info("findconv: chose "+p.Solver,
		append(p.attributes(), "geometry", r.Geometry, "device", j.info.Name)...)
	return GEMMChoice{p.plan.(driver.GEMMPlan), p.Outcome}, nil
}

// precisionOn lets one search serve every precision on a CPU, which rounds nothing.
func precisionOn(dev driver.Device, asked conv.Precision) conv.Precision {
	if dev.Info().Host {
		return conv.Exact
	}
	return asked
}

// ConfigErr returns the error that every call of Find will, if FINDCONV_ONLY_SOLVER names an unknown solver.
func (f *Finder) ConfigErr() error { return f.only.err }

// Allows reports whether FINDCONV_ONLY_SOLVER lets a solver run.
func (f *Finder) Allows(solver string) bool { return f.only.allows(solver) }

// StoreErr returns the first reason why a record could not be written or deleted, if any.
func (f *Finder) StoreErr() error { return f.store.err() }

func (o Outcome) attributes() []any {
	return []any{"params", o.Params, "source", o.Source, "mode", o.Mode, "run", o.Time}
}
