//go:build linux && cgo

package rocm

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/findconv/findconv/internal/gpu/native"
)

// libraryDirs lists where ROCm's libraries may be, in the order to try. The root is "/" outside tests.
func libraryDirs(root, rocmPath string) []string {
	var dirs []string
	if rocmPath != "" {
		dirs = append(dirs, filepath.Join(rocmPath, "lib"), filepath.Join(rocmPath, "lib64"))
		dirs = append(dirs, newestFirst(rocmPath, "core*/lib")...)
	}
	dirs = append(dirs, native.LoaderPath, filepath.Join(root, "opt/rocm/lib"))
	dirs = slices.Concat(dirs, newestFirst(root, "opt/rocm/core*/lib"), newestFirst(root, "opt/rocm-*/lib"))

	pythonPrefixes := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	if home, err := os.UserHomeDir(); err == nil {
		pythonPrefixes = append(pythonPrefixes, filepath.Join(home, ".local"))
	}
	for _, prefix := range append(pythonPrefixes, filepath.Join(root, "usr/local")) {
		if prefix != "" {
			// The runtime is in _rocm_sdk_core, and libraries such as MIOpen in packages beside it.
			dirs = append(dirs, newestFirst(prefix, "lib/python3*/*-packages/_rocm_sdk_core/lib")...)
			dirs = append(dirs, newestFirst(prefix, "lib/python3*/*-packages/_rocm_sdk_libraries*/lib")...)
		}
	}
	return dirs
}

// newestFirst returns the paths under dir that match a pattern, by the versions in them: 7.10 is newer than 7.9.
func newestFirst(dir, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, pattern)) // a name that spoils the pattern matches nothing
	digits := regexp.MustCompile(`\d+`)
	numbers := func(path string) (list []int) {
		for _, text := range digits.FindAllString(path, -1) {
			number, _ := strconv.Atoi(text)
			list = append(list, number)
		}
		return list
	}
	slices.SortStableFunc(paths, func(a, b string) int { return slices.Compare(numbers(b), numbers(a)) })
	return paths
}
