package window_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/window"
)

// gpuBatch multiplies the batches below on a GPU.
const gpuBatch = 8

func tensor(n, c, d, h, w int) window.Problem {
	return window.Problem{N: n, C: c, In: conv.Axes{d, h, w}, Dilation: conv.Axes{1, 1, 1}}
}

// pooled adds a window of one size and stride along the axes that are longer than 1.
func pooled(p window.Problem, size, stride, before, after int) window.Problem {
	p.Window, p.Stride, p.Out = conv.Axes{1, 1, 1}, conv.Axes{1, 1, 1}, p.In
	for axis, in := range p.In {
		if in > 1 {
			p.Window[axis], p.Stride[axis], p.Pad[axis] = size, stride, before
			p.Out[axis] = (in+before+after-size)/stride + 1
		}
	}
	return p
}

var problems = []window.Problem{
	pooled(tensor(100, 32, 1, 28, 28), 2, 2, 0, 0), pooled(tensor(100, 64, 1, 14, 14), 2, 2, 0, 0),
	pooled(tensor(100, 128, 1, 7, 7), 2, 2, 0, 0), pooled(tensor(1, 16, 1, 416, 416), 2, 2, 0, 0),
	pooled(tensor(1, 512, 1, 13, 13), 2, 1, 0, 1), pooled(tensor(4, 64, 1, 112, 112), 3, 2, 1, 1),
	pooled(tensor(1, 16, 48, 48, 48), 2, 2, 0, 0),
}

// BenchmarkPooling reports the bytes read and written each second, on the device of FINDCONV_DEVICE.
func BenchmarkPooling(b *testing.B) {
	device, err := devices.Open("")
	must(b, err)
	for kind := range window.Kinds {
		for _, p := range problems {
			p.Kind = kind
			if !device.Info().Host {
				p.N *= gpuBatch
			}
			name := fmt.Sprintf("%s/%v/%dx%dx%v", device.Info().Name, kind, p.N, p.C, p.In)
			b.Run(name, func(b *testing.B) { benchmark(b, device, p) })
		}
	}
}

func benchmark(b *testing.B, device driver.Device, p window.Problem) {
	plan, err := device.Windows().Prepare(p)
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

	var args driver.WindowArgs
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
func inputPattern(p window.Problem, input int) []byte {
	if input == 0 {
		return driver.Bytes(conv.SeededSlice[float32](0, 10007))
	}
	// This place is never in the padding.
	place := (p.Pad[0]*p.Window[1]+p.Pad[1])*p.Window[2] + p.Pad[2]
	return []byte{byte(place), 0}
}

func must(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}
