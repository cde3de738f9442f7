//go:build linux && cgo

package rocm_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/findconv/findconv/device/rocm"
	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/op"
)

// The double's solutions, but for its Winograd.
const implicitSolution, gemmSolution, directSolution = "igemm solution=64", "gemm solution=91", "direct solution=85"

func TestMIOpenBindingMatchesTheHeader(t *testing.T) {
	t.Parallel()
	include := filepath.Join(testenv.Tool(t, "rocm7"), "include")
	var a gputest.Assertions
	tables, numbers := rocm.MIOpenAssumptions()
	for expression, value := range numbers {
		a.Equal(expression, value)
	}
	for _, table := range tables {
		a.Signatures(table, map[string]string{
			"CreateTensor": "Create", "CreateConvolution": "Create",
			"FreeHandle": "Destroy", "DestroyTensor": "Destroy", "DestroyConvolution": "Destroy",
		})
	}
	if found := a.Check(t, "-D__HIP_PLATFORM_AMD__", "-I", include,
		"-include", "miopen/miopen.h", "-include", "miopen/version.h", "-include", "./miopen_calls.h"); found != "" {
		t.Error(found)
	}

	// Tensors have one type, so only their names tell their order.
	header, err := os.ReadFile(filepath.Join(include, "miopen", "miopen.h"))
	if err != nil {
		t.Fatal(err)
	}
	letters := map[conv.Role]string{conv.X: "x", conv.W: "w", conv.Y: "y"}
	for _, pass := range conv.Passes {
		functions, tensors := rocm.MIOpenPass(pass)
		for _, name := range functions {
			pattern := name + `\(\s*miopenHandle_t`
			for _, role := range tensors {
				pattern += `[^)]*miopenTensorDescriptor_t\s+d?` + letters[role] + `Desc`
			}
			if !regexp.MustCompile(pattern).Match(header) {
				t.Errorf("%s does not take %v in that order", name, tensors)
			}
		}
	}
}

func miopenOn(t *testing.T, d *gputest.Double, index int) (*gpu.Device, driver.Solver) {
	t.Helper()
	device := d.Device(index)
	library, _ := device.VendorLibrary()
	if library.Err != nil {
		t.Fatal(library.Err)
	}
	return device, device.VendorSolver()
}

