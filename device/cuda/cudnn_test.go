//go:build linux && cgo

package cuda_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/device/cuda"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/gpu/vendorsolver"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/pkg/errors"
)

func cudnnIncludes(t *testing.T) []string {
	return []string{"-I", "testdata/include", "-I", filepath.Join(testenv.Tool(t, "cudnn"), "include")}
}

// The double checks the binding's other numbers.
func TestCuDNNBindingMatchesTheHeader(t *testing.T) {
	var a gputest.Assertions
	a.Equal("CUDNN_MAJOR", 9)
	a.Equal("CUDNN_VERSION - (CUDNN_MAJOR * 10000 + CUDNN_MINOR * 100 + CUDNN_PATCHLEVEL)", 0)
	a.Signatures(cuda.CuDNNTable(), map[string]string{
		"OwnVersion": "Number", "CUDAVersion": "Number", "FreeHandle": "Destroy",
	})
	args := append(cudnnIncludes(t), "-include", "cudnn_graph.h", "-include", "cudnn_calls.h")
	if complaints := a.Check(t, args...); complaints != "" {
		t.Error(complaints)
	}
}

var cudnnFiles = []string{
	"libcudnn.so.9", "libcudnn_graph.so.9", "libcudnn_heuristic.so.9", "libcudnn_engines_precompiled.so.9",
	"libcudnn_engines_runtime_compiled.so.9", "libcublasLt.so.12",
}

// installDouble builds the double, and returns a function that installs it anew under some of cudnnFiles.
func installDouble(t *testing.T) func(files ...string) (dir string) {
	if _, err := exec.LookPath("g++"); err != nil {
		testenv.Missing(t, "g++", "apt-get install g++")
	}
	built := filepath.Join(t.TempDir(), "double.so")
	args := append(cudnnIncludes(t), "-std=c++17", "-w", "-shared", "-fPIC", "testdata/cudnn.cpp", "-o", built)
	if output, err := exec.Command("g++", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	code, err := os.ReadFile(built)
	if err != nil {
		t.Fatal(err)
	}
	return func(files ...string) string {
		dir := t.TempDir()
		for _, name := range files {
			if err := os.WriteFile(filepath.Join(dir, name), code, 0o700); err != nil {
				t.Fatal(err)
			}
		}
		return dir
	}
}

// prompt destroys each convolution when the next is prepared, where a solver leaves that to the collector.
type prompt struct {
	vendorsolver.Library
	last vendorsolver.Convolution
}

type kept struct{ vendorsolver.Convolution }

func (kept) Destroy() {}

func (p *prompt) Prepare(
	h vendorsolver.Handle, s vendorsolver.Shape, a vendorsolver.Algorithm,
) (_ vendorsolver.Convolution, err error) {
	if p.last != nil {
		p.last.Destroy()
	}
	p.last, err = p.Library.Prepare(h, s, a)
	return kept{p.last}, err
}

func TestCuDNNOnItsDouble(t *testing.T) {
	install, host := installDouble(t), gputest.NewHost()
	library, err := cuda.OpenCuDNN([]string{install(cudnnFiles...)})
	if err != nil {
		t.Fatal(err)
	}
	solver, err := vendorsolver.New(vendorsolver.CuDNN, host, &prompt{Library: library})
	if err != nil || library.Version().String() != "9.10.2" {
		t.Fatalf("version %v, error %v", library.Version(), err)
	}
	flat := conv.Layer{X: []int{2, 3, 6, 5}, W: []int{4, 3, 3, 2}, Groups: 1}

	t.Run("engines", func(t *testing.T) {
		const tensorCore = "engine=3,k14=3,k2=5"
		tf32, wide, solid := flat, flat, conv.Layer{X: []int{1, 1, 3, 3, 3}, W: []int{1, 1, 2, 2, 2}, Groups: 1}
		tf32.Precision, wide.Type, solid.Precision = conv.TF32, conv.Float64, conv.TF32
		for _, c := range []struct {
			conv.Layer
			want []driver.Params
		}{
			{flat, []driver.Params{"engine=7", "engine=0"}},
			{tf32, []driver.Params{tensorCore, "engine=7", "engine=0"}},
			{wide, []driver.Params{tensorCore, "engine=7", "engine=0"}}, // float64's tensor cores are exact
			{solid, []driver.Params{"engine=7", "engine=0"}},            // from the fallbacks alone
		} {
			p, _ := c.Problem(conv.Forward)
			if got := solver.Params(p); !slices.Equal(got, c.want) || solver.Workspace(p, "engine=7") != 1024 {
				t.Errorf("%v has %q, want %q", p, got, c.want)
			}
		}
	})

	t.Run("conformance", func(t *testing.T) {
		for _, element := range []conv.Type{conv.Float32, conv.Float64} {
			report := conformance.Run(host, solver, conformance.Options{Type: element, MaxFLOP: 1e5, Once: true})
			if err := report.Err(); err != nil || report.Passed < 50 {
				t.Errorf("%d checks passed in %v: %v", report.Passed, element, err)
			}
		}
	})

	t.Run("out of memory", func(t *testing.T) {
		p, _ := flat.Problem(conv.Forward)
		shape, _ := vendorsolver.ShapeOf(p)
		handle, err := library.NewHandle(0)
		defer library.DestroyHandle(handle)
		for tries := 0; err == nil && tries < 100; tries++ {
			_, err = library.Prepare(handle, shape, vendorsolver.Algorithm{Name: "engine=0"})
		}
		if err == nil {
			t.Error("plans that are never destroyed took no memory")
		}
		if _, err := library.Algorithms(handle, shape); !errors.Is(err, driver.ErrOutOfMemory) {
			t.Errorf("error is %v", err)
		}
	})

	t.Run("incomplete", func(t *testing.T) {
		for i, missing := range cudnnFiles {
			_, err := cuda.OpenCuDNN([]string{install(slices.Delete(slices.Clone(cudnnFiles), i, i+1)...)})
			if err == nil || !strings.Contains(err.Error(), missing) {
				t.Errorf("without %s, the error is %v", missing, err)
			}
		}
	})
}
