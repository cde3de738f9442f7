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
	"github.com/findconv/findconv/internal/find/rig"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

type bench struct {
	*finding
	all, allParams, json bool
	only, pass, plot     string
	duration             time.Duration

	results []result
}

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench FILE",
		Short: "Time each problem of a file",
		Long: `Find a solver for each pass of each layer, as a graph would, and time it with the data
on the device. A time is a median: on the CPU of single runs, and on a GPU of ten
back-to-back runs between device events. On a GPU a layer's gpu_batch replaces its batch.
Under --all the last resort, unless it is chosen, is timed on a part and scaled.

` + fileHelp,
		Example: "  findconv bench training.log\n  findconv bench --all --plot solvers.svg layers.json",
		Args:    cobra.ExactArgs(1),
	}
	b := &bench{finding: newFinding(cmd)}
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
		return usageError(errors.Errorf("no problem of %s matches --only %q and --pass %q", inputName(args[0]), b.only, b.pass))
	}
	lines := json.NewEncoder(cmd.OutOrStdout())
	var unwritten error
	err = each(cmd, jobs, refused, func(j job) error {
		results, err := b.measure(cmd.Context(), j)
		b.results = append(b.results, results...)
		for _, r := range results {
			if b.json && unwritten == nil {
				unwritten = lines.Encode(r)
			}
		}
		return err
	})
	if !b.json {
		unwritten = printResults(cmd.OutOrStdout(), b.results)
	}
	if b.plot != "" && len(b.results) > 0 {
		unwritten = cmp.Or(unwritten, writePlot(b.plot, b.device.Info(), b.results))
	}
	return cmp.Or(unwritten, err)
}

// measure returns the chosen solver's result first. It returns what it has with an error too.
func (b *bench) measure(ctx context.Context, j job) (results []result, err error) {
	r, chosen, err := b.stage(ctx, j)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	entrants := []entrant{{Choice: chosen, problem: j.problem}}
	if b.all || b.allParams {
		entrants = append(entrants, b.rivals(j.problem, chosen)...)
	}
	var failures []string
	for _, e := range entrants {
		switch elapsed, err := b.time(ctx, r, j.problem, e); {
		case err == nil:
			results = append(results, newResult(j, b.device, e.Outcome, elapsed))
			results[len(results)-1].Scaled = e.problem != j.problem
		case ctx.Err() != nil || errors.Is(err, driver.ErrDeviceLost):
			return results, err
		default:
			failures = append(failures, strings.TrimSpace(e.Solver+" "+string(e.Params))+": "+err.Error())
		}
	}
	if len(failures) > 0 {
		return results, errors.New(strings.Join(failures, "; "))
	}
	return results, nil
}

// time returns an entrant's time for the whole problem, whose data r holds.
func (b *bench) time(ctx context.Context, r *rig.Rig, whole conv.Problem, e entrant) (elapsed time.Duration, err error) {
	if e.err != nil {
		return 0, e.err
	}
	if e.problem != whole {
		if r, err = rig.New(b.device, rig.ForConv(e.problem)); err != nil {
			return 0, err
		}
		defer r.Close()
	}
	subject := rig.Conv(e.Plan, whole.Pass, e.Workspace)
	if b.all || b.allParams {
		if err := r.Verify(subject); err != nil {
			return 0, err
		}
	}
	elapsed, err = methodOn(b.device.Info(), b.duration).time(ctx, r, subject)
	return time.Duration(float64(elapsed) * whole.FLOP() / e.problem.FLOP()), err
}
