package main

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/find/testbench"
	"github.com/findconv/findconv/internal/workload"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

// driverCommand is one of MIOpenDriver's convolutions.
type driverCommand struct {
	*finding
	*workload.Command
}

func convCommands() (list []*cobra.Command) {
	for _, name := range slices.Sorted(maps.Keys(workload.Commands)) {
		short, passes := "Run one problem in MIOpenDriver's flags", "1"
		if strings.HasPrefix(name, "CBAInfer") {
			short, passes = "Run one fused convolution, bias and activation in MIOpenDriver's flags", "4"
		}
		if precision := workload.Commands[name]; precision != conv.Exact {
			short += ", with operands rounded to " + precision.String()
		}
		cmd := &cobra.Command{
			Use:     name,
			Short:   short,
			Example: "  findconv " + name + " -n 32 -c 64 -H 56 -W 56 -k 64 -y 3 -x 3 -p 1 -q 1 -F " + passes,
			Args:    cobra.NoArgs,
		}
		d := driverCommand{Command: workload.NewCommand(name, cmd.Flags()), finding: newFinding(cmd)}
		findModeFlag(cmd, &d.request.Mode)
		cmd.RunE = d.run
		list = append(list, cmd)
	}
	return list
}

// driverArgs makes a pasted MIOpenDriver command fit to parse. It drops the program's name and,
// with a note, the flags that findconv lacks. Other command lines are left as they are.
func driverArgs(root *cobra.Command, args []string) []string {
	if len(args) > 0 && driverName.MatchString(args[0]) {
		args = args[1:]
	}
	cmd, _, err := root.Find(args)
	_, isDriver := workload.Commands[cmd.Name()]
	if err != nil || !isDriver {
		return args
	}
	cmd.InitDefaultHelpFlag()
	args, notes := workload.DropUnknownFlags(cmd.Flags(), args)
	for _, note := range notes {
		tell(cmd, "%s", note)
	}
	return args
}

var driverName = regexp.MustCompile(`(^|[/\\])MIOpenDriver(\.exe)?:?$`)

func (d driverCommand) run(cmd *cobra.Command, _ []string) error {
	item, notes, err := d.Item()
	if err != nil {
		return usageError(err)
	}
	if d.Iterations < 1 {
		return usageError(errors.Errorf("--iter is %d: want at least 1", d.Iterations))
	}
	for _, note := range notes {
		tell(cmd, "%s", note)
	}
	jobs, err := jobsOf([]workload.Item{item}, *d.precision)
	if err != nil {
		return err
	}
	if err := d.open(); err != nil {
		return err
	}
	d.applySolution(cmd)
	d.request.Tune = d.Search != 0
	var results []result
	err = each(cmd, jobs, 0, func(j job) error {
		r, err := d.measure(cmd.Context(), j)
		if err == nil {
			results = append(results, r)
		}
		return err
	})
	return cmp.Or(printResults(cmd.OutOrStdout(), results), err)
}

// applySolution follows -S. A pasted command may name a solver of MIOpen's, which means nothing here.
func (d driverCommand) applySolution(cmd *cobra.Command) {
	infos := make([]driver.SolverInfo, 0, len(d.device.Solvers()))
	for _, s := range d.device.Solvers() {
		infos = append(infos, s.Info())
	}
	for _, s := range devices.Solvers() {
		if s.Name == vendorName(d.device) {
			infos = append(infos, s)
		}
	}
	number, err := strconv.Atoi(d.Solution)
	ours := slices.ContainsFunc(infos, func(s driver.SolverInfo) bool {
		return s.Number == number || strings.EqualFold(s.Name, d.Solution)
	})
	switch {
	case ours:
		cfg := config.Get()
		cfg.OnlySolvers = []string{d.Solution}
		d.finder = find.New(cfg, infos)
	case err == nil && number == 0:
		d.request.Mode = findmode.Fast
	case number >= 0:
		tell(cmd, "-S %s is no solver of %s, so one is found; `findconv solvers` lists them",
			d.Solution, d.device.Info().Name)
	}
}

func (d driverCommand) measure(ctx context.Context, j job) (result, error) {
	operands, chosen, err := d.stage(ctx, j)
	if err != nil {
		return result{}, err
	}
	defer operands.Close()
	subject := testbench.Conv(chosen.Plan, j.problem.Pass, chosen.Workspace)
	if d.Verify != 0 {
		err = operands.Verify(subject)
	} else {
		_, err = operands.Time(subject, 1)
	}
	chosen.Time = 0
	if err == nil && d.Time != 0 {
		m := methodOn(d.device.Info(), 0)
		chosen.Time, err = method{samples: d.Iterations, runsEach: m.runsEach}.time(ctx, operands, subject)
	}
	res := newResult(j, d.device, chosen.Outcome, chosen.Time)
	res.verified = d.Verify != 0
	return res, errors.Wrap(err, chosen.Solver)
}
