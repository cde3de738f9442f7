package expression_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/expr"
)

// benchmark reports the bytes of all the tensors as its throughput.
func benchmark(b *testing.B, name string, shape []int, build func(k *builder)) {
	b.Run(name+"/"+strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", "x"), func(b *testing.B) {
		k, sets := newBuilder(conv.Float32, shape...), simd.Available()
		build(k)
		isa := sets[slices.IndexFunc(sets, func(isa simd.ISA) bool { return isa.Name == cpu.Open().Info().Target })]
		plan, args := prepare[float32](b, isa, k.Kernel, func(_, i int) float64 { return 0.5 + float64(i%97)/50 })
		bytes := 0
		for _, buffer := range slices.Concat(args.Inputs, args.Outputs) {
			bytes += buffer.Size()
		}
		b.ReportAllocs()
		b.SetBytes(int64(bytes))
		for b.Loop() {
			if err := plan.Run(nil, args); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// normalized returns x less its channel's mean, that scaled and shifted, and the scale.
func (b *builder) normalized() (centered, z, scale int) {
	centered = b.op(expr.Sub, b.load(), b.load(0, 2))
	scale = b.op(expr.Div, b.load(0, 2), b.op(expr.Sqrt, b.op(expr.Add, b.load(0, 2), b.constant(1e-5))))
	return centered, b.op(expr.Add, b.op(expr.Mul, centered, scale), b.load(0, 2)), scale
}

// rectified is x, or 0 where z is negative.
func (b *builder) rectified(z, x int) int {
	return b.op(expr.Select, b.op(expr.Less, z, b.constant(0)), b.op(expr.Mul, x, b.constant(0)), x)
}

func (b *builder) siluGradient(z, g int) int {
	s := b.op(expr.Sigmoid, z)
	return b.op(expr.Mul, g, b.op(expr.Add, s, b.op(expr.Mul, b.op(expr.Mul, z, s), b.op(expr.Sub, b.constant(1), s))))
}

func BenchmarkChannels(b *testing.B) {
	for _, shape := range [][]int{
		{32, 64, 1024}, {2, 16, 65536}, {32, 64, 196}, {32, 128, 64}, {32, 512, 49}, {32, 512, 16}, {64, 512, 4},
		{256, 1024, 1},
	} {
		benchmark(b, "sum", shape, func(k *builder) { k.reduce(expr.Sum, k.load(), 0, 2) })
		benchmark(b, "moments", shape, func(k *builder) {
			x := k.load()
			k.reduce(expr.Mean, x, 0, 2)
			k.reduce(expr.Variance, x, 0, 2)
		})
		benchmark(b, "gate", shape, func(k *builder) { k.store(k.op(expr.Mul, k.load(), k.load(2))) })
		benchmark(b, "norm-relu", shape, func(k *builder) {
			_, z, _ := k.normalized()
			k.store(k.rectified(z, z))
		})
		benchmark(b, "norm-silu-pool", shape, func(k *builder) {
			_, z, _ := k.normalized()
			y := k.op(expr.Mul, z, k.op(expr.Sigmoid, z))
			k.store(y)
			k.reduce(expr.Mean, y, 2)
		})
		for i, gradient := range []func(k *builder, z, g int) int{(*builder).rectified, (*builder).siluGradient} {
			name := []string{"relu", "silu"}[i]
			benchmark(b, name+"-sums", shape, func(k *builder) {
				centered, z, _ := k.normalized()
				g := gradient(k, z, k.load())
				k.reduce(expr.Sum, g, 0, 2)
				k.reduce(expr.Sum, k.op(expr.Mul, g, centered), 0, 2)
			})
			benchmark(b, name+"-dx", shape, func(k *builder) {
				centered, z, scale := k.normalized()
				g := k.op(expr.Sub, gradient(k, z, k.load()), k.load(0, 2))
				k.store(k.op(expr.Mul, k.op(expr.Sub, g, k.op(expr.Mul, centered, k.load(0, 2))), scale))
			})
		}
	}
}

func BenchmarkFlat(b *testing.B) {
	for _, shape := range [][]int{{300}, {4096}, {1 << 21}} {
		benchmark(b, "add", shape, func(k *builder) { k.store(k.op(expr.Add, k.load(), k.load())) })
		benchmark(b, "sum", shape, func(k *builder) { k.reduce(expr.Sum, k.load(), 0) })
		benchmark(b, "dropout", shape, func(k *builder) {
			kept := k.op(expr.Less, k.load(), k.constant(0.8))
			k.Inputs[0].Random = true
			k.store(k.op(expr.Select, kept, k.op(expr.Mul, k.load(), k.constant(1.25)), k.constant(0)))
		})
		benchmark(b, "adam", shape, func(k *builder) {
			average := func(old, next int, decay float64) int {
				return k.op(expr.Add, k.op(expr.Mul, old, k.constant(decay)), k.op(expr.Mul, next, k.constant(1-decay)))
			}
			g := k.load()
			m, v := average(k.load(), g, 0.9), average(k.load(), k.op(expr.Mul, g, g), 0.999)
			root := k.op(expr.Add, k.op(expr.Mul, k.op(expr.Sqrt, v), k.scalar(0)), k.constant(1e-8))
			k.store(k.op(expr.Sub, k.load(), k.op(expr.Mul, k.op(expr.Div, m, root), k.scalar(1))))
			k.store(m)
			k.store(v)
		})
	}
}

func BenchmarkFunctions(b *testing.B) {
	for _, op := range []expr.Op{
		expr.Neg, expr.Sqrt, expr.Exp, expr.Expm1, expr.Log, expr.Log1p, expr.Tanh, expr.Sigmoid, expr.Erf, expr.Sin,
		expr.Pow,
	} {
		benchmark(b, op.String(), []int{2048}, func(k *builder) {
			x := k.load()
			k.store(k.op(op, x, x))
		})
	}
}

func BenchmarkLayouts(b *testing.B) {
	for _, shape := range [][]int{{4, 3, 65536}, {64, 10, 1}, {512, 1000, 1}} {
		benchmark(b, "softmax-sum", shape, func(k *builder) {
			k.reduce(expr.Sum, k.op(expr.Exp, k.op(expr.Sub, k.load(), k.load(1))), 1)
		})
	}
	benchmark(b, "slice", []int{8, 131072}, func(k *builder) {
		k.store(k.load())
		k.Inputs[0].Strides[0] *= 2
	})
	benchmark(b, "transpose", []int{1000, 1200}, func(k *builder) {
		k.store(k.load())
		k.Inputs[0].Strides = []int{1, 1000}
	})
	for _, shape := range [][]int{{4096, 2, 64, 2}, {32768, 2, 8, 2}} {
		benchmark(b, "upsample", shape, func(k *builder) { k.store(k.load(1, 3)) })
		benchmark(b, "upsample-gradient", shape, func(k *builder) { k.reduce(expr.Sum, k.load(), 1, 3) })
	}
}
