package main

import (
	"context"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/find/testbench"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

// finding is what the commands that find solvers have in common.
type finding struct {
	deviceName *string
	precision  *precision
	shapes     shapes
	request    find.Request // the options; each job adds its problem

	device driver.Device
	finder *find.Finder
}

func newFinding(cmd *cobra.Command) *finding {
	f := &finding{deviceName: deviceFlag(cmd), precision: precisionFlag(cmd)}
	cmd.Flags().BoolVar(&f.request.Deterministic, "deterministic", false, "choose as op.WithDeterminism does")
	cmd.Flags().BoolVar(&f.request.DirectSums, "direct-sums", false, "choose as op.WithDirectSums does")
	return f
}

func (f *finding) open() (err error) {
	f.finder = find.New(config.Get(), devices.Solvers())
	if err := f.finder.ConfigErr(); err != nil {
		return usageError(err)
	}
	f.device, err = openDevice(*f.deviceName)
	return err
}

// openDevice tells a name that is wrong from a device that is missing.
func openDevice(name string) (driver.Device, error) {
	device, err := devices.Open(name)
	if errors.Is(err, devices.ErrUnknown) {
		return nil, usageError(err)
	}
	return device, err
}

// load reads FILE and opens the device. It returns how many of the problems cannot run.
func (f *finding) load(cmd *cobra.Command, path string) (jobs []job, refused int, err error) {
	if isModel(path) {
		jobs, err = f.loadModel(cmd, path)
		return jobs, 0, err
	}
	if err := f.shapes.refuseFor(path); err != nil {
		return nil, 0, err
	}
	file, err := readWorkload(cmd, path)
	if err != nil {
		return nil, 0, err
	}
	if err := f.open(); err != nil {
		return nil, 0, err
	}
	if !f.device.Info().Host {
		for i, item := range file.Items {
			file.Items[i] = item.OnGPU()
		}
	}
	jobs, err = jobsOf(file.Items, *f.precision)
	return jobs, len(file.Refused), err
}

func (f *finding) loadModel(cmd *cobra.Command, path string) ([]job, error) {
	m, err := readModel(path, f.shapes)
	if err != nil {
		return nil, err
	}
	if err := f.open(); err != nil {
		return nil, err
	}
	steps, err := m.steps(cmd, !f.device.Info().Host, *f.precision)
	if err != nil {
		return nil, err
	}
	jobs := convolutionsOf(steps)
	if len(jobs) == 0 {
		return nil, usageError(errors.Errorf("%s holds no convolution", path))
	}
	return jobs, nil
}

func (f *finding) find(ctx context.Context, j job) (find.Choice, error) {
	r := f.request
	r.Problem, r.Transposed, r.GradientsFollow = j.problem, j.transposed, j.gradientsFollow
	return f.finder.Find(ctx, f.device, r)
}

// stage finds a job's solver, and puts all of its data on the device.
func (f *finding) stage(ctx context.Context, j job) (*testbench.Bench, find.Choice, error) {
	spec := testbench.ForConv(j.problem)
	if err := checkMemory(f.device, spec.Bytes()); err != nil {
		return nil, find.Choice{}, err
	}
	chosen, err := f.find(ctx, j)
	if err != nil {
		return nil, chosen, err
	}
	operands, err := testbench.New(f.device, spec)
	return operands, chosen, err
}

// each does the jobs in turn under a progress bar. One that fails is reported, and the
// rest still run, unless its error has an exit code. Refused counts the problems that were left out before.
func each(cmd *cobra.Command, jobs []job, refused int, do func(job) error) error {
	bar := newProgress(cmd, len(jobs))
	defer bar.Clear()
	failed := 0
	for i, j := range jobs {
		j.gradientsFollow = opensAllPasses(jobs[i:])
		bar.Describe(plain(j.name) + " " + j.pass.String())
		err := do(j)
		switch {
		case cmd.Context().Err() != nil:
			return cmd.Context().Err()
		case errors.Is(err, driver.ErrDeviceLost), errors.As(err, new(exitError)):
			return err
		case err != nil:
			bar.Clear()
			tell(cmd, "%s %v: %v", j.name, j.pass, err)
			failed++
		}
		bar.Add(1)
	}
	if failed > 0 && failed == len(jobs) {
		return errors.New("no problem could run")
	}
	return partial(refused + failed)
}
