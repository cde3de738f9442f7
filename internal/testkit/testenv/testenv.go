// Package testenv gives tests their surroundings: outside toolchains, a cache, a process of their own.
package testenv

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

// Missing skips a test for want of something, and says how to install it. With
// FINDCONV_TEST_REQUIRE_TOOLS set, as in CI, the test fails instead.
func Missing(t testing.TB, what, install string) {
	t.Helper()
	if os.Getenv("FINDCONV_TEST_REQUIRE_TOOLS") != "" {
		t.Fatalf("needs %s: %s", what, install)
	}
	t.Skipf("needs %s: %s", what, install)
}

// Tool returns the prefix in which .ci/install-tools put a toolchain.
func Tool(t testing.TB, name string) string {
	t.Helper()
	root := os.Getenv("FINDCONV_TEST_TOOLS")
	if root == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			Missing(t, name, "set FINDCONV_TEST_TOOLS and run .ci/install-tools")
		}
		root = filepath.Join(cache, "findconv-tools")
	}
	prefix := filepath.Join(root, name)
	if _, err := os.Stat(filepath.Join(prefix, ".packages")); err != nil {
		Missing(t, name+" in "+root, "run .ci/install-tools")
	}
	return prefix
}

// Long reports whether FINDCONV_TEST_SLOW asks for the long forms of tests.
func Long() bool { return os.Getenv("FINDCONV_TEST_SLOW") != "" }

// Slow skips a test that takes minutes or gigabytes, unless FINDCONV_TEST_SLOW is set.
func Slow(t testing.TB) {
	t.Helper()
	if !Long() {
		t.Skip("takes minutes or gigabytes: set FINDCONV_TEST_SLOW=1 to run it")
	}
}

// NeedPools skips a test that counts allocations under the race detector, which has sync.Pool drop items at random.
func NeedPools(t testing.TB) {
	t.Helper()
	if RaceDetector() {
		t.Skip("the race detector makes pools drop their items")
	}
}

// RaceDetector reports whether the tests were built with -race.
func RaceDetector() bool {
	build, _ := debug.ReadBuildInfo()
	return slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Main runs a package's tests with a cache of their own, so that they neither
// read nor write the user's. Call it from TestMain.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "findconv-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if !InChild() {
		os.Setenv("FINDCONV_CACHE_DIR", dir)
	}
	m.Run()
}
