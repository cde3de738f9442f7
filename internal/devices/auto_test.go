package devices

import (
	"fmt"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/pkg/errors"
)

// listed is a backend with one GPU, which opens unless there is an error.
type listed struct {
	driver.Device
	name   string
	target kernel.Target
	err    error
}

func (l listed) Targets() ([]kernel.Target, error) { return []kernel.Target{l.target}, l.err }
func (l listed) Open(int) (driver.Device, error)   { return l, l.err }
func (l listed) Info() driver.DeviceInfo           { return driver.DeviceInfo{Name: l.name + ":0"} }

func TestAutoTakesTheBestGPU(t *testing.T) {
	gpus := func(archs string, units ...int) gputest.Options {
		o := gputest.Options{Targets: strings.Fields(archs), Units: map[int]int{}}
		for i, count := range units {
			o.Units[i] = count
		}
		return o
	}
	geForce := listed{name: "cuda", target: kernel.Target{Vendor: kernel.NVIDIA, Arch: "sm_89", ComputeUnits: 24}}
	noROCm := func(arch string, units int) listed {
		target := kernel.Target{Arch: arch, WaveSize: 32, ComputeUnits: units}
		return listed{name: "rocm", target: target, err: errors.New("no usable HIP runtime")}
	}
	for _, c := range []struct {
		name     string
		amd      gputest.Options
		others   []listed
		want     string
		warnings int
		ranks    string // the devices of the first three processes
	}{
		{"a Ryzen and a Radeon", gpus("gfx1036 gfx1100", 1, 48), nil, "rocm:1", 0, "rocm:1 rocm:1 rocm:1"},
		{"a desktop Ryzen", gpus("gfx1036", 1), nil, "cpu", 0, "auto auto auto"},
		{"a laptop", gpus("gfx1103", 6), nil, "rocm:0", 0, "auto auto auto"},
		{"a laptop with a GeForce", gpus("gfx1103", 6), []listed{geForce}, "cuda:0", 0, "cuda:0 cuda:0 cuda:0"},
		{"a Radeon and a GeForce", gpus("gfx1100", 48), []listed{geForce}, "rocm:0", 0, "rocm:0 rocm:0 rocm:0"},
		{"three cards", gpus("gfx1200 gfx1100 gfx1100", 16, 48, 48), nil, "rocm:1", 0, "rocm:1 rocm:2 rocm:1"},
		{"the best is too new", gpus("gfx1100 gfx1399", 48, 64), nil, "rocm:0", 1, ""},
		{"a lesser one is too new", gpus("gfx1399 gfx1100", 8, 48), nil, "rocm:1", 0, ""},
		{"a GeForce, no ROCm", gpus(""), []listed{noROCm("gfx1103", 6), geForce}, "cuda:0", 0, "cuda:0 cuda:0 cuda:0"},
		{"a better Radeon, no ROCm", gpus(""), []listed{noROCm("gfx1100", 48), geForce}, "cuda:0", 1, ""},
		{"a desktop Ryzen, no ROCm", gpus(""), []listed{noROCm("gfx1036", 1)}, "cpu", 0, "auto auto auto"},
		{"a laptop, no ROCm", gpus(""), []listed{noROCm("gfx1103", 6)}, "cpu", 1, "auto auto auto"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if !testenv.InChild() {
				env := append(gputest.NewDouble(t, c.amd).Env(), "FINDCONV_DEVICE=auto", "FINDCONV_LOG=warn")
				if output := testenv.Rerun(t, testenv.Self(t), env...); strings.Count(output, " WARN ") != c.warnings {
					t.Errorf("want %d warnings:\n%s", c.warnings, output)
				}
				return
			}
			for _, backend := range c.others {
				driver.Register(backend.name, backend)
			}
			if device, err := Open("auto"); err != nil || device.Info().Name != c.want {
				t.Errorf("auto is %v (%v), want %s", device.Info().Name, err, c.want)
			}
			if got := fmt.Sprint(ForRank(0), " ", ForRank(1), " ", ForRank(2)); c.ranks != "" && got != c.ranks {
				t.Errorf("the processes take %s, want %s", got, c.ranks)
			}
		})
	}
}
