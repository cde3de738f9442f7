package main

import (
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

func TestMemoryGuardFollowsUlimit(t *testing.T) {
	build, _ := debug.ReadBuildInfo()
	if slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector cannot start under a limit on address space")
	}
	const flags = "-n 128 -c 64 -H 256 -W 256 -k 64 -F 1" // 4 GiB
	for _, row := range []struct{ option, kilobytes, args string }{
		{"-v", "4000000", "conv " + flags},
		{"-d", "4000000", "bench -"},
		{"-d", "600000", "tune -"}, // which needs only a part of the problem
	} {
		cmd := newShell(t).given("MIOpenDriver conv " + flags).command(strings.Fields(row.args)...)
		limit := row.option
		script := "ulimit " + limit + " " + row.kilobytes + ` && exec "$@"`
		limited := exec.Command("sh", append([]string{"-c", script, "sh"}, cmd.Args...)...)
		limited.Env, limited.Stdin = cmd.Env, cmd.Stdin
		output, _ := limited.CombinedOutput()
		if code := limited.ProcessState.ExitCode(); code != exitFailure {
			t.Errorf("ulimit %s: exit code %d", limit, code)
		}
		wantText(t, string(output), "its tensors take", "ulimit "+limit)
	}
}
