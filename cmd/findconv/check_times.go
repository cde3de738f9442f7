package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/internal/workload"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

// timesRow has fixed widths, so that each row is written as soon as it is known.
const timesRow = "%-18s  %-16s  %-18s  %9s  %9s  %9s  %5s  %s\n"

// suiteJobs returns the passes to time, at their sizes for a GPU.
func (c *check) suiteJobs(cmd *cobra.Command) ([]job, error) {
	var items []workload.Item
	if c.suite != "" {
		file, err := readWorkload(cmd, c.suite)
		if err != nil {
			return nil, err
		}
		items = file.Items
	} else {
		for _, s := range cases.Suite() {
			item := workload.Item{Name: s.Name, Layer: s.Layer, Passes: conv.Passes[:], GPUBatch: s.GPUBatch}
			items = append(items, item)
		}
	}
	for i, item := range items {
		items[i] = item.OnGPU()
	}
	return jobsOf(items, *c.precision)
}

// checkTimes times the jobs on the first GPU of each model.
func checkTimes(cmd *cobra.Command, gpus []driver.Device, jobs []job, limit time.Duration) (outcome error) {
	timed := map[[2]string]bool{}
	for _, device := range gpus {
		info := device.Info()
		if model := [2]string{info.Model, info.Target}; !timed[model] && cmd.Context().Err() == nil {
			timed[model] = true
			tell(cmd, "timing %s for up to %v", info.Name, limit)
			outcome = cmp.Or(outcome, timeSuite(cmd.Context(), cmd.OutOrStdout(), device, jobs, limit))
		}
	}
	return outcome
}

// timeSuite prints the time of our own choice for each job, beside that of the vendor's best algorithm.
func timeSuite(ctx context.Context, out io.Writer, device driver.Device, jobs []job, limit time.Duration) error {
	b := &bench{finding: &finding{device: device, finder: find.New(config.Get(), devices.Solvers())}, all: true}
	beside := "with no vendor's library"
	if vendor := driver.VendorSolverOf(device); vendor != nil {
		b.rivals, b.request.Exclude = []driver.Solver{vendor}, []string{vendor.Info().Name}
		beside = "beside " + vendor.Info().Name
	}
	name, p := device.Info().Name, jobs[0].problem
	fmt.Fprintf(out, "\nTimes on %s in %v, precision %v, %s\n", name, p.Type, p.Precision, beside)
	fmt.Fprintf(out, timesRow, "NAME", "PASS", "SOLVER", "MS", "GFLOP/S", "VENDOR MS", "RATIO", "PARAMS")

	var vendor standing
	var outcome error
	fail := func(j job, why string) {
		fmt.Fprintln(out, plain(fmt.Sprintf("FAILED: %s %v: %s", j.name, j.pass, why)))
		outcome = errors.Errorf("passes of the suite failed on %s", name)
	}
	start := time.Now()
	for i, j := range jobs {
		if i > 0 && time.Since(start) > limit {
			fmt.Fprintf(out, "%d of %d passes were not timed: give it more --suite-time\n", len(jobs)-i, len(jobs))
			break
		}
		j.gradientsFollow = opensAllPasses(jobs[i:])
		m, err := b.measure(ctx, j)
		if ctx.Err() != nil {
			break
		}
		vendor.add(m)
		printTimes(out, m)
		// The search hides these from a program, and they are what a report is for.
		for _, loser := range m.losers {
			status, _, _ := strings.Cut(loser.Reason, ":")
			switch ours := loser.Solver != vendorName(device); {
			case ours && db.Status(status) == db.Wrong:
				fail(j, loser.Solver+" is "+loser.Reason)
			case ours && db.Status(status) == db.Failed: // perhaps only for want of memory
				fmt.Fprintln(out, "  left out", loser.Solver+":", plain(loser.Reason))
			}
		}
		switch {
		case errors.Is(err, driver.ErrOutOfMemory): // the suite is sized for a large card
			fmt.Fprintln(out, plain(fmt.Sprintf("%s %v does not fit: %v", j.name, j.pass, err)))
		case err != nil:
			fail(j, err.Error())
		}
		if errors.Is(err, driver.ErrDeviceLost) {
			break
		}
	}
	return cmp.Or(vendor.print(out), outcome)
}

func printTimes(out io.Writer, m measurement) {
	if len(m.results) == 0 || m.results[0].Source == "" {
		return // the chosen solver failed
	}
	r := m.results[0]
	theirs, ratio, params := "-", "-", string(cmp.Or(r.Params, "-"))
	if best, times, ok := m.againstVendor(); ok {
		theirs, ratio = fmt.Sprintf("%.4f", best.MS), fmt.Sprintf("%.2f", times)
		params += " / " + string(best.Params)
	}
	fmt.Fprintf(out, timesRow, plain(r.Name), r.Pass, r.Solver,
		fmt.Sprintf("%.4f", r.MS), fmt.Sprintf("%.1f", r.speed()), theirs, ratio, params)
	for _, reason := range m.leftOut {
		fmt.Fprintln(out, "  left out", plain(reason))
	}
}
