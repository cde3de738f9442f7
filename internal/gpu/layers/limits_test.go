package layers_test

import (
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/gpu/layers"
	"github.com/findconv/findconv/internal/layer"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/pkg/errors"
)

// recorder is a loader whose kernels only note their grids.
type recorder struct{ grids [][3]int }

func (*recorder) Target() kernel.Target { return kernel.Target{ComputeUnits: 304} }

func (r *recorder) Load(...kernel.Spec) ([]kernel.Kernel, error) { return []kernel.Kernel{r}, nil }

func (r *recorder) Launch(_ driver.Stream, grid [3]int, _ []byte) error {
	r.grids = append(r.grids, grid)
	return nil
}

// claim returns buffers that are only sizes.
func claim(sizes ...int) (buffers []driver.Buffer) {
	for _, size := range sizes {
		buffers = append(buffers, driver.DeviceBuffer(driver.Alignment, size))
	}
	return buffers
}

func TestTheLargestTensorsFitAGrid(t *testing.T) {
	const most = 1 << 36
	ones := conv.Axes{1, 1, 1}
	for _, shape := range [][3]int{{most, 1, 1}, {1, most, 1}, {1, 1, most}, {most / 2, 2, 1}, {4095, 4095, 4095}} {
		for kind := range layer.Kinds {
			in := conv.Axes{1, 1, shape[2]}
			p := layer.Problem{Kind: kind, N: shape[0], C: shape[1], In: in, Out: in, Window: ones, Stride: ones}
			var r recorder
			plan, err := layers.New(&r).Prepare(p)
			if err != nil {
				t.Fatal(err)
			}
			inputs, outputs := p.Sizes()
			workspace := layers.New(&r).Workspace(p)
			if err := plan.Run(nil, driver.LayerArgs{Inputs: claim(inputs...), Outputs: claim(outputs...), Workspace: claim(workspace)[0]}); err != nil {
				t.Fatal(err)
			}
			misfit := func(g [3]int) bool {
				return g[0] < 1 || g[0]*layers.Specs(p.Type)[kind].Threads >= 1<<30 || g[1]*g[2] != 1
			}
			if len(r.grids) == 0 || slices.ContainsFunc(r.grids, misfit) || workspace > p.Len()/16 {
				t.Errorf("%v has grids %v and %d bytes of workspace", p, r.grids, workspace)
			}
		}
	}
}

func TestPast32BitsOnARealGPU(t *testing.T) {
	checkChain(t, gputest.RealGPU(t), conv.Axes{1, 1 << 15, 3 << 13})
}

func TestChainOnTheDouble(t *testing.T) {
	checkChain(t, gputest.NewDouble(t, gputest.Options{}).Device(0), conv.Axes{1, 8, 6})
}

// checkChain takes three constant channels through several layers, with no copy of a tensor.
func checkChain(t *testing.T, device driver.Device, in conv.Axes) {
	must := func(err error) {
		t.Helper()
		if errors.Is(err, driver.ErrOutOfMemory) {
			t.Skip(err)
		} else if err != nil {
			t.Fatal(err)
		}
	}
	alloc := func(size int) driver.Buffer {
		buffer, err := device.Alloc(size)
		must(err)
		t.Cleanup(func() { device.Free(buffer) })
		return buffer
	}
	stream, err := device.Stream()
	must(err)
	defer stream.Close()

	two := conv.Axes{1, 2, 2}
	p := layer.Problem{N: 1, C: 3, In: in, Window: two, Stride: two, Out: conv.Axes{1, in[1] / 2, in[2] / 2}, Otherwise: 2}
	x, y, pooled, places, mask, stats := alloc(4*p.Len()), alloc(4*p.Len()), alloc(p.Len()), alloc(p.Len()/2), alloc(p.Len()/8+8), alloc(24)
	must(stream.Upload(stats, driver.Bytes([]float32{-2, 1, 3})))
	type buffers = []driver.Buffer
	for _, step := range []struct {
		kind            layer.Kind
		factor          float64
		inputs, outputs buffers
	}{
		{layer.Spread, 1, buffers{stats}, buffers{x}},
		{layer.Rectify, 0.5, buffers{x}, buffers{y, mask}},              // -1, 1, 3
		{layer.Select, 3, buffers{y, mask}, buffers{x}},                 // -3, 2, 6
		{layer.Add, 0, buffers{x, y}, buffers{x}},                       // -4, 3, 9
		{layer.MaxPool, 0, buffers{x}, buffers{pooled, places}},         // the same
		{layer.MaxPoolGradient, 0, buffers{pooled, places}, buffers{y}}, // in one element of four
		{layer.Moments, 0, buffers{y}, buffers{stats}},
	} {
		p.Kind, p.Factor = step.kind, step.factor
		plan, err := device.Layers().Prepare(p)
		must(err)
		must(plan.Run(stream, driver.LayerArgs{Inputs: step.inputs, Outputs: step.outputs, Workspace: alloc(device.Layers().Workspace(p))}))
	}
	got, want := make([]float32, 6), []float64{-1, 0.75, 2.25, 3, 27.0 / 16, 243.0 / 16}
	must(stream.Download(driver.Bytes(got), stats))
	if conv.RelativeError(got, want) > conv.Tolerance(p.Type, conv.Exact) {
		t.Errorf("the stats are %v, want %v", got, want)
	}
}
