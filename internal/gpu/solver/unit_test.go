package solver_test

import (
	"math"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/gputest"
)

// The double truncates for TF32, and has no FP16 subnormals as gfx90a, as AMD says of the real instructions.
func TestUnitsRoundToNearestAndKeepSmallValues(t *testing.T) {
	t.Parallel()
	const channels, last = 37, 0x1p-10 // the last bit of TF32's fraction
	nan := math.Float32frombits(0x7F800001)
	for _, c := range []struct {
		target     string
		precision  conv.Precision
		given, use float32
	}{
		{"gfx942", conv.TF32, 1 + 0.75*last, 1 + last},
		{"gfx942", conv.TF32, -1 - 0.75*last, -1 - last},
		{"gfx942", conv.TF32, 1 + 0.5*last, 1},
		{"gfx942", conv.TF32, 1 + 1.5*last, 1 + 2*last},
		{"gfx942", conv.TF32, float32(math.Inf(1)), float32(math.Inf(1))},
		{"gfx942", conv.TF32, nan, nan},
		{"gfx942", conv.FP16, 0x1p-20, 0x1p-20},
		{gputest.Wave64, conv.FP16, 0x1p-20, 0x1p-20},
	} {
		device := gputest.NewDouble(t, gputest.Options{Targets: []string{c.target}}).Device(0)
		layer := conv.Layer{X: ints{2, channels, 5, 7}, W: ints{21, channels, 1, 1}, Precision: c.precision}
		p := problem(t, layer, conv.Forward)
		data := conv.SeededTensors[float32](p)
		data.X, data.W = slices.Repeat([]float32{c.given}, len(data.X)), slices.Repeat([]float32{1}, len(data.W))
		got, want := runOnce(t, device, named(device.Solvers(), "gpu-pointwise"), p, data)[0], channels*c.use
		if got != want && !(math.IsNaN(float64(got)) && math.IsNaN(float64(want))) {
			t.Errorf("%s in %v sums %d of %g to %g, want %g", c.target, c.precision, channels, c.given, got, want)
		}
	}
}
