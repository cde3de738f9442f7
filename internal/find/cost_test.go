package find_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/findconv/findconv/internal/find/testbench"
	"github.com/findconv/findconv/internal/testkit/cases"
)

// These benchmarks follow FINDCONV_DEVICE and FINDCONV_FIND_MODE. A process compiles
// a GPU's kernel once, so run a cold one there with -benchtime 1x.

func square(batch, channels, size, filters, filter, stride int) conv.Layer {
	return conv.Layer{
		X: []int{batch, channels, size, size}, W: []int{filters, channels, filter, filter},
		Pad: []int{filter / 2, filter / 2}, Stride: []int{stride, stride}, Groups: 1,
	}
}

// resNet18 returns its twenty convolutions.
func resNet18(batch int) []conv.Layer {
	layers := []conv.Layer{square(batch, 3, 224, 64, 7, 2)}
	for channels, size := 64, 56; channels <= 512; channels, size = 2*channels, size/2 {
		plain := square(batch, channels, size, channels, 3, 1)
		if channels == 64 {
			layers = append(layers, plain)
		} else {
			layers = append(layers, square(batch, channels/2, 2*size, channels, 3, 2),
				square(batch, channels/2, 2*size, channels, 1, 2))
		}
		layers = append(layers, plain, plain, plain)
	}
	return layers
}

type found struct {
	problem conv.Problem
	find.Choice
}

// findAll finds for all three passes of each layer, as a new process that trains them would.
func findAll(b *testing.B, device driver.Device, dir string, layers []conv.Layer) (all []found) {
	cfg := config.Get()
	cfg.CacheDir = dir
	finder := find.New(cfg, devices.Solvers())
	for _, l := range layers {
		for _, pass := range conv.Passes {
			p, err := l.Problem(pass)
			must(b, err)
			c, err := finder.Find(b.Context(), device, find.Request{Problem: p, GradientsFollow: pass == conv.Forward})
			must(b, err)
			all = append(all, found{p, c})
		}
	}
	return all
}

func open(b *testing.B) driver.Device {
	b.Setenv("CUDA_CACHE_DISABLE", "1") // NVRTC keeps a cache of its own
	device, err := devices.Open("")
	must(b, err)
	return device
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func BenchmarkResNet18Cold(b *testing.B) {
	device := open(b)
	for b.Loop() {
		findAll(b, device, b.TempDir(), resNet18(32))
	}
}

func BenchmarkResNet18Warm(b *testing.B) {
	device, dir := open(b), b.TempDir()
	findAll(b, device, dir, resNet18(32))
	for b.Loop() {
		findAll(b, device, dir, resNet18(32))
	}
}

// BenchmarkLargeCold also reports one step: the three passes, run once on the whole problem.
func BenchmarkLargeCold(b *testing.B) {
	device := open(b)
	var all []found
	for b.Loop() {
		all = findAll(b, device, b.TempDir(), []conv.Layer{cases.Large()[0].Layer})
	}
	var step time.Duration
	for _, f := range all {
		r, err := testbench.New(device, testbench.ForConv(f.problem))
		must(b, err)
		elapsed, err := r.Time(testbench.Conv(f.Plan, f.problem.Pass, f.Workspace), 1)
		r.Close()
		must(b, err)
		step += elapsed
	}
	b.ReportMetric(float64(step), "ns/step")
}

// BenchmarkImageSizes finds for one layer at 200 sizes between 200 and 400 pixels.
func BenchmarkImageSizes(b *testing.B) {
	device, rng := open(b), rand.New(rand.NewPCG(1, 2))
	layers := make([]conv.Layer, 200)
	for i := range layers {
		layers[i] = square(1, 32, 200+rng.IntN(201), 32, 3, 1)
		layers[i].X[3] = 200 + rng.IntN(201)
	}
	var dir string
	for b.Loop() {
		dir = b.TempDir()
		findAll(b, device, dir, layers)
	}
	records, _, err := db.Dir(dir).Records()
	must(b, err)
	b.ReportMetric(float64(len(records))/float64(len(conv.Passes)), "searches/pass")
}