func forward(t *testing.T, precision conv.Precision) conv.Problem {
	l := layer
	l.Groups, l.Precision = 1, precision
	p, err := l.Problem(conv.Forward)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// It runs on the second GPU, which the double requires to be current in every call.
func TestMIOpenConformsOnTheDouble(t *testing.T) {
	t.Parallel()
	d := gputest.NewDouble(t, gputest.Options{MIOpen: true, Targets: []string{gputest.Wave64, gputest.Wave64}})
	device, solver := miopenOn(t, d, 1)
	checked := map[conv.Pass]int{}
	for _, p := range conformance.Problems(conv.Float32, conv.Exact) {
		// An epilogue is a kernel to compile. The tests of package vendorsolver have more.
		if p = p.As(p.Pass); p.FLOP() < 1e6 && solver.Applies(p) {
			checked[p.Pass]++
			for _, params := range []driver.Params{gemmSolution, directSolution} {
				if err := conformance.CheckFully(device, solver, p, params); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	if min(checked[conv.Forward], checked[conv.BackwardData], checked[conv.BackwardWeights]) < 10 {
		t.Errorf("it applied to only %v", checked)
	}
}

func TestMIOpenOffersOnlyWhatIsSafe(t *testing.T) {
	t.Parallel()
	d := gputest.NewDouble(t, gputest.Options{MIOpen: true, Targets: []string{gputest.Wave64, gputest.Wave32}})
	p := forward(t, conv.Exact)
	for index, want := range [][]driver.Params{
		{implicitSolution, gemmSolution, directSolution},
		{implicitSolution, directSolution}, // rocBLAS has no kernels for this one
	} {
		_, solver := miopenOn(t, d, index)
		if got := solver.Params(p); !slices.Equal(got, want) {
			t.Errorf("GPU %d has %q, want %q", index, got, want)
		}
		double := p
		double.Type = conv.Float64
		if solver.Applies(double) {
			t.Error("it applies to float64")
		}
	}
}

func TestMIOpenRoundsOnlyWhereThatIsAllowed(t *testing.T) {
	t.Parallel()
	device, solver := miopenOn(t, gputest.NewDouble(t, gputest.Options{MIOpen: true, Version: [3]int{7, 3, 0}}), 0)
	for _, precision := range []conv.Precision{conv.Exact, conv.TF32} {
		if err := conformance.Check(device, solver, forward(t, precision), implicitSolution); err != nil {
			t.Error(err)
		}
	}
}

func TestAnUnusableMIOpenLeavesTheGPUUsable(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(d *gputest.Double, path string) error{
		"library not found": func(*gputest.Double, string) error { return nil },
		"does not load":     func(_ *gputest.Double, path string) error { return os.WriteFile(path, nil, 0o600) },
		"does not use the HIP runtime": func(_ *gputest.Double, path string) error {
			other := gputest.NewDouble(t, gputest.Options{})
			return os.Symlink(filepath.Join(other.Root, "lib", "libamdhip64.so.6"), path)
		},
		"is MIOpen 4.5.1: want 3.x": func(d *gputest.Double, path string) error {
			d.Inject(gputest.Fault{Site: gputest.FailedLoad, Kernel: "version of MIOpen"})
			return os.Symlink("libamdhip64.so.6", path)
		},
		"miopenCreateWithStream gave": func(d *gputest.Double, path string) error {
			d.Inject(gputest.Fault{Site: gputest.FailedLoad, Kernel: "miopen"})
			return os.Symlink("libamdhip64.so.6", path)
		},
	} {
		d := gputest.NewDouble(t, gputest.Options{})
		if err := spoil(d, filepath.Join(d.Root, "lib", "libMIOpen.so.1")); err != nil {
			t.Fatal(err)
		}
		device := d.Device(0)
		library, _ := device.VendorLibrary()
		if library.Err == nil || !strings.Contains(library.Err.Error(), want) {
			t.Errorf("error is %v, want %q", library.Err, want)
		}
		if got := len(driver.AllSolvers(device)); got != len(device.Solvers()) {
			t.Errorf("%s: there are %d solvers", want, got)
		}
	}
}

func TestMIOpenCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	d := gputest.NewDouble(t, gputest.Options{MIOpen: true})
	settings := config.Config{ROCmPath: d.Root, CacheDir: d.CacheDir, NoVendorSolvers: true}
	device, err := gpu.BackendNamed("rocm").Under(settings).Open(0)
	if err != nil || driver.VendorSolverOf(device) != nil {
		t.Errorf("it is on, or the error is %v", err)
	}
}

func TestAFailingMIOpenGivesWayToTheNextSolver(t *testing.T) {
	t.Parallel()
	for _, site := range []gputest.Site{gputest.CompileError, gputest.FailedLaunch, gputest.WrongNumbers} {
		d := gputest.NewDouble(t, gputest.Options{MIOpen: true})
		d.Inject(gputest.Fault{Site: site, Kernel: "miopen"})
		settings := config.Config{CacheDir: d.CacheDir, OnlySolvers: []string{"gpu-miopen", "gpu-naive"}}
		settings.Enforce = config.EnforceNone
		choice, err := find.New(settings, devices.Solvers()).Find(t.Context(), d.Device(0), find.Request{
			Problem: forward(t, conv.Exact), Mode: findmode.Hybrid, Budget: time.Hour,
		})
		if faults := d.Counts().Faults; err != nil || choice.Solver != "gpu-naive" || faults == 0 {
			t.Errorf("site %d: chose %q after %d faults, with the error %v", site, choice.Solver, faults, err)
		}
	}
}

func TestALayerTrainsOnMIOpen(t *testing.T) {
	if gputest.Inherited(t) == nil {
		t.Parallel()
		d := gputest.NewDouble(t, gputest.Options{MIOpen: true})
		output := testenv.Rerun(t, "^"+t.Name()+"$", append(d.Env(), "FINDCONV_ONLY_SOLVER=gpu-miopen")...)
		if strings.Contains(output, " WARN ") {
			t.Error(output)
		}
		return
	}
	m, err := graphtest.New(layer, op.WithDevice("auto"), op.WithFindBudget(time.Hour))
	if err == nil {
		err = m.Backpropagate()
	}
	if err == nil {
		err = step(t, m)
	}
	if err != nil {
		t.Fatal(err)
	}
	wantEveryPassOn(t, m, "rocm:0 gpu-miopen")
}
