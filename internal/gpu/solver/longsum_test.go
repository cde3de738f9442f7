package solver_test

import (
	"testing"

	"github.com/findconv/findconv/internal/checklist"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/gpu/solver"
	"github.com/findconv/findconv/internal/testkit/gputest"
)

// oneComputeUnit is soon full, so a small problem is split as little as a large one is on a real GPU.
type oneComputeUnit struct{ kernel.Loader }

func (l oneComputeUnit) Target() kernel.Target {
	target := l.Loader.Target()
	target.ComputeUnits = 1
	return target
}

var longSums = []struct {
	pass  conv.Pass
	layer conv.Layer
}{
	{conv.Forward, conv.Layer{X: ints{1, 3600, 3, 3}, W: ints{8, 3600, 3, 3}}},
	{conv.Forward, conv.Layer{X: ints{1, 1 << 16, 1, 2}, W: ints{2, 1 << 16, 1, 1}}},
	{conv.BackwardWeights, conv.Layer{X: ints{4, 1, 500, 500}, W: ints{1, 1, 1, 1}}},
	{conv.BackwardWeights, conv.Layer{X: ints{1, 1, 260, 260}, W: ints{1, 1, 1, 1}}},
}

// quickSums picks one of longSums for each solver, in which it has its own way to keep the sum short.
var quickSums = map[string]int{
	"gpu-igemm": 3, "gpu-igemm-atomic": 3, "gpu-pointwise": 1, "gpu-winograd": 0, "gpu-direct": 0,
}

// These fill the compute unit, so their runs are added to the result itself.
var unsplitRuns = map[conv.Pass]conv.Layer{
	conv.Forward:         {X: ints{1, 240, 24, 32}, W: ints{8, 240, 3, 3}, Pad: ints{1, 1}},
	conv.BackwardWeights: {X: ints{2, 110, 36, 36}, W: ints{7, 110, 3, 3}, Pad: ints{1, 1}},
}

func checkLongSums(t *testing.T, device *gpu.Device, loader kernel.Loader, precision conv.Precision, all bool) {
	for _, s := range solver.All(loader) {
		if !s.Info().Dynamic || s.Info().Naive {
			continue
		}
		t.Run(s.Info().Name, func(t *testing.T) {
			t.Parallel()
			for i, c := range longSums {
				if !all && quickSums[s.Info().Name] != i {
					continue
				}
				c.layer.Precision = precision
				if p := problem(t, c.layer, c.pass); s.Applies(p) {
					if err := conformance.CheckEqualTerms(device, s, p, s.Params(p)[0]); err != nil {
						t.Error(err)
					}
				}
			}
			for pass, layer := range unsplitRuns {
				if !all && (pass != conv.Forward || s.Info().Name != "gpu-igemm") {
					continue
				}
				layer.Precision = precision
				p := problem(t, layer, pass)
				if pass == conv.Forward {
					p.Epilogue = conv.Epilogue{Bias: true, Rectify: true, Slope: 0.125}
				}
				if s.Applies(p) {
					must(t, conformance.Check(device, s, p, s.Params(p)[0]))
				}
			}
		})
	}
}

func TestLongSumsOnTheDouble(t *testing.T) {
	if testing.Short() {
		t.Skip("the sums are long")
	}
	t.Parallel()
	device := wave32(t)
	checkLongSums(t, device, oneComputeUnit{device}, conv.Exact, gputest.Slow())
}

func TestLongSumsOnARealGPU(t *testing.T) {
	device := gputest.RealGPU(t)
	t.Run("plain", func(t *testing.T) {
		checkLongSums(t, device, oneComputeUnit{withoutMatrixUnits{device}}, conv.Exact, true)
	})
	for _, format := range checklist.Formats {
		if format.Type == conv.Float32 {
			t.Run(format.String(), func(t *testing.T) {
				checkLongSums(t, device, oneComputeUnit{device}, format.Precision, true)
			})
		}
	}
}
