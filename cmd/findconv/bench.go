package main

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/find/testbench"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

type bench struct {
	*finding
	all, allParams, json bool
	only, pass, plot     string
	duration             time.Duration

	rivals  []driver.Solver // what is verified and timed beside the chosen solver
	results []result
}

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench FILE",
		Short: "Time each problem of a file, or each layer of a model",
		Long: `Find a solver for each pass of each layer, as a graph would, and time it with the data
on the device. A time is a median: on the CPU of single runs, and on a GPU of ten
back-to-back runs between device events. On a GPU a layer's gpu_batch replaces its batch.
Under --all the last resort, unless it is chosen, is timed on a part and scaled. Where MIOpen or
cuDNN is installed, each of its algorithms is timed too, and the choice is compared with the best.

A model is run whole, and each layer's time is shown with the total. With a flag that is about
single convolutions, such as --all, its convolutions are timed alone.

` + fileHelp,
		Example: "  findconv bench training.log\n  findconv bench --all --plot solvers.svg layers.json",
		Args:    cobra.ExactArgs(1),
	}
	b := &bench{finding: newFinding(cmd)}
	b.shapes = shapeFlag(cmd)
	findModeFlag(cmd, &b.request.Mode)
	flags := cmd.Flags()
	flags.BoolVar(&b.all, "all", false, "verify and time every solver that applies")
	flags.BoolVar(&b.allParams, "all-params", false, "as --all, with every setting of each solver's parameters")
	flags.BoolVar(&b.json, "json", false, "print a JSON object a line, in place of the table")
	flags.StringVar(&b.only, "only", "", "only the layers whose name holds this `text`")
	flags.StringVar(&b.pass, "pass", "", "only forward, backward-data or backward-weights")
	flags.StringVar(&b.plot, "plot", "", "also draw the speeds in this SVG `file`")
	flags.DurationVar(&b.duration, "duration", 200*time.Millisecond, "how long to time each pass on the CPU")
	completeWith(cmd, "pass", conv.Forward.String(), conv.BackwardData.String(), conv.BackwardWeights.String())
	cmd.RunE = b.run
	return cmd
}

func (b *bench) run(cmd *cobra.Command, args []string) error {
	if profilesModel(cmd, args[0]) {
		return b.profile(cmd, args[0])
	}
	if err := checkPlotPath(b.plot); err != nil {
		return usageError(err)
	}
	if b.pass != "" && !slices.ContainsFunc(conv.Passes[:], func(p conv.Pass) bool { return p.String() == b.pass }) {
		return usageError(errors.Errorf("--pass is %q: want forward, backward-data or backward-weights", b.pass))
	}
	jobs, refused, err := b.load(cmd, args[0])
	if err != nil {
		return err
	}
	jobs = slices.DeleteFunc(jobs, func(j job) bool {
		return !strings.Contains(j.name, b.only) || b.pass != "" && b.pass != j.pass.String()
	})
	if len(jobs) == 0 {
		return usageError(errors.Errorf("no problem of %s matches --only %q and --pass %q",
			inputName(args[0]), b.only, b.pass))
	}
	if b.all = b.all || b.allParams; b.all {
		b.rivals = driver.AllSolvers(b.device)
	}
	lines := json.NewEncoder(cmd.OutOrStdout())
	var unwritten error
	var vendor standing
	err = each(cmd, jobs, refused, func(j job) error {
		m, err := b.measure(cmd.Context(), j)
		b.results = append(b.results, m.results...)
		if b.all {
			vendor.add(m)
		}
		for _, reason := range m.leftOut {
			tell(cmd, "%s %v: leaving out %s", j.name, j.pass, reason)
		}
		for _, r := range m.results {
			if b.json && unwritten == nil {
				unwritten = lines.Encode(r)
			}
		}
		return err
	})
	if !b.json {
		unwritten = cmp.Or(printResults(cmd.OutOrStdout(), b.results), vendor.print(cmd.OutOrStdout()))
	}
	if b.plot != "" && len(b.results) > 0 {
		unwritten = cmp.Or(unwritten, writePlot(b.plot, b.device.Info(), b.results))
	}
	return cmp.Or(unwritten, err)
}

// measurement is what was timed of one job.
type measurement struct {
	results []result         // the chosen solver's comes first
	losers  []find.Candidate // of the search
	// leftOut names the vendor's algorithms that failed, and why. They are no fault of ours.
	leftOut []string
}

// measure returns what it has with an error too.
func (b *bench) measure(ctx context.Context, j job) (m measurement, err error) {
	operands, chosen, err := b.stage(ctx, j)
	if err != nil {
		return m, err
	}
	defer operands.Close()
	m.losers = chosen.Losers
	first := variant{Choice: chosen, problem: j.problem, vendor: chosen.Solver == vendorName(b.device)}
	var failures []string
	for i, v := range slices.Insert(b.otherVariants(b.rivals, j.problem, chosen), 0, first) {
		elapsed, err := b.time(ctx, operands, j.problem, v)
		switch {
		case err == nil:
			r := newResult(j, b.device, v.Outcome, elapsed)
			r.Scaled, r.vendor = v.problem != j.problem, v.vendor
			m.results = append(m.results, r)
		case ctx.Err() != nil || errors.Is(err, driver.ErrDeviceLost):
			return m, errors.Wrap(err, v.String())
		case v.vendor && i > 0:
			m.leftOut = append(m.leftOut, v.String()+": "+err.Error())
		default:
			failures = append(failures, v.String()+": "+err.Error())
		}
	}
	if len(failures) > 0 {
		return m, errors.New(strings.Join(failures, "; "))
	}
	return m, nil
}

// time returns a variant's time for the whole problem, whose data operands holds.
func (b *bench) time(
	ctx context.Context, operands *testbench.Bench, whole conv.Problem, v variant,
) (elapsed time.Duration, err error) {
	if v.err != nil {
		return 0, v.err
	}
	if v.problem != whole {
		if operands, err = testbench.New(b.device, testbench.ForConv(v.problem)); err != nil {
			return 0, err
		}
		defer operands.Close()
	}
	subject := testbench.Conv(v.Plan, whole.Pass, v.Workspace)
	if v.vendor {
		subject = subject.Probed(v.problem)
	}
	if b.all {
		if err := operands.Verify(subject); err != nil {
			return 0, err
		}
	}
	elapsed, err = methodOn(b.device.Info(), b.duration).time(ctx, operands, subject)
	return time.Duration(float64(elapsed) * whole.FLOP() / v.problem.FLOP()), err
}
