//go:build linux && cgo

package rocm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/findconv/findconv/device/rocm"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/testkit/gputest"
)

const cpuNode, radeon780M = "cpu_cores_count 16\nsimd_count 0\n", "simd_count 24\ngfx_target_version 110003\n"

// topology writes the driver's nodes, and returns their directory and a file that serves as /dev/kfd.
func topology(t *testing.T, properties ...string) (device, nodes string) {
	t.Helper()
	nodes = t.TempDir()
	for i, text := range properties {
		device = filepath.Join(nodes, strconv.Itoa(i), "properties")
		if err := os.Mkdir(filepath.Dir(device), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(device, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return device, nodes
}

func TestTheKernelDriverDescribesGPUsWithoutROCm(t *testing.T) {
	device, nodes := topology(t, cpuNode, radeon780M, "simd_count 416\ngfx_target_version 90010\n", "simd_count 8\n")
	var got []string
	for _, target := range rocm.PlatformIn(t.TempDir(), device, nodes).(gpu.KernelDriver).DriverTargets() {
		got = append(got, fmt.Sprint(target.Arch, " ", target.ComputeUnits))
	}
	if want := []string{"gfx1103 6", "gfx90a 104", " 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAGPUThatDoesNotStartIsNotTakenForNone(t *testing.T) {
	for _, c := range []struct {
		nodes    []string
		setting  string
		noDevice bool
		remedy   string
	}{
		{[]string{cpuNode}, "", true, "HIP sees no GPU"},
		{[]string{cpuNode, radeon780M}, "", false, "HIP does not start on gfx1103"},
		{[]string{cpuNode, radeon780M}, "HIP_VISIBLE_DEVICES=0", false, "HIP does not start on gfx1103"},
		{[]string{cpuNode, radeon780M}, "HIP_VISIBLE_DEVICES=-1", true, "HIP_VISIBLE_DEVICES hides"},
		{[]string{cpuNode, radeon780M}, "ROCR_VISIBLE_DEVICES=", true, "ROCR_VISIBLE_DEVICES hides"},
		{[]string{cpuNode, radeon780M}, "CUDA_VISIBLE_DEVICES=1,0", true, "CUDA_VISIBLE_DEVICES hides"},
	} {
		for _, status := range []int{100, 101} {
			t.Run(fmt.Sprint(len(c.nodes), " ", c.setting, " ", status), func(t *testing.T) {
				for _, name := range []string{"ROCR", "HIP", "CUDA"} {
					t.Setenv(name+"_VISIBLE_DEVICES", "") // so that it is put back
					os.Unsetenv(name + "_VISIBLE_DEVICES")
				}
				if name, value, ok := strings.Cut(c.setting, "="); ok {
					t.Setenv(name, value)
				}
				libraries := filepath.Join(gputest.NewDouble(t, gputest.Options{InitStatus: status}).Root, "lib")
				device, nodes := topology(t, c.nodes...)
				_, err := rocm.PlatformIn(libraries, device, nodes).Cards()
				wantError(t, err, c.noDevice, c.remedy)
			})
		}
	}
}
