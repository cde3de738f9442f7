package simd

import (
	"math/rand/v2"
	"testing"

	"github.com/findconv/findconv/internal/conv"
)

func TestLayerAssemblyMatchesTwins(t *testing.T) {
	for _, isa := range assembled() {
		t.Run(isa.Name+"/float32", func(t *testing.T) { testLayerKernels(t, isa.Float32) })
		t.Run(isa.Name+"/float64", func(t *testing.T) { testLayerKernels(t, isa.Float64) })
	}
}

func testLayerKernels[T conv.Float](t *testing.T, k *Kernels[T]) {
	t.Run("elements", func(t *testing.T) { againstTwin(t, k, 60, elementKernel[T]) })
	t.Run("blocks", func(t *testing.T) { againstTwin(t, k, 300, blockKernel[T]) })
	t.Run("pool", func(t *testing.T) { againstTwin(t, k, 200, poolKernel[T]) })
}

func elementKernel[T conv.Float](k *Kernels[T], rng *rand.Rand, dst, src []T) {
	n, mask := 1+rng.IntN(300), make([]uint64, 6)
	for i := range mask {
		mask[i] = rng.Uint64()
	}
	switch rng.IntN(4) {
	case 0:
		k.Add(dst[1:], src[:n], src[500:])
	case 1:
		k.Rectify(dst[1:], src[:n], mask, 0.25)
	case 2:
		k.Signs(src[:n], mask)
	default:
		k.Select(dst[1:], src[:n], mask, 0.5, -2)
	}
	for i := range len(mask) * MaskBits {
		dst[1000+i] = T(mask[i/MaskBits] >> (i % MaskBits) & 1)
	}
}

func blockKernel[T conv.Float](k *Kernels[T], rng *rand.Rand, dst, src []T) {
	b := Block{
		Examples: 1 + rng.IntN(2), Channels: 1 + rng.IntN(4), Width: 1 + rng.IntN(40),
		ExampleStride: 201, ChannelStride: 43,
	}
	if rng.IntN(2) == 0 {
		b.Channels, b.Width, b.ChannelStride = b.Width, 1, 1
	}
	u, v, terms := src[1:], src[1000:], src[2000:]
	switch rng.IntN(4) {
	case 0:
		k.Fill(b, dst[1:], terms)
	case 1:
		k.Affine(b, dst[1:], u, terms, terms[50:], terms[100:])
	case 2:
		k.Combine(b, dst[1:], u, v, terms, terms[50:], terms[100:], terms[150:])
	default:
		var found Correlation[T]
		k.Correlate(b, &found, u, v, terms, terms[50:])
		for c := range b.Channels {
			dst[2*c], dst[2*c+1] = T(found.Sums[c]), T(found.Products[c])
		}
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
