//go:build linux && cgo

package rocm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/device/rocm"
	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/gpu/hsaco"
	"github.com/findconv/findconv/internal/gpu/solver"
	"github.com/findconv/findconv/internal/gpu/window"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/pkg/errors"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var tiny = conformance.Problems(conv.Float32, conv.Exact)[0]

func naive(solvers []driver.Solver) driver.Solver {
	return solvers[slices.IndexFunc(solvers, func(s driver.Solver) bool { return s.Info().Naive })]
}

func wantError(t *testing.T, err error, noDevice bool, part string) {
	t.Helper()
	if err == nil || errors.Is(err, driver.ErrNoDevice) != noDevice || !strings.Contains(err.Error(), part) {
		t.Errorf("the error is %v, want one with %q, which is ErrNoDevice: %v", err, part, noDevice)
	}
}

func TestEveryVersionRunsAKernel(t *testing.T) {
	for _, c := range []struct {
		version        [3]int
		archName, want string
		noHIPRTC       bool
	}{
		{[3]int{3, 8, 20403}, "Vega 20", "gfx906", true},
		{[3]int{3, 10, 0}, "gfx906+sram-ecc", "gfx906", true},
		{[3]int{4, 0, 0}, "gfx906:sramecc+:xnack-", "gfx906", true},
		{[3]int{4, 1, 21072}, "gfx906:sramecc+:xnack-", "gfx906:sramecc+:xnack-", true},
		{[3]int{5, 2, 0}, gputest.Wave64, gputest.Wave64, true},
		{[3]int{6, 4, 0}, gputest.Wave32, gputest.Wave32, true},
		{[3]int{7, 1, 0}, gputest.Wave32, gputest.Wave32, false},
	} {
		t.Run(fmt.Sprint(c.version), func(t *testing.T) {
			options := gputest.Options{Version: c.version, Targets: []string{c.archName}, NoHIPRTC: c.noHIPRTC}
			device := gputest.NewDouble(t, options).Device(0)
			want := driver.DeviceInfo{
				Name: "rocm:0", Model: "HIP test double", Target: c.want, Threads: 8, SlowCompiler: true,
				Compiler: fmt.Sprintf("hiprtc %d.%d.%d", c.version[0], c.version[1], c.version[2]),
			}
			want.DoubleCost = device.Target().Hardware().DoubleCost
			if device.Info() != want {
				t.Errorf("the device is %+v, want %+v", device.Info(), want)
			}
			s := naive(device.Solvers())
			if err := conformance.Check(device, s, tiny, s.Params(tiny)[0]); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestASolverIsSwitchedOffForSomeVersionsAndProblems(t *testing.T) {
	oneFilter := tiny
	oneFilter.K = 1
	victim := solver.Infos()[1].Name
	rocm.SwitchOff(t, 5, victim, func(p conv.Problem) bool { return p.K == 1 })
	for _, major := range []int{4, 5, 6} {
		solvers := gputest.NewDouble(t, gputest.Options{Version: [3]int{major, 2, 0}}).Device(0).Solvers()
		if got := solvers[1].Applies(oneFilter); got != (major != 5) {
			t.Errorf("under HIP %d, %s applies to one filter: %v", major, victim, got)
		}
		if !solvers[1].Applies(tiny) || !naive(solvers).Applies(oneFilter) {
			t.Errorf("under HIP %d, too much is switched off", major)
		}
	}
}

func TestABrokenInstallIsExplained(t *testing.T) {
	for name, c := range map[string]struct {
		gputest.Options
		index    int
		noDevice bool
		remedy   string
	}{
		"no GPU":        {gputest.Options{Targets: []string{}}, 0, true, "rocm:0"},
		"no second GPU": {gputest.Options{}, 1, true, "the last GPU here is rocm:0"},
		"no hiprtc": {
			gputest.Options{Version: [3]int{7, 0, 0}, NoHIPRTC: true}, 0, false,
			"install the hiprtc and comgr of HIP 7.0.0",
		},
		"old runtime":    {gputest.Options{Version: [3]int{3, 3, 0}}, 0, false, "install ROCm 6 or later"},
		"unknown target": {gputest.Options{Targets: []string{"gfx1399"}}, 0, false, "HSA_OVERRIDE_GFX_VERSION"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := gputest.NewDouble(t, c.Options).Backend().Open(c.index)
			wantError(t, err, c.noDevice, c.remedy)
		})
	}
}

func TestTheKernelDriverTellsNoGPUFromAnUnusableOne(t *testing.T) {
	seesNone := filepath.Join(gputest.NewDouble(t, gputest.Options{Targets: []string{}}).Root, "lib")
	empty, torn := t.TempDir(), t.TempDir()
	// The file also serves as a /dev/kfd that opens, and a directory as one that not even root can.
	file := filepath.Join(torn, "libamdhip64.so.6")
	if err := os.WriteFile(file, []byte("torn"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		libraries, kfd string
		noDevice       bool
		remedy         string
	}{
		{empty, filepath.Join(empty, "kfd"), true, "--device /dev/kfd"},
		{empty, file, false, "set ROCM_PATH"},
		{torn, file, false, "libamdhip64.so.6 does not load"},
		{seesNone, empty, false, "render and video groups"},
		{seesNone, file, true, "HIP sees no GPU"},
	} {
		_, err := rocm.PlatformIn(c.libraries, c.kfd, empty).Cards()
		wantError(t, err, c.noDevice, c.remedy)
	}
}

func TestGPUsListsEveryCard(t *testing.T) {
	if !testenv.InChild() {
		d := gputest.NewDouble(t, gputest.Options{Targets: []string{gputest.Wave64, gputest.Wave32}, Memory: 5 << 32})
		testenv.Rerun(t, t.Name(), d.Env()...)
		return
	}
	want := []rocm.GPU{
		{"rocm:0", "HIP test double", gputest.Wave64, 8, 5 << 32},
		{"rocm:1", "HIP test double", gputest.Wave32, 8, 5 << 32},
	}
	if got, err := rocm.GPUs(); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}

// Each installation gets a process, as two of them share the names of their libraries.
func TestTheRealLibrariesLoadAndCompile(t *testing.T) {
	if testing.Short() {
		t.Skip("runs AMD's compiler")
	}
	if !testenv.InChild() && !testenv.UnderHIP7() {
		gputest.DebianHIP(t)
		for _, root := range []string{"", testenv.Tool(t, "rocm")} {
			t.Log(testenv.Rerun(t, t.Name(), "ROCM_PATH="+root, "FINDCONV_CACHE_DIR="+t.TempDir()))
		}
		testenv.MovedToHIP7(t)
		return
	}
	backend := gpu.BackendNamed("rocm")
	for _, library := range backend.Platform().Libraries() {
		t.Logf("%+v", library)
		if library.Err != nil || !strings.HasPrefix(library.Path, config.Get().ROCmPath) {
			t.Fatal("that is not the library asked for")
		}
	}
	// A path for ROCm makes it ask HIP, whether or not there is a GPU.
	named := backend.Under(config.Config{ROCmPath: config.Get().ROCmPath + "/."})
	if _, err := named.Open(0); err != nil && !errors.Is(err, driver.ErrNoDevice) {
		t.Error(err)
	}
	unknowns := []string{"gfx9999", "gfx11-generic", "gfx1030:xnack+", "gfx90a:xnack", "sm_90", "", "gfx90a -O0"}
	for _, unknown := range unknowns {
		_, err := backend.Offline(unknown)
		wantError(t, err, false, "unsupported target")
	}
	loader, err := backend.Offline(gputest.Wave64)
	if err != nil {
		t.Fatal(err)
	}
	s := naive(solver.All(loader))
	if _, err := s.Prepare(tiny, s.Params(tiny)[0]); err != nil {
		t.Fatal(err)
	}
	// Several at once, which hiprtc 5.2 does not survive.
	if _, err := loader.Load(append(window.Specs(conv.Float32), window.Specs(conv.Float64)...)...); err != nil {
		t.Fatal(err)
	}
	if k, err := hsaco.Read(loader.Objects()[0].Code); err != nil || k.WaveSize != 64 || k.VGPRs == 0 {
		t.Errorf("the code object says %+v: %v", k, err)
	}
}

func TestWithNoHelperTheProcessCompilesAndRetriesItsFirst(t *testing.T) {
	d := gputest.NewDouble(t, gputest.Options{})
	d.Inject(gputest.Fault{Site: gputest.InterruptedCompile, Times: 2})
	s := naive(d.Device(0).Solvers())
	// A helper would have to load this.
	if err := os.Remove(filepath.Join(d.Root, "lib", "libamdhip64.so.6")); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Prepare(tiny, s.Params(tiny)[0]); err != nil || d.Counts().Faults != 2 {
		t.Errorf("after %d interruptions: %v", d.Counts().Faults, err)
	}
}
