//go:build mpi

package mpi_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/mpi"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func isLaunched() bool { return os.Getenv("OMPI_COMM_WORLD_RANK") != "" }

// launch runs the calling test in two processes, which talk through shared memory and the loopback alone.
func launch(t *testing.T, env ...string) {
	t.Parallel()
	if _, err := exec.LookPath("mpirun"); err != nil {
		testenv.Missing(t, "mpirun", "apt-get install openmpi-bin")
	}
	// Open MPI's sockets need a shorter path than t.TempDir gives.
	dir := must(os.MkdirTemp("", "mpi"))
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "mpirun", "-n", "2", "--host", "localhost:2", "--oversubscribe",
		"--allow-run-as-root", "--bind-to", "none", "--mca", "plm", "isolated", "--mca", "pml", "ob1",
		"--mca", "btl", "self,vader", "--mca", "btl_vader_single_copy_mechanism", "none",
		"--mca", "oob_tcp_if_include", "127.0.0.0/8", "--mca", "mpi_yield_when_idle", "1",
		"--mca", "orte_tmpdir_base", dir, os.Args[0], "-test.v", "-test.run", testenv.Self(t))
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // which mpirun passes on
	cmd.Env = append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil || strings.Count(string(output), "--- PASS: "+t.Name()+" ") != 2 {
		t.Fatalf("want two passes; mpirun gave %v, and printed:\n%s", err, output)
	}
}

// inTwoProcesses runs the body of a test in each process of a world.
func inTwoProcesses(t *testing.T, body func(*mpi.World)) {
	if !isLaunched() {
		launch(t)
		return
	}
	world := must(mpi.Init())
	defer func() { succeed(t, world.Close()) }()
	body(world)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error is %v, want one with %q", err, part)
		}
	}
}
