// Command findconv times and tunes convolutions, manages what was found, and reports on devices.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

// The exit codes.
const (
	exitOK          = 0
	exitFailure     = 1
	exitUsage       = 2
	exitPartial     = 3
	exitInterrupted = 130
)

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "findconv",
		Short: "Time and tune convolutions, and manage what was found",
		Long: `findconv times and tunes convolutions, and manages what was found.

Exit codes: 0 done; 1 failed; 2 bad arguments or an unreadable file;
3 some problems could not run, and the rest did; 130 interrupted.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("findconv {{.Version}}\n")
	root.AddCommand(
		devicesCommand(),
		solversCommand(),
		inspectCommand(),
		benchCommand(),
		tuneCommand(),
		dbCommand(),
		compileCommand(),
		checkCommand(),
	)
	root.AddCommand(convCommands()...)
	return root
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second Ctrl-C then ends the process without waiting for a kernel or the compiler.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, newRoot(), os.Args[1:]))
}

// execute runs a command line and returns its exit code.
func execute(ctx context.Context, root *cobra.Command, args []string) int {
	root.SetArgs(driverArgs(root, args))
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateRequiredFlags()
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	var coded exitError
	switch {
	case ctx.Err() != nil:
		coded = exitError{exitInterrupted, errors.New("interrupted; what was found is kept")}
	case !started:
		coded = exitError{exitUsage, errors.Errorf("%v\nRun '%s --help' for usage.", err, cmd.CommandPath())}
	case !errors.As(err, &coded):
		coded = exitError{exitFailure, err}
	}
	fmt.Fprintln(root.ErrOrStderr(), "findconv:", coded.Error())
	return coded.code
}

// exitError is an error with another exit code than exitFailure.
type exitError struct {
	code int
	error
}

// usageError marks an error as the fault of the arguments or of a file that they name.
func usageError(err error) error { return exitError{exitUsage, err} }
