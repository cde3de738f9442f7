//go:build linux && cgo

package helper

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// These tests run a copy of the test binary as a user's program. It compiles one program when its
// input ends, and prints the outcome.

const (
	libraryVariable  = "FINDCONV_TEST_HELPER_LIBRARY"
	programVariable  = "FINDCONV_TEST_HELPER_PROGRAM"
	hideProcVariable = "FINDCONV_TEST_HELPER_HIDE_PROC"
)

// init is where the user's program starts. It notes each start in a file, to show any in a helper.
func init() {
	library := os.Getenv(libraryVariable)
	if library == "" {
		return
	}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	if os.Getenv(hideProcVariable) != "" {
		if err := syscall.Mount("none", "/proc", "tmpfs", 0, ""); err != nil {
			fmt.Print("cannot hide /proc: ", err)
		}
	}
	if starts, err := os.OpenFile(library+".starts", os.O_WRONLY|os.O_APPEND, 0); err == nil {
		starts.WriteString("init ")
	}
	io.Copy(io.Discard, os.Stdin)
	code, err := poolOf(library).Compile(os.Getenv(programVariable))
	fmt.Printf("%s %v", code, err)
	os.Exit(0)
}

type userProgram struct {
	*exec.Cmd
	t             *testing.T
	path, library string
	input         io.Closer
	output        bytes.Buffer
}

func newUserProgram(t *testing.T) *userProgram {
	t.Parallel()
	u := &userProgram{t: t, path: filepath.Join(t.TempDir(), "train"), library: buildCompiler(t)}
	// A copy by this process could leave the file open for writing in another test's fork.
	ok(t, exec.Command("cp", os.Args[0], u.path).Run())
	ok(t, os.WriteFile(u.library+".starts", nil, 0o600))
	u.Cmd = exec.Command(u.path, "an", "argument")
	u.Env = append(os.Environ(), libraryVariable+"="+u.library, "GORACE=atexit_sleep_ms=0")
	u.Stdout, u.Stderr = &u.output, &u.output
	return u
}

// useLoader has the program started as "ld.so --library-path DIR PROGRAM ARGUMENTS".
func (u *userProgram) useLoader() {
	file, err := elf.Open(u.path)
	ok(u.t, err)
	defer file.Close()
	loader, err := file.Section(".interp").Data()
	ok(u.t, err)
	u.Path = strings.TrimRight(string(loader), "\x00")
	u.Args = append([]string{u.Path, "--library-path", filepath.Dir(u.library)}, u.Args...)
}

func (u *userProgram) starts() string {
	starts, _ := os.ReadFile(u.library + ".starts")
	return string(starts)
}

// start returns once the program is running. It has not yet started a helper.
func (u *userProgram) start() (err error) {
	u.input, err = u.StdinPipe()
	ok(u.t, err)
	if err := u.Start(); err != nil {
		return err
	}
	u.t.Cleanup(func() { u.Process.Kill() })
	eventually(u.t, "the program runs", func() bool { return u.starts() != "" })
	return nil
}

// finish returns what the program printed, and checks that none of its code ran a second time.
func (u *userProgram) finish() string {
	u.t.Helper()
	u.input.Close()
	if err := u.Wait(); err != nil || u.starts() != "init " {
		u.t.Errorf("it ended with %v, after the starts %q", err, u.starts())
	}
	return u.output.String()
}

// wantHelper returns the helper that the output names.
func (u *userProgram) wantHelper() int {
	u.t.Helper()
	output := u.finish()
	id, err := strconv.Atoi(strings.TrimSuffix(output, " <nil>"))
	if err != nil || id == u.Process.Pid {
		u.t.Fatalf("it printed %q, want a helper's process ID", output)
	}
	return id
}

func (u *userProgram) wantNoHelper(why string) {
	u.t.Helper()
	if output := u.finish(); !strings.Contains(output, ErrUnavailable.Error()) || !strings.Contains(output, why) {
		u.t.Errorf("it printed %q, want no helper because of %q", output, why)
	}
}

