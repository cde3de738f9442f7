//go:build linux && cgo

package rocm_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/device/rocm"
	"github.com/findconv/findconv/internal/gpu/native"
)

func TestEveryKindOfInstallIsLookedForInOrder(t *testing.T) {
	root := t.TempDir()
	t.Setenv("VIRTUAL_ENV", filepath.Join(root, "venv"))
	t.Setenv("CONDA_PREFIX", "")
	t.Setenv("HOME", filepath.Join(root, "home"))
	want := []string{
		"mine/lib", "mine/lib64", "mine/core-7.9/lib", native.LoaderPath, "opt/rocm/lib",
		"opt/rocm/core-10.0/lib", "opt/rocm/core-7.14/lib", "opt/rocm/core-7.9/lib",
		"opt/rocm-6.10.0/lib", "opt/rocm-6.4.1/lib",
		"venv/lib/python3.12/site-packages/_rocm_sdk_core/lib",
		"venv/lib/python3.12/site-packages/_rocm_sdk_libraries_gfx1151/lib",
		"home/.local/lib/python3.13/site-packages/_rocm_sdk_core/lib",
		"usr/local/lib/python3.11/dist-packages/_rocm_sdk_core/lib",
	}
	for _, dir := range want {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	got := rocm.LibraryDirs(root, filepath.Join(root, "mine"))
	for i := range got {
		got[i] = strings.TrimPrefix(got[i], root+"/")
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
