package main

import (
	"cmp"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/find"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

func tuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune FILE",
		Short: "Fill the find and perf databases ahead of time",
		Long: `Search the solvers and their parameters for each pass of each layer, and store the result.
Each result is stored as it is found, so Ctrl-C loses none, and the next run goes on from
there. FINDCONV_FIND_ENFORCE=DB_UPDATE tunes again what is tuned already. On a GPU a
layer's gpu_batch replaces its batch.

` + fileHelp,
		Example: "  findconv tune training.log && findconv db export fleet.json",
		Args:    cobra.ExactArgs(1),
	}
	f := newFinding(cmd)
	f.shapes = shapeFlag(cmd)
	f.request.Mode, f.request.Tune = findmode.Hybrid, true
	cmd.Flags().DurationVar(&f.request.Budget, "budget", find.DefaultTuningBudget, "of the device's time for each pass")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return tune(cmd, f, args[0]) }
	return cmd
}

func tune(cmd *cobra.Command, f *finding, path string) error {
	switch {
	case f.request.Budget <= 0:
		return usageError(errors.Errorf("--budget is %v: want more than 0", f.request.Budget))
	case config.Get().Enforce == config.EnforceDBClean:
		return usageError(errors.New("FINDCONV_FIND_ENFORCE is DB_CLEAN, under which nothing is stored"))
	}
	jobs, refused, err := f.load(cmd, path)
	if err != nil {
		return err
	}
	var results []result
	err = each(cmd, jobs, refused, func(j job) error {
		if err := checkMemory(f.device, find.TuningBytes(j.problem)); err != nil {
			return err
		}
		chosen, err := f.find(cmd.Context(), j)
		if err != nil {
			return err
		}
		results = append(results, newResult(j, f.device, chosen.Outcome, chosen.Time))
		if err := f.finder.StoreErr(); err != nil {
			return exitError{exitFailure, err}
		}
		return nil
	})
	return cmp.Or(printResults(cmd.OutOrStdout(), results), err)
}