// replace gives the program's name to another, which would show among the starts.
func (u *userProgram) replace() {
	ok(u.t, os.Remove(u.path))
	ok(u.t, os.WriteFile(u.path, fmt.Appendf(nil, "#!/bin/sh\necho other >>%s.starts\n", u.library), 0o700))
}

func TestNoGoCodeRunsInAHelperAndItEndsWithItsParent(t *testing.T) {
	u := newUserProgram(t)
	ok(t, u.start())
	id := u.wantHelper()
	eventually(t, "the helper has ended", func() bool { return hasEnded(id) })
}

func TestAStuckHelperEndsWhenItsParentIsKilled(t *testing.T) {
	u, g := newUserProgram(t), gate(t.TempDir())
	u.Env = append(u.Env, programVariable+"="+g.program())
	ok(t, u.start())
	u.input.Close()
	id := g.await(t, 1)[0]
	ok(t, u.Process.Kill())
	u.Wait()
	eventually(t, "the helper has ended", func() bool { return hasEnded(id) })
}

func TestCtrlCLeavesACompileAlone(t *testing.T) {
	u, g := newUserProgram(t), gate(t.TempDir())
	u.Env = append(u.Env, programVariable+"="+g.program())
	u.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	ok(t, u.start())
	u.input.Close()
	id := g.await(t, 1)[0]
	ok(t, syscall.Kill(-u.Process.Pid, syscall.SIGINT)) // as a terminal does
	g.open(t)
	if finisher := u.wantHelper(); finisher != id {
		t.Errorf("helper %d began, and %d finished", id, finisher)
	}
}

func TestAProgramThatWasReplacedHasHelpers(t *testing.T) {
	u := newUserProgram(t)
	ok(t, u.start())
	u.replace()
	u.wantHelper()
}

func TestAProgramStartedThroughALoaderHasHelpers(t *testing.T) {
	u := newUserProgram(t)
	u.useLoader()
	ok(t, u.start())
	u.wantHelper()
}

func TestAProgramReplacedUnderALoaderHasNone(t *testing.T) {
	u := newUserProgram(t)
	u.useLoader()
	ok(t, u.start())
	u.replace()
	u.wantNoHelper("(deleted)")
}

func TestAProgramWithoutProcHasNone(t *testing.T) {
	u := newUserProgram(t)
	u.Env = append(u.Env, hideProcVariable+"=1")
	u.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if err := u.start(); err != nil {
		t.Skipf("needs the right to make a mount namespace: %v", err)
	}
	u.wantNoHelper("/proc")
}

func TestASetgidProgramHasNone(t *testing.T) {
	const nogroup = 65534
	u := newUserProgram(t)
	if err := os.Chown(u.path, -1, nogroup); err != nil {
		t.Skipf("needs the right to give a file away: %v", err)
	}
	ok(t, os.Chmod(u.path, 0o750|os.ModeSetgid))
	ok(t, u.start())
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", u.Process.Pid))
	if !strings.Contains(string(status), fmt.Sprintf("Gid:\t%d\t%d", os.Getgid(), nogroup)) {
		t.Skip("needs a file system and a container that honour the setgid bit")
	}
	u.wantNoHelper("raised privileges")
}

// With -buildmode=c-shared or plugin, the executable is another's, and has no constructor of ours.
func TestASharedLibraryHasNone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	main, library, host := filepath.Join(dir, "main.c"), filepath.Join(dir, "serve.so"), filepath.Join(dir, "host")
	const source = "#include <stdio.h>\n#include \"serve.h\"\n" +
		"int main(void) { printf(\"%d\", findconv_helper_constructor() != 0); }"
	ok(t, os.WriteFile(main, []byte(source), 0o600))
	cc(t, "-shared", "-fPIC", "serve.c", "-o", library, "-ldl")
	for linked, want := range map[string]string{library: "0", "serve.c": "1"} {
		cc(t, "-I.", main, linked, "-o", host, "-ldl")
		if got, err := exec.Command(host).Output(); string(got) != want {
			t.Errorf("linked with %s, it printed %q and %v, want %s", linked, got, err, want)
		}
	}
}
