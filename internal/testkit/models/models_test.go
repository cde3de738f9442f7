package models_test

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/testkit/models"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

// The tests run on FINDCONV_DEVICE.
func TestMain(m *testing.M) { testenv.Main(m) }

// losses.json has PyTorch's losses in float64, from torch_models.py --losses.
//
//go:embed losses.json
var lossesJSON []byte

func newTrainer(t testing.TB, d models.Definition, o models.Options) *models.Trainer {
	t.Helper()
	trainer, err := d.New(o)
	if err != nil {
		t.Fatal(err)
	}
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

func TestLossesFollowPyTorchInFloat64(t *testing.T) {
	var runs []struct {
		Shape  []int
		Losses []float64
	}
	if err := json.Unmarshal(lossesJSON, &runs); err != nil {
		t.Fatal(err)
	}
	// In float32 some ReLUs fall on the other side of zero, and that grows from step
	// to step: PyTorch's own float32 losses for the ResNet stray by 1.5e-3.
	for elementType, tolerance := range map[conv.Type]float64{conv.Float64: 1e-11, conv.Float32: 1e-2} {
		for i, d := range models.All {
			t.Run(fmt.Sprint(d.Name, "/", elementType), func(t *testing.T) {
				run := runs[i]
				if testing.Short() {
					run.Losses = run.Losses[:2]
				}
				trainer := newTrainer(t, d, models.Options{Type: elementType, Batch: run.Shape[0], Example: run.Shape[1:], NoDropout: true})
				var worst float64
				for _, want := range run.Losses {
					worst = max(worst, math.Abs(step(t, trainer)/want-1))
				}
				if t.Logf("the losses differ by at most %.2g", worst); !(worst <= tolerance) {
					t.Errorf("want at most %g", tolerance)
				}
			})
		}
	}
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
	for _, d := range models.All {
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
