package simd

import (
	"math/rand/v2"
	"testing"

	"github.com/findconv/findconv/internal/conv"
)

func TestPoolAssemblyMatchesItsTwin(t *testing.T) {
	for _, isa := range assembled() {
		t.Run(isa.Name+"/float32", func(t *testing.T) { againstTwin(t, isa.Float32, 200, poolKernel[float32]) })
		t.Run(isa.Name+"/float64", func(t *testing.T) { againstTwin(t, isa.Float64, 200, poolKernel[float64]) })
	}
}

func poolKernel[T conv.Float](k *Kernels[T], rng *rand.Rand, dst, src []T) {
	p := Pool[T]{
		Dst: dst[1:], Places: make([]uint16, 300),
		Count:     conv.Axes{1 + rng.IntN(2), 1 + rng.IntN(3), 1 + rng.IntN(40)},
		DstStride: conv.Axes{140, 43, 1}, SrcStride: conv.Axes{500, 130, 1 + rng.IntN(2)},
	}
	for i := range 1 + rng.IntN(5) {
		p.Taps = append(p.Taps, Tap{Offset: 7 * i, Place: rng.IntN(1 << 16)})
	}
	p.Src = src[:p.last(p.SrcStride)+p.Taps[len(p.Taps)-1].Offset+1+rng.IntN(50)]
	k.MaxPool(p)
	for i, place := range p.Places {
		dst[1000+i] = T(place)
	}
}
