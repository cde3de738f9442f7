package main

import (
	"strings"

	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/spf13/cobra"
)

func solversCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "solvers",
		Short: "List the solvers' names, numbers and traits",
		Long: `List the solvers of every kind of device. FINDCONV_ONLY_SOLVER takes their names or numbers.

A dynamic solver compiles nothing for a new batch or image size. A deterministic one
gives the same bits at every run. The last resort applies to every problem.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			t := newTable(cmd.OutOrStdout(), "NUMBER", "NAME", "VERSION", "TRAITS", "METHOD")
			for _, s := range devices.Solvers() {
				t.row(s.Number, s.Name, s.Version, traits(s), s.Summary)
			}
			return t.Flush()
		},
	}
}

func traits(s driver.SolverInfo) string {
	list := []string{"specialised"}
	if s.Dynamic {
		list[0] = "dynamic"
	}
	if s.Deterministic {
		list = append(list, "deterministic")
	}
	if s.Naive {
		list = append(list, "last resort")
	}
	return strings.Join(list, ", ")
}
