package op

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find"
	"github.com/pkg/errors"
)

var finder = sync.OnceValue(func() *find.Finder { return find.New(config.Get(), devices.Solvers()) })

// runner runs one pass of a layer on host tensors. It finds a plan at its first
// run, and again only if that plan fails.
type runner struct {
	layer   *layer
	problem conv.Problem
	device  driver.Device
	onHost  bool
	choice  find.Choice // with no Plan until one is found
	failed  []string    // solvers that failed on the device
}

func (s *layerState) runner(l *layer, p conv.Problem) *runner {
	if i := slices.IndexFunc(s.runners, func(r *runner) bool { return r.problem == p }); i >= 0 {
		return s.runners[i]
	}
	r := &runner{layer: l, problem: p, device: l.device, onHost: l.device.Info().Host}
	s.runners = append(s.runners, r)
	return r
}

func (r *runner) run(host driver.Args) error {
	for {
		err := r.attempt(host)
		switch {
		case err == nil || r.onHost || errors.Is(err, find.ErrOnlySolver):
			return err
		case !r.layer.canFallBack:
			return errors.Wrapf(err, `on %s (run "findconv devices" and "findconv check" to examine it, `+
				`or use the device "auto" to fall back to the CPU)`, r.device.Info().Name)
		}
		r.fallBack(err)
	}
}

func (r *runner) attempt(host driver.Args) error {
	if r.choice.Plan == nil {
		request := r.layer.request
		request.Problem, request.Exclude = r.problem, r.failed
		if r.onHost {
			request.Problem.Precision = conv.Exact // a CPU rounds nothing, so one search serves all
		}
		choice, err := finder().Find(context.Background(), r.device, request)
		if err != nil {
			return err
		}
		r.choice = choice
	}
	if r.onHost {
		return r.execute(host, nil)
	}
	return r.executeOnGPU(host)
}

// solverError is a failure that another solver on the same device may not share.
type solverError struct{ error }

func (e solverError) Unwrap() error { return e.error }

// execute runs the plan with a workspace, and waits. Any copies go around it.
func (r *runner) execute(args driver.Args, copies *transfers) error {
	var err error
	if args.Workspace, err = r.device.Alloc(r.choice.Workspace); err != nil {
		return solverError{errors.Wrapf(err, "allocating the workspace of %s", r.choice.Solver)}
	}
	defer r.device.Free(args.Workspace)
	stream, err := r.device.Stream()
	if err != nil {
		return err
	}
	defer stream.Close()

	if err := copies.upload(stream); err != nil {
		return err
	}
	if err = r.choice.Plan.Run(stream, args); err == nil {
		err = stream.Wait()
	}
	if err != nil {
		return solverError{errors.Wrapf(err, "running %s", r.choice.Solver)}
	}
	return copies.download(stream)
}

func (r *runner) executeOnGPU(host driver.Args) error {
	copies, args, err := stage(r.device, host, r.problem.Pass)
	if err != nil {
		return err
	}
	defer r.device.Free(copies.block)
	return r.execute(args, copies)
}

var warnedOf sync.Map // names of devices that have failed

// fallBack moves on from a failure on a GPU: to its next solver, or else to the CPU.
func (r *runner) fallBack(cause error) {
	name, next := r.device.Info().Name, "the CPU"
	if errors.As(cause, new(solverError)) && !errors.Is(cause, driver.ErrDeviceLost) {
		r.failed, next = append(r.failed, r.choice.Solver), "its next solver, or else the CPU"
	} else {
		r.device, r.onHost, r.failed = cpu.Open(), true, nil
	}
	r.choice = find.Choice{}

	level := slog.LevelWarn
	if _, repeat := warnedOf.LoadOrStore(name, true); repeat {
		level = slog.LevelInfo
	}
	config.Log().Log(context.Background(), level, "findconv: "+name+" failed; using "+next,
		"problem", r.problem.String(), "error", cause.Error())
}
