package solver_test

import (
	"maps"
	"math"
	"path"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/checklist"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/gpu/solver"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

// screenedLayers has every kind of layer that the GPU's Winograd takes.
var screenedLayers = []conv.Layer{
	{X: ints{1, 16, 5, 7, 9}, W: ints{16, 8, 3, 3, 3}, Pad: ints{1, 1, 1}, Stride: ints{2, 1, 1}, Groups: 2},
	{X: ints{1, 8, 5, 6, 9}, W: ints{8, 8, 3, 3, 3}, Pad: ints{1, 1, 1}, PadEnd: ints{0, 1, 1}},
	{X: ints{2, 8, 13, 14}, W: ints{9, 8, 3, 3}, Pad: ints{2, 1}, Dilation: ints{2, 3}},
	{X: ints{1, 9, 12, 18}, W: ints{8, 9, 5, 5}, Pad: ints{2, 2}},
	{
		X: ints{2, 8, 3, 7, 8}, W: ints{8, 8, 2, 3, 3},
		Pad: ints{1, 1, 0}, Stride: ints{3, 1, 1}, Dilation: ints{2, 1, 1},
	},
	// Its sums are added in runs.
	{X: ints{1, 240, 6, 9}, W: ints{40, 240, 3, 3}, Pad: ints{1, 1}},
}

// patchSettings returns the best setting for each size of patch.
func patchSettings(s driver.Solver, p conv.Problem) []driver.Params {
	settings := s.Params(p)
	samePatch := func(a, b driver.Params) bool { return a[:len("patch=4")] == b[:len("patch=4")] }
	var best []driver.Params
	for _, params := range settings {
		if !slices.ContainsFunc(best, func(b driver.Params) bool { return samePatch(b, params) }) {
			best = append(best, params)
		}
	}
	return best
}

// checkListing checks the windows with long lists. Layers small enough to test would otherwise get none.
func checkListing(t *testing.T, device *gpu.Device, p conv.Problem, everyPatch bool) {
	s := solver.Listing(named(device.Solvers(), "gpu-winograd"))
	t.Run(p.String(), func(t *testing.T) {
		t.Parallel()
		settings := patchSettings(s, p)
		if !everyPatch {
			settings = settings[:1]
		}
		for _, params := range settings {
			must(t, conformance.CheckWindows(device, s, p, params))
		}
	})
}

func checkEveryListing(t *testing.T, device *gpu.Device, formats []checklist.Format) {
	for _, format := range formats {
		for _, layer := range screenedLayers {
			layer.Type, layer.Precision, layer.Bias = format.Type, format.Precision, true
			for _, pass := range conv.Passes {
				checkListing(t, device, problem(t, layer, pass), format.Precision == conv.Exact)
			}
		}
	}
}

func TestListedOutputsOnTheDouble(t *testing.T) {
	t.Parallel()
	checkListing(t, wave32(t), problem(t, screenedLayers[1], conv.Forward), false)
	for _, pass := range conv.Passes[1:] {
		checkListing(t, wave32(t), problem(t, screenedLayers[0], pass), false)
	}
}

func TestEveryKindOfListOnTheDouble(t *testing.T) {
	testenv.Slow(t)
	checkEveryListing(t, wave32(t), checklist.Formats[:2])
}

func TestListedOutputsOnARealGPU(t *testing.T) {
	device := gputest.RealGPU(t)
	t.Parallel()
	checkEveryListing(t, device, checklist.Formats)
}

// Direct sums would pass every other test, only slowly. They round differently, which gives them away.
func TestWinogradKeepsOrdinaryData(t *testing.T) {
	t.Parallel()
	device := wave32(t)
	winograd, igemm := solver.Listing(named(device.Solvers(), "gpu-winograd")), named(device.Solvers(), "gpu-igemm")
	for _, pass := range conv.Passes[1:] { // forward has the code of backward-data
		p := problem(t, screenedLayers[0], pass)
		for name, change := range dataKinds {
			if name == "stripes" || name == "one hole" && pass == conv.BackwardWeights {
				continue // these are for direct sums
			}
			data := conv.SeededTensors[float32](p)
			change.apply(p, &data)
			got, direct := runOnce(t, device, winograd, p, data), runOnce(t, device, igemm, p, data)
			same, nonzero := 0, 0
			for i, v := range direct {
				if v != 0 {
					nonzero++
					if got[i] == v {
						same++
					}
				}
			}
			if same > nonzero/2 {
				t.Errorf("%v on %s data: %d of %d results have the bits of a direct sum", pass, name, same, nonzero)
			}
		}
	}
}

// dataKind changes an element of x or y, given its index and its column in the image.
type dataKind func(value float32, index, column int) float32

const missing = -3.4e30

var dataKinds = map[string]dataKind{
	"random":    func(v float32, _, _ int) float32 { return v },
	"rectified": func(v float32, _, _ int) float32 { return max(v, 0) },
	// As the gradient behind a ReLU and a 2×2 pooling.
	"sparse": func(v float32, i, _ int) float32 {
		if math.Abs(conv.Seeded(7, i)) > 0.125 {
			return 0
		}
		return v
	},
	"zero columns": func(v float32, _, column int) float32 {
		if column%11 < 4 {
			return 0
		}
		return v
	},
	"one hole": func(v float32, i, _ int) float32 {
		if i == 0 {
			return missing
		}
		return v
	},
	"stripes": func(v float32, _, column int) float32 {
		if column%4 == 1 {
			return missing
		}
		return v
	},
}

func (k dataKind) apply(p conv.Problem, data *conv.Tensors[float32]) {
	for _, r := range p.Pass.Operands() {
		if r == conv.W {
			continue
		}
		size, values := p.Shape(r, 3)[2:], *data.Of(r)
		for i, v := range values {
			values[i] = k(v, i, i%size[2])
		}
	}
}

func runOnce(t *testing.T, d driver.Device, s driver.Solver, p conv.Problem, data conv.Tensors[float32]) []float32 {
	b := newBench(t, d, p)
	defer b.close()
	b.upload(data)
	must(t, b.prepare(s).Run(b.stream, b.args))
	got := make([]float32, p.Len(p.Pass.Result()))
	must(t, b.stream.Download(driver.Bytes(got), *b.args.Of(p.Pass.Result())))
	return got
}

// BenchmarkMaskedData times Winograd's solver on each kind of data, beside the implicit GEMM.
func BenchmarkMaskedData(b *testing.B) {
	device := gputest.RealGPU(b)
	winograd, igemm := named(device.Solvers(), "gpu-winograd-fixed"), named(device.Solvers(), "gpu-igemm-fixed")
	for _, c := range cases.Suite() {
		c.X[0] = c.GPUBatch
		for _, pass := range conv.Passes {
			p := problem(b, c.Layer, pass)
			if !winograd.Applies(p) {
				continue
			}
			b.Run(path.Join(c.Name, pass.String(), "direct"), timing(device, igemm, p, dataKinds["random"]))
			for _, name := range slices.Sorted(maps.Keys(dataKinds)) {
				b.Run(path.Join(c.Name, pass.String(), name), timing(device, winograd, p, dataKinds[name]))
			}
		}
	}
}

func timing(device driver.Device, s driver.Solver, p conv.Problem, kind dataKind) func(*testing.B) {
	return func(b *testing.B) {
		tensors, data := newBench(b, device, p), conv.SeededTensors[float32](p)
		defer tensors.close()
		kind.apply(p, &data)
		tensors.upload(data)
		plan := tensors.prepare(s)
		b.ResetTimer()
		for range b.N {
			must(b, plan.Run(tensors.stream, tensors.args))
		}
		must(b, tensors.stream.Wait())
		b.StopTimer()
	}
}
