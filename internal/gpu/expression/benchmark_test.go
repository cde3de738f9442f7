package expression_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/exprtest"
	"github.com/findconv/findconv/internal/testkit/gputest"
)

func benchmarkCases() (cases []exprtest.Case) {
	const t = conv.Float32
	for _, s := range [][3]int{
		{256, 64, 1024}, {256, 256, 64}, {256, 512, 16}, {256, 512, 49}, {128, 96, 4096}, {128, 672, 64},
		{128, 1152, 16}, {16, 16, 110592}, {4096, 625, 1},
	} {
		cases = append(cases, exprtest.Channels(t, s[0], s[1], s[2])...)
	}
	return slices.Concat(cases,
		exprtest.Flat(t, 1<<24), exprtest.Flat(t, 1<<24+1), exprtest.Flat(t, 64),
		exprtest.Copies(t, 64, 64, 64),
		exprtest.Softmax(t, []int{64, 3, 110592}, 1), exprtest.Softmax(t, []int{1 << 21, 10}, 1),
		[]exprtest.Case{
			exprtest.Sum(t, []int{1 << 25}, 0), exprtest.Sum(t, []int{1 << 20}, 0),
			exprtest.Sum(t, []int{8192, 4096}, 0), exprtest.Sum(t, []int{128, 1152}, 0),
			exprtest.Sum(t, []int{256, 64, 1024}, 0, 2),
		})
}

// movedBytes counts each element that a kernel reads or writes once.
func movedBytes(c exprtest.Case) (bytes int) {
	count := func(strides []int) {
		size := c.Type.Size()
		for axis, stride := range strides {
			if stride != 0 {
				size *= c.Shape[axis]
			}
		}
		bytes += size
	}
	for _, in := range c.Inputs {
		if !in.Random {
			count(in.Strides)
		}
	}
	for _, out := range c.Outputs {
		count(out.Strides)
	}
	return bytes
}

// BenchmarkKernels reports the bytes read and written each second on the machine's GPU.
func BenchmarkKernels(b *testing.B) {
	device, cases := gputest.RealGPU(b), benchmarkCases()
	plans := prepare(b, device.Expressions(), cases)
	for i, c := range cases {
		b.Run(fmt.Sprintf("%s/%v", c.Name, c.Shape), func(b *testing.B) {
			stream, args := exprtest.Bind(b, device, c.Kernel, plans[i], 0)
			must(b, plans[i].Run(stream, args))
			must(b, stream.Wait())
			b.SetBytes(int64(movedBytes(c)))
			b.ReportAllocs()
			b.ResetTimer()
			for range b.N {
				must(b, plans[i].Run(stream, args))
			}
			must(b, stream.Wait())
		})
	}
}
