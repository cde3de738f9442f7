package main

import (
	"cmp"
	"fmt"

	"github.com/findconv/findconv/internal/checklist/training"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

// checkTraining prints how a few steps on each GPU differ from the CPU's.
func checkTraining(cmd *cobra.Command, gpus []driver.Device, element conv.Type) (outcome error) {
	if len(gpus) == 0 {
		return nil
	}
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "\nTraining, %d steps in %v\n", training.Steps, element)
	want, err := training.Run(cmd.Context(), "cpu", element)
	if err != nil {
		fmt.Fprintln(out, "FAILED: cpu:", plain(err.Error()))
		return errors.Wrap(err, "training on the CPU")
	}
	t := newTable(out, "DEVICE", "LOSSES", "ERROR OF LOSSES", "ERROR OF UPDATES")
	t.row("cpu", fmt.Sprintf("%.6f", want.Losses), "-", "-")
	var failures []string
	for _, device := range gpus {
		name := device.Info().Name
		got, err := training.Run(cmd.Context(), name, element)
		if err == nil {
			var losses, updates float64
			losses, updates, err = got.Compare(want)
			t.row(name, fmt.Sprintf("%.6f", got.Losses), fmt.Sprintf("%.1e", losses), fmt.Sprintf("%.1e", updates))
		}
		if err != nil && cmd.Context().Err() == nil {
			failures = append(failures, fmt.Sprintf("FAILED: %s: %v", name, err))
			outcome = errors.Errorf("training failed on %s", name)
		}
	}
	for _, failure := range failures {
		t.row(failure)
	}
	return cmp.Or(t.Flush(), outcome)
}
