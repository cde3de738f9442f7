package gpu_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/gpu/gputest"
)

// conform runs the suite on every solver of a device, and on its GEMM.
func conform(t *testing.T, device driver.Device, o conformance.Options) {
	t.Run(o.Type.String()+"/"+o.Precision.String(), func(t *testing.T) {
		t.Parallel()
		for _, solver := range device.Solvers() {
			t.Run(solver.Info().Name, func(t *testing.T) {
				t.Parallel()
				report := conformance.Run(device, solver, o)
				// A solver may be for some types or precisions only. Every one runs in float32.
				if report.Passed+len(report.Failures) == 0 && (o.Type != conv.Float32 || o.Precision != conv.Exact) {
					t.Skip("applies to no problem")
				}
				if err := report.Err(); err != nil {
					t.Error(err)
				}
			})
		}
	})
}

func TestConformanceOnTheDouble(t *testing.T) {
	o := conformance.Options{Random: 10, MaxFLOP: 2e6}
	if testing.Short() {
		o = conformance.Options{MaxFLOP: 2e4, Once: true}
	}
	for _, target := range []string{gputest.Wave64, gputest.Wave32} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			device := gputest.NewDouble(t, gputest.Options{Targets: []string{target}}).Device(0)
			o := o
			for _, o.Type = range []conv.Type{conv.Float32, conv.Float64} {
				conform(t, device, o)
			}
		})
	}
}

func TestConformanceOnARealGPU(t *testing.T) {
	device := gputest.RealGPU(t)
	t.Logf("%+v", device.Info())
	conform(t, device, conformance.Options{Type: conv.Float64, Random: 50})
	for _, precision := range []conv.Precision{conv.Exact, conv.TF32, conv.FP16, conv.BF16} {
		conform(t, device, conformance.Options{Precision: precision, Random: 50})
	}
}
