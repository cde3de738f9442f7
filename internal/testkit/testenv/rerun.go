package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pkg/errors"
)

const (
	childVariable    = "FINDCONV_TEST_CHILD"
	launcherVariable = "FINDCONV_TEST_LAUNCHER"
)

// HIP7Launcher returns a script that runs the program in its arguments with HIP 7 as its ROCm. Those
// libraries need a newer glibc, so no other process can load them. The script also suits go test -exec.
func HIP7Launcher(t testing.TB) string {
	t.Helper()
	return filepath.Join(Tool(t, "rocm7"), "run")
}

// UnderHIP7 reports whether HIP7Launcher started this process.
func UnderHIP7() bool { return os.Getenv(launcherVariable) != "" }

// MovedToHIP7 reruns the test under HIP 7 and returns true, unless it runs there already.
func MovedToHIP7(t testing.TB) bool {
	t.Helper()
	if UnderHIP7() {
		return false
	}
	t.Log(rerun(t, HIP7Launcher(t), Self(t), nil))
	return true
}

// InChild reports whether Rerun started this process.
func InChild() bool { return os.Getenv(childVariable) != "" }

// Self returns the pattern that selects a test or subtest, and no other.
func Self(t testing.TB) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
}

// Rerun runs the tests that match a -run pattern in a new process, with more variables in its
// environment, which a process reads only once. It returns their output.
//
// It fails unless each test that the pattern names has passed: one that was skipped or renamed
// has not. The pattern "^Test(A|B.*)$/c" names two, a subtest c of TestA and one of a TestB.
func Rerun(t testing.TB, pattern string, env ...string) string {
	t.Helper()
	return rerun(t, os.Getenv(launcherVariable), pattern, env)
}

func rerun(t testing.TB, launcher, pattern string, env []string) string {
	t.Helper()
	args := []string{os.Args[0], "-test.v", "-test.run", pattern, "-test.short=" + strconv.FormatBool(testing.Short())}
	if launcher != "" {
		args = slices.Insert(args, 0, launcher)
	}
	child := exec.Command(args[0], args[1:]...)
	child.Env = append(append(os.Environ(), childVariable+"=1"), env...)
	output, err := child.CombinedOutput()
	if err == nil {
		err = checkPassed(pattern, string(output))
	}
	if err != nil {
		t.Fatalf("%s with %q: %v\n%s", pattern, env, err, output)
	}
	return string(output)
}

var (
	passLine   = regexp.MustCompile(`--- PASS: (\S+) \(`)
	innerGroup = regexp.MustCompile(`\(([^()]*)\)`)
)

// checkPassed looks in the output of a verbose run for a pass of each test that a pattern names.
func checkPassed(pattern, output string) error {
	passes := passLine.FindAllStringSubmatch(output, -1)
	for _, named := range alternatives(pattern) {
		if !slices.ContainsFunc(passes, func(pass []string) bool { return selects(named, pass[1]) }) {
			return errors.Errorf("no test that matches %s passed", named)
		}
	}
	return nil
}

// alternatives multiplies out a pattern: a(b|c) gives ab and ac.
func alternatives(pattern string) (all []string) {
	group := innerGroup.FindStringSubmatchIndex(pattern)
	if group == nil || strings.Contains(pattern, `\(`) { // Self quotes the brackets in a name
		return regexp.MustCompile(`(\\.|[^|])+`).FindAllString(pattern, -1)
	}
	for choice := range strings.SplitSeq(pattern[group[2]:group[3]], "|") {
		all = append(all, alternatives(pattern[:group[0]]+choice+pattern[group[1]:])...)
	}
	return all
}

// selects reports whether a test's name matches a pattern at each of the pattern's levels. The parent
// of a selected subtest does not, since it passes even if that subtest never ran.
func selects(pattern, name string) bool {
	levels, parts := strings.Split(pattern, "/"), strings.Split(name, "/")
	if len(parts) != len(levels) {
		return false
	}
	for i, level := range levels {
		if matched, _ := regexp.MatchString(level, parts[i]); !matched {
			return false
		}
	}
	return true
}
