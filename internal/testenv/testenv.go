// Package testenv finds the outside toolchains that some tests need.
package testenv

import (
	"os"
	"path/filepath"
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

// Tool returns the prefix in which .ci/install-tools put a conda-forge toolchain.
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
	if _, err := os.Stat(filepath.Join(prefix, "conda-meta")); err != nil {
		Missing(t, name+" in "+root, "run .ci/install-tools")
	}
	return prefix
}

// Slow skips a test that takes minutes or gigabytes, unless FINDCONV_TEST_SLOW is set.
func Slow(t testing.TB) {
	t.Helper()
	if os.Getenv("FINDCONV_TEST_SLOW") == "" {
		t.Skip("takes minutes or gigabytes: set FINDCONV_TEST_SLOW=1 to run it")
	}
}
