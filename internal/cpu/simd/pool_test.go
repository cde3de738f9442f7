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
		t.Run(isa.Name+"/float32 sums", func(t *testing.T) { againstTwin(t, isa.Float32, 200, sumKernel[float32]) })
		t.Run(isa.Name+"/float64 sums", func(t *testing.T) { againstTwin(t, isa.Float64, 200, sumKernel[float64]) })
	}
}

func sumKernel[T conv.Float](k *Kernels[T], rng *rand.Rand, dst, src []T) {
	s := WeightedSums[T]{Dst: dst[1:], Src: src, Width: 1 + rng.IntN(200), DstStride: 203}
	for range 1 + rng.IntN(4) {
		s.Counts = append(s.Counts, CopyOne+rng.IntN(5))
		for range 3 {
			s.Terms = append(s.Terms, Term[T]{rng.IntN(500), T(rng.Float64())})
		}
	}
	k.Sum(s)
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
