package window_test

import (
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
	gpuwindow "github.com/findconv/findconv/internal/gpu/window"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/window"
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
		for kind := range window.Kinds {
			in := conv.Axes{1, 1, shape[2]}
			p := window.Problem{
				Kind: kind, N: shape[0], C: shape[1], In: in, Out: in, Window: ones, Stride: ones, Dilation: ones,
			}
			var r recorder
			plan, err := gpuwindow.New(&r).Prepare(p)
			if err != nil {
				t.Fatal(err)
			}
			inputs, outputs := p.Sizes()
			args := driver.WindowArgs{Inputs: claim(inputs...), Outputs: claim(outputs...)}
			if err := plan.Run(nil, args); err != nil {
				t.Fatal(err)
			}
			misfit := func(g [3]int) bool {
				return g[0] < 1 || g[0]*gpuwindow.Specs(p.Type)[kind].Threads >= 1<<30 || g[1]*g[2] != 1
			}
			if len(r.grids) == 0 || slices.ContainsFunc(r.grids, misfit) {
				t.Errorf("%v has grids %v", p, r.grids)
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

// checkChain pools three constant channels, and gives the result back as its own gradient.
// It copies the tensors a row at a time, since they may be larger than the host's memory.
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
	p := window.Problem{N: 1, C: 3, In: in, Window: two, Stride: two, Out: conv.Axes{1, in[1] / 2, in[2] / 2}}
	p.Dilation = conv.Axes{1, 1, 1}
	whole, pooled := alloc(4*p.Len()), []driver.Buffer{alloc(4 * p.PooledLen()), alloc(2 * p.PooledLen())}
	row := func(channel, i int) driver.Buffer { return whole.Slice(4*(channel*in[1]+i)*in[2], 4*in[2]) }
	values := []float32{-2, 1, 3}
	for channel, value := range values {
		data := driver.Bytes(slices.Repeat([]float32{value}, in[2]))
		for i := range in[1] {
			must(stream.Upload(row(channel, i), data))
		}
	}
	for kind, args := range []driver.WindowArgs{
		window.MaxPool:         {Inputs: []driver.Buffer{whole}, Outputs: pooled},
		window.MaxPoolGradient: {Inputs: pooled, Outputs: []driver.Buffer{whole}},
	} {
		p.Kind = window.Kind(kind)
		plan, err := device.Windows().Prepare(p)
		must(err)
		must(plan.Run(stream, args))
	}
	// The first element of each window has won it.
	for channel, value := range values {
		for _, i := range []int{0, 1, in[1] - 2, in[1] - 1} {
			got, want := make([]float32, in[2]), make([]float32, in[2])
			if i%2 == 0 {
				want = slices.Repeat([]float32{value, 0}, in[2]/2)
			}
			must(stream.Download(driver.Bytes(got), row(channel, i)))
			if !slices.Equal(got, want) {
				t.Errorf("row %d of channel %d is wrong: it starts with %v, want %v", i, channel, got[:4], want[:4])
			}
		}
	}
}
