package layer_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/layer"
)

// gpuBatch multiplies the batches below on a GPU.
const gpuBatch = 8

func tensor(n, c, d, h, w int) layer.Problem {
	return layer.Problem{N: n, C: c, In: conv.Axes{d, h, w}, Factor: 0.25, Otherwise: 1, Epsilon: 1e-5}
}

// pooled adds a window of one size and stride along the axes that are longer than 1.
func pooled(p layer.Problem, window, stride, before, after int) layer.Problem {
	p.Window, p.Stride, p.Out = conv.Axes{1, 1, 1}, conv.Axes{1, 1, 1}, p.In
	for axis, in := range p.In {
		if in > 1 {
			p.Window[axis], p.Stride[axis], p.Pad[axis] = window, stride, before
			p.Out[axis] = (in+before+after-window)/stride + 1
		}
	}
	return p
}

func shapes(kind layer.Kind) []layer.Problem {
	switch kind {
	case layer.Add, layer.Rectify, layer.Signs, layer.Draw, layer.Select:
		return []layer.Problem{tensor(32, 64, 1, 32, 32), tensor(32, 512, 1, 4, 4)}
	case layer.MaxPool, layer.MaxPoolGradient:
		return []layer.Problem{
			pooled(tensor(100, 32, 1, 28, 28), 2, 2, 0, 0), pooled(tensor(100, 64, 1, 14, 14), 2, 2, 0, 0),
			pooled(tensor(100, 128, 1, 7, 7), 2, 2, 0, 0), pooled(tensor(1, 16, 1, 416, 416), 2, 2, 0, 0),
			pooled(tensor(1, 512, 1, 13, 13), 2, 1, 0, 1), pooled(tensor(4, 64, 1, 112, 112), 3, 2, 1, 1),
			pooled(tensor(1, 16, 48, 48, 48), 2, 2, 0, 0),
		}
	}
	return []layer.Problem{
		tensor(32, 64, 1, 32, 32), tensor(32, 256, 1, 8, 8), tensor(32, 512, 1, 4, 4), tensor(32, 512, 1, 7, 7),
		tensor(1, 16384, 1, 4, 4), tensor(1, 16, 48, 48, 48), tensor(16, 1, 48, 48, 48), tensor(512, 625, 1, 1, 1),
	}
}

// BenchmarkLayers reports the bytes read and written each second, on the device of FINDCONV_DEVICE.
func BenchmarkLayers(b *testing.B) {
	device, err := devices.Open("")
	must(b, err)
	for kind := range layer.Kinds {
		for _, p := range shapes(kind) {
			if p.Kind = kind; !device.Info().Host {
				p.N *= gpuBatch
			}
			b.Run(fmt.Sprintf("%s/%v/%dx%dx%v", device.Info().Name, kind, p.N, p.C, p.In), func(b *testing.B) { benchmark(b, device, p) })
		}
	}
}

func benchmark(b *testing.B, device driver.Device, p layer.Problem) {
	plan, err := device.Layers().Prepare(p)
	must(b, err)
	stream, err := device.Stream()
	must(b, err)
	defer stream.Close()
	alloc := func(size int) driver.Buffer {
		buffer, err := device.Alloc(size)
		must(b, err)
		b.Cleanup(func() { device.Free(buffer) })
		return buffer
	}

	args := driver.LayerArgs{Workspace: alloc(device.Layers().Workspace(p))}
	inputs, outputs := p.Sizes()
	for i, size := range inputs {
		args.Inputs = append(args.Inputs, alloc(size))
		pattern := inputPattern(p, i)
		must(b, stream.Upload(args.Inputs[i], slices.Repeat(pattern, conv.CeilDiv(size, len(pattern)))[:size]))
	}
	for _, size := range outputs {
		args.Outputs = append(args.Outputs, alloc(size))
	}
	must(b, plan.Run(stream, args))
	must(b, stream.Wait())

	moved := 0
	for _, size := range slices.Concat(inputs, outputs) {
		moved += size
	}
	b.SetBytes(int64(moved))
	b.ResetTimer()
	for range b.N {
		must(b, plan.Run(stream, args))
	}
	must(b, stream.Wait())
}

// inputPattern returns the bytes that an input repeats.
func inputPattern(p layer.Problem, input int) []byte {
	values := conv.SeededSlice[float32](input, 10007)
	switch {
	case input == 1 && p.Kind == layer.MaxPoolGradient:
		// This place is never in the padding.
		place := (p.Pad[0]*p.Window[1]+p.Pad[1])*p.Window[2] + p.Pad[2]
		return []byte{byte(place), 0}
	case input == 1 && p.Kind >= layer.Normalize:
		values = []float32{0.5}
	}
	return driver.Bytes(values)
}

func must(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}
