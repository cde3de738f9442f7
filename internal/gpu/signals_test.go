//go:build linux

package gpu_test

import (
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

// Only a process's first compile fails under signals, so each compiler gets a process.
func TestSignalsSurviveACompile(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the real compilers")
	}
	for _, target := range []string{"gfx90a", "sm_90"} {
		t.Run(target, func(t *testing.T) {
			backend := gputest.RealCompiler(t, target)
			if !testenv.InChild() {
				testenv.Rerun(t, t.Name())
				return
			}
			received := make(chan os.Signal, 1)
			signal.Notify(received, os.Interrupt, syscall.SIGTERM)
			compileUnderSignals(t, must(gpu.NewOffline(target, must(backend.Platform().Compiler()), gpu.NewCache(""))))
			wantSignal(t, received)
			for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
				syscall.Kill(os.Getpid(), s)
				wantSignal(t, received)
			}
		})
	}
}

func wantSignal(t *testing.T, received chan os.Signal) {
	t.Helper()
	select {
	case <-received:
	case <-time.After(time.Minute):
		t.Fatal("a signal was lost")
	}
}

// compileUnderSignals presses Ctrl-C once, and keeps sending every thread the signal with which Go preempts.
func compileUnderSignals(t *testing.T, loader *gpu.Offline) {
	time.AfterFunc(150*time.Millisecond, func() { syscall.Kill(os.Getpid(), syscall.SIGINT) })
	compiled := make(chan error)
	go func() {
		_, err := loader.Load(sumSpec)
		compiled <- err
	}()
	for {
		select {
		case err := <-compiled:
			if err != nil {
				t.Fatal(err)
			}
			return
		case <-time.After(time.Millisecond):
			for _, thread := range must(os.ReadDir("/proc/self/task")) {
				syscall.Tgkill(os.Getpid(), must(strconv.Atoi(thread.Name())), syscall.SIGURG)
			}
		}
	}
}
