package exprtest

import (
	"bytes"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/expr"
)

// Check compares each case with the reference. It runs each again on tensors that are aligned
// only to their elements, and wants the same bits.
func Check(t *testing.T, device driver.Device, backEnd driver.Expressions, cases []Case) {
	t.Helper()
	plans, err := backEnd.Prepare(Kernels(cases)...)
	must(t, err)
	for i, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			aligned, shifted := results(t, device, c.Kernel, plans[i], 0), results(t, device, c.Kernel, plans[i], 1)
			if !slices.EqualFunc(aligned, shifted, bytes.Equal) {
				t.Errorf("%v gives other bits on unaligned tensors", c.Kernel)
			}
			for output, want := range reference(c.Kernel) {
				got := driver.HostBuffer(aligned[output])
				deviation := conv.RelativeError(driver.Elements[float32](got)[:len(want)], want)
				if c.Type == conv.Float64 {
					deviation = conv.RelativeError(driver.Elements[float64](got), want)
				}
				if deviation > conv.Tolerance(c.Type, conv.Exact) {
					t.Errorf("output %d of %v is off by %g", output, c.Kernel, deviation)
				}
			}
		})
	}
}

// period is the length of the numbers that an input repeats.
const period = 10007

var scalars = []float64{-0.25}

func keys(k expr.Kernel) []uint64 { return slices.Repeat([]uint64{0x123456789ABCDEF}, len(k.Inputs)) }

// inputOf returns numbers that are exact in both types.
func inputOf[T conv.Float](k expr.Kernel, input int) []T {
	length := k.Inputs[input].Extent(k.Shape)
	return slices.Repeat(conv.SeededSlice[T](input, min(length, period)), conv.CeilDiv(length, period))[:length]
}

func reference(k expr.Kernel) (outputs [][]float64) {
	var inputs [][]float64
	for i := range k.Inputs {
		inputs = append(inputs, inputOf[float64](k, i))
	}
	for _, out := range k.Outputs {
		outputs = append(outputs, make([]float64, out.Extent(k.Shape)))
	}
	expr.Reference(k, inputs, outputs, scalars, keys(k))
	return outputs
}

func results(t *testing.T, device driver.Device, k expr.Kernel, plan driver.ExpressionPlan, shift int) [][]byte {
	stream, args := Bind(t, device, k, plan, shift)
	must(t, plan.Run(stream, args))
	outputs := make([][]byte, len(args.Outputs))
	for i, buffer := range args.Outputs {
		outputs[i] = make([]byte, buffer.Size())
		must(t, stream.Download(outputs[i], buffer))
	}
	return outputs
}

// Bind returns a stream and a plan's arguments, which last until the test ends. The tensors start
// shift elements into their allocations. The inputs hold seeded numbers.
func Bind(
	t testing.TB, device driver.Device, k expr.Kernel, plan driver.ExpressionPlan, shift int,
) (driver.Stream, driver.ExpressionArgs) {
	alloc := func(start, size int) driver.Buffer {
		buffer, err := device.Alloc(start + size)
		must(t, err)
		t.Cleanup(func() { device.Free(buffer) })
		return buffer.Slice(start, size)
	}
	tensor := func(v expr.View) driver.Buffer { return alloc(shift*k.Type.Size(), v.Extent(k.Shape)*k.Type.Size()) }
	args := driver.ExpressionArgs{Scalars: scalars, Keys: keys(k), Workspace: alloc(0, plan.Workspace())}
	for _, in := range k.Inputs {
		args.Inputs = append(args.Inputs, tensor(in.View))
	}
	for _, out := range k.Outputs {
		args.Outputs = append(args.Outputs, tensor(out.View))
	}
	stream, err := device.Stream()
	must(t, err)
	t.Cleanup(stream.Close)
	for i, buffer := range args.Inputs {
		if k.Type == conv.Float32 {
			must(t, stream.Upload(buffer, driver.Bytes(inputOf[float32](k, i))))
		} else {
			must(t, stream.Upload(buffer, driver.Bytes(inputOf[float64](k, i))))
		}
	}
	return stream, args
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
