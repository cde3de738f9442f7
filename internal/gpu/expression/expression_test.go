package expression_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/testkit/gputest"
)

func conform(t *testing.T, device *gpu.Device, o conformance.Options) {
	t.Helper()
	report := conformance.RunExpressions(device, device.Expressions(), o)
	for _, failure := range report.Failures {
		t.Error(failure)
	}
	t.Logf("%v: %d checks passed", o.Type, report.Passed)
}

func TestConformanceOnTheDouble(t *testing.T) {
	for target, element := range map[string]conv.Type{gputest.Wave64: conv.Float32, gputest.Wave32: conv.Float64} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			device := gputest.NewDouble(t, gputest.Options{Targets: []string{target}}).Device(0)
			conform(t, device, conformance.Options{Type: element, Once: true})
		})
	}
}
