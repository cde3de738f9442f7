package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/testkit/testenv"
)

const asCommandVar = "FINDCONV_TEST_AS_COMMAND"

// TestMain lets the test binary stand for the command, since a process reads its environment once.
func TestMain(m *testing.M) {
	if os.Getenv(asCommandVar) != "" {
		main()
	}
	testenv.Main(m)
}

// shell runs findconv as a user would, with a cache of its own.
type shell struct {
	t     *testing.T
	cache string
	env   []string
	stdin string
}

func newShell(t *testing.T) shell { return shell{t: t, cache: t.TempDir()} }

func (s shell) with(env ...string) shell {
	s.env = append(env, s.env...)
	return s
}

func (s shell) given(stdin string) shell {
	s.stdin = stdin
	return s
}

func (s shell) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), asCommandVar+"=1", "FINDCONV_CACHE_DIR="+s.cache, "FINDCONV_DEVICE=cpu",
		"GORACE=atexit_sleep_ms=0")
	cmd.Env = append(cmd.Env, s.env...)
	cmd.Stdin = strings.NewReader(s.stdin)
	return cmd
}

// run fails the test unless the command exits with the code.
func (s shell) run(code int, args ...string) (stdout, stderr string) {
	s.t.Helper()
	var out, err bytes.Buffer
	cmd := s.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &err
	failure := cmd.Run()
	if cmd.ProcessState.ExitCode() != code {
		s.t.Fatalf("findconv %q: %v, want exit code %d\n%s%s", args, failure, code, &out, &err)
	}
	return out.String(), err.String()
}

func (s shell) file(name, text string) string {
	path := filepath.Join(s.t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		s.t.Fatal(err)
	}
	return path
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func wantCount(t *testing.T, text, part string, want int) {
	t.Helper()
	if got := strings.Count(text, part); got != want {
		t.Errorf("%q stands %d times, want %d, in:\n%s", part, got, want, text)
	}
}

const (
	tinyFlags = "-n 2 -c 4 -H 8 -W 8 -k 4"
	tinyLog   = "MIOpenDriver conv " + tinyFlags + "\n"
)

func TestExitCodes(t *testing.T) {
	for _, row := range []struct {
		args, stdin, env string
		code             int
		stderr           string
	}{
		{args: "benhc", code: exitUsage, stderr: "Did you mean this?"},
		{args: "db frob", code: exitUsage, stderr: `unknown command "frob"`},
		{args: "bench", code: exitUsage, stderr: "findconv bench --help"},
		{args: "bench --precision int8 -", code: exitUsage, stderr: "want fp32"},
		{args: "bench --find-mode quick -", code: exitUsage, stderr: "unknown find mode"},
		{args: "bench --plot a.png -", code: exitUsage, stderr: ".svg"},
		{args: "bench --pass sideways -", stdin: tinyLog, code: exitUsage, stderr: "sideways"},
		{args: "bench --pass fwd -", stdin: tinyLog, code: exitUsage, stderr: "backward-data or backward-weights"},
		{args: "bench --device abacus -", stdin: tinyLog, code: exitUsage, stderr: `unknown device "abacus"`},
		{args: "check --device cuda:x", code: exitUsage, stderr: `unknown device "cuda:x"`},
		{args: "conv", env: "FINDCONV_DEVICE=abacus", code: exitUsage, stderr: "FINDCONV_DEVICE"},
		{args: "bench no-such-file", code: exitUsage, stderr: "no-such-file"},
		{args: "bench -", stdin: "nothing here", code: exitUsage, stderr: "holds no convolution"},
		{args: "bench -", stdin: "[{", code: exitUsage, stderr: "bad JSON"},
		{args: "bench -", stdin: tinyLog, env: "FINDCONV_ONLY_SOLVER=nope", code: exitUsage, stderr: `"nope"`},
		{
			args: "bench -", stdin: tinyLog, env: "FINDCONV_ONLY_SOLVER=gpu-naive", code: exitFailure,
			stderr: "allows only gpu-naive",
		},
		{args: "bench --device rocm:99 -", stdin: tinyLog, code: exitFailure, stderr: "rocm:99"},
		{args: "tune --budget 0s -", stdin: tinyLog, code: exitUsage, stderr: "--budget"},
		{
			args: "tune -", stdin: tinyLog, env: "FINDCONV_FIND_ENFORCE=DB_CLEAN", code: exitUsage,
			stderr: "nothing is stored",
		},
		{
			args: "tune -", stdin: tinyLog, env: "FINDCONV_CACHE_DIR=" + os.Args[0], code: exitFailure,
			stderr: "cannot update the databases",
		},
		{args: "conv -y 99", code: exitUsage, stderr: "larger than the padded input"},
		{args: "conv -i 0", code: exitUsage, stderr: "--iter"},
		{args: "conv -n 60000 -c 1024 -k 1024 --precision fp64", code: exitFailure, stderr: "its tensors take"},
		{args: "convint8 -n 1", code: exitUsage, stderr: "convint8"},
		{args: "db import -", stdin: "{}", code: exitUsage, stderr: "not a findconv-database file"},
	} {
		stdout, stderr := newShell(t).with(row.env).given(row.stdin).run(row.code, strings.Fields(row.args)...)
		wantText(t, stderr, row.stderr)
		if row.code == exitUsage && stdout != "" {
			t.Errorf("%s printed %s", row.args, stdout)
		}
	}
}

func TestVersion(t *testing.T) {
	stdout, _ := newShell(t).run(exitOK, "--version")
	wantMatches(t, stdout, `^findconv \S+, go1`)
}

func TestCompletion(t *testing.T) {
	s := newShell(t)
	script, _ := s.run(exitOK, "completion", "bash")
	wantText(t, script, "complete -o default")
	words, _ := s.run(exitOK, "__complete", "bench", "--precision", "")
	wantText(t, words, "tf32\n")
}
