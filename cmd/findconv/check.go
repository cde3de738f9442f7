package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/findconv/findconv/internal/checklist"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

// reportedVariables change which GPU or libraries are used, or how they behave.
var reportedVariables = []string{
	"ROCM_PATH", "HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
	"CUDA_PATH", "CUDA_VISIBLE_DEVICES", "FINDCONV_CPU_ISA",
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Run the conformance suite on this machine's devices, and print a report",
		Long: `Check every solver against the float64 reference, and print a report fit for a bug tracker.

The whole suite compiles thousands of kernels for a GPU, so the solvers take turns until the time
is up. The exit code is 1 if a check failed, or a GPU cannot be used.`,
		Args: cobra.NoArgs,
	}
	name, precision := deviceFlag(cmd), precisionFlag(cmd)
	cmd.Flag("device").Usage = "auto, cpu, rocm, rocm:1, cuda or cuda:1 (default all)"
	cmd.Flag("precision").Usage = "fp32, fp64, tf32, fp16 or bf16 (default all)"
	limit := cmd.Flags().Duration("time", time.Minute, "how long to go on starting checks")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *limit <= 0 {
			return usageError(errors.Errorf("--time is %v: want a positive duration, such as 5m", *limit))
		}
		formats := checklist.Formats
		if precision.name != "" {
			formats = []checklist.Format{{Type: precision.element, Precision: precision.precision}}
		}
		return check(cmd, *name, formats, *limit)
	}
	return cmd
}

func check(cmd *cobra.Command, name string, formats []checklist.Format, limit time.Duration) error {
	var named driver.Device
	var openErr error
	if name != "" {
		named, openErr = openDevice(name)
	}
	if errors.As(openErr, new(exitError)) {
		return openErr
	}
	// The report comes even if the device did not open, since it tells why.
	out, m := cmd.OutOrStdout(), examine()
	printBuild(out)
	if err := cmp.Or(m.print(out), openErr); err != nil {
		return err
	}
	if named != nil {
		m.usable, m.broken = []driver.Device{named}, false
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), limit)
	defer cancel()
	tell(cmd, "checking for up to %v", limit)
	audits := make([]*audit, len(m.usable))
	var auditing sync.WaitGroup
	for i, device := range m.usable {
		auditing.Go(func() { audits[i] = runAudit(ctx, device, formats) })
	}
	auditing.Wait()

	outcome := m.err()
	for _, a := range audits {
		outcome = cmp.Or(a.print(out), a.err(), outcome)
	}
	return cmp.Or(cmd.Context().Err(), outcome)
}

// version names this build.
func version() string {
	module := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		module = cmp.Or(info.Main.Version, module)
	}
	return fmt.Sprintf("%s, %s, %s/%s", module, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func printBuild(w io.Writer) {
	fmt.Fprintln(w, "findconv", version())
	for _, variable := range reportedVariables {
		if value, ok := os.LookupEnv(variable); ok {
			fmt.Fprintln(w, plain(variable+"="+value))
		}
	}
	fmt.Fprintln(w)
}
