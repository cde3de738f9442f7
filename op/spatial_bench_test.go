package op_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/machine"
	"gorgonia.org/gorgonia"
)

// BenchmarkSpatialLayers reports the bytes of x and y that a forward pass gets through each second.
func BenchmarkSpatialLayers(b *testing.B) {
	images, ones, twos, threes := ints{8, 64, 56, 56}, ints{1, 1}, ints{2, 2}, ints{3, 3}
	for name, c := range map[string]spatialCase{
		"average 2x2":     {Layer: "AveragePool", X: images, Kernel: twos},
		"average 3x3":     {Layer: "AveragePool", X: images, Kernel: threes, Pad: ones, Stride: ones},
		"adaptive to 1":   {Layer: "AdaptiveAveragePool", X: images, Size: ones},
		"adaptive to 6":   {Layer: "AdaptiveAveragePool", X: images, Size: ints{6, 6}},
		"adaptive, long":  {Layer: "AdaptiveAveragePool", X: ints{1, 1, 1000000}, Size: ints{7}},
		"nearest by 2":    {Layer: "Resize", X: images, Factors: []float64{2}},
		"bilinear by 2":   {Layer: "Resize", X: images, Factors: []float64{2}, Linear: true},
		"trilinear by 2":  {Layer: "Resize", X: ints{1, 32, 24, 24, 24}, Factors: []float64{2}, Linear: true},
		"pad by zeros":    {Layer: "Pad", X: images, Pad: ones, End: ones},
		"pad by a mirror": {Layer: "Pad", X: images, Pad: threes, End: threes, Mode: "reflect"},
	} {
		b.Run(name, func(b *testing.B) {
			x := graphtest.Variable(gorgonia.NewGraph(), "x", graphtest.Seeded(conv.Float32, cases.SeedX, c.X...))
			y := must(c.apply(x))
			vm, err := machine.New(x.Graph())
			ok(b, err)
			defer vm.Close()
			ok(b, vm.RunAll())
			b.SetBytes(int64(4 * (x.Shape().TotalSize() + y.Shape().TotalSize())))
			b.ReportAllocs()
			for b.Loop() {
				ok(b, vm.RunAll())
			}
		})
	}
}
