package gputest

import (
	"os"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/pkg/errors"

	_ "github.com/findconv/findconv/device/cuda" // registers its backend
	_ "github.com/findconv/findconv/device/rocm" // registers its backend
)

// DebianHIP returns the prefix of Debian's HIP, with its headers, or skips the test.
func DebianHIP(t testing.TB) string {
	t.Helper()
	needLibraries(t)
	if _, err := os.Stat("/usr/include/hip/hip_runtime_api.h"); err != nil {
		testenv.Missing(t, "HIP's headers", "apt-get install libamdhip64-dev")
	}
	return "/usr"
}

func needLibraries(t testing.TB) {
	t.Helper()
	if !gpu.BackendNamed("rocm").Supported() {
		t.Skip("needs Linux and cgo")
	}
}

// RealCompiler returns the backend whose real compiler takes the target, hiprtc for
// gfx90a or NVRTC for sm_90, with a kernel cache that all tests share. It skips the test without one.
// The hiprtc is that of HIP 7 in a process that can load it (see testenv.MovedToHIP7), and else 6.3's.
func RealCompiler(t testing.TB, target string) *gpu.Backend {
	t.Helper()
	needLibraries(t)
	if strings.HasPrefix(target, "sm_") {
		return gpu.BackendNamed("cuda").Under(config.Config{CUDAPath: testenv.Tool(t, "nvrtc"), CacheDir: keptDir})
	}
	rocm := "rocm"
	if testenv.UnderHIP7() {
		rocm = "rocm7"
	} else if target == "gfx950" {
		t.Skip("needs HIP 7")
	}
	return gpu.BackendNamed("rocm").Under(config.Config{ROCmPath: testenv.Tool(t, rocm), CacheDir: keptDir})
}

// Offline returns a loader that compiles for the target with RealCompiler.
func Offline(t testing.TB, target string) *gpu.Offline {
	t.Helper()
	loader, err := RealCompiler(t, target).Offline(target)
	if err != nil {
		t.Fatal(err)
	}
	return loader
}

// RealGPU returns the machine's first GPU, with a kernel cache in memory, or skips the test.
func RealGPU(t testing.TB) *gpu.Device {
	t.Helper()
	settings := config.Get()
	settings.CacheDir = ""
	for _, name := range []string{"rocm", "cuda"} {
		device, err := gpu.BackendNamed(name).Under(settings).Open(0)
		if err == nil {
			return device.(*gpu.Device)
		}
		if !errors.Is(err, driver.ErrNoDevice) {
			t.Fatal(err)
		}
	}
	t.Skip("needs a GPU")
	return nil
}
