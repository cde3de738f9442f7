package models_test

import (
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/testkit/models"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

// The tests run on FINDCONV_DEVICE. Searching for hundreds of layers would take most of their time, so by default
// the cost model picks the solvers.
func TestMain(m *testing.M) {
	if os.Getenv("FINDCONV_FIND_MODE") == "" {
		os.Setenv("FINDCONV_FIND_MODE", "fast")
	}
	testenv.Main(m)
}

func newTrainer(t testing.TB, d models.Definition, o models.Options) *models.Trainer {
	t.Helper()
	trainer, err := d.New(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { trainer.Close() })
	return trainer
}

func step(t testing.TB, trainer *models.Trainer) float64 {
	t.Helper()
	loss, err := trainer.Step()
	if err != nil {
		t.Fatal(err)
	}
	return loss
}

// tiny keeps every layer of a model, at sizes that a simulated GPU can train.
func tiny(d models.Definition) models.Options {
	example := append([]int{d.Example[0]}, 8, 8, 8)[:len(d.Example)]
	return models.Options{Batch: 2, Example: example, Narrowing: 16}
}

func heapBytes() int {
	for range 4 { // earlier graphs outlive their last use by a finalizer and a cleanup
		runtime.GC()
		time.Sleep(time.Millisecond)
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAThousandStepsHoldMemoryFlat(t *testing.T) {
	if testing.Short() {
		t.Skip("takes some seconds")
	}
	device, err := devices.Open("")
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range models.Small {
		trainer := newTrainer(t, d, tiny(d))
		for range 200 {
			step(t, trainer)
		}
		heap, onDevice := heapBytes(), device.(pooled).InUse()
		for range 1000 {
			step(t, trainer)
		}
		if grown := heapBytes() - heap; grown > 256<<10 {
			t.Errorf("%s: the heap grew by %d bytes", d.Name, grown)
		}
		if grown := device.(pooled).InUse() - onDevice; grown > 0 {
			t.Errorf("%s: %s's memory grew by %d bytes", d.Name, device.Info().Name, grown)
		}
		runtime.KeepAlive(trainer)
	}
}

type pooled interface{ InUse() int }

// BenchmarkStep is for profiling. To compare with PyTorch, run bench/models.
func BenchmarkStep(b *testing.B) {
	device, err := devices.Open("")
	if err != nil {
		b.Fatal(err)
	}
	for _, d := range models.All {
		b.Run(d.Name, func(b *testing.B) {
			batch := d.GPUBatch
			if device.Info().Host {
				batch = d.CPUBatch
			}
			trainer := newTrainer(b, d, models.Options{Batch: batch})
			step(b, trainer)
			b.ReportAllocs()
			for b.Loop() {
				step(b, trainer)
			}
		})
	}
}
