package simd

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/expr"
)

// Repeat fills each packed row of dst with one element of src. It may overwrite a vector after the last.
func (k *Kernels[T]) Repeat(dst, src []T, srcStride, rows, width int) {
	_, _ = dst[rows*width+k.Lanes-1], src[(rows-1)*srcStride]
	if whole := rows &^ (k.Lanes - 1); k.asm != nil && width == 2 && srcStride == 1 && whole > 0 {
		vectors := whole >> bits.TrailingZeros(uint(k.Lanes))
		k.asm.strips.twice(&dst[0], &src[0], vectors)
		if whole == rows {
			return
		}
		dst, src, rows = dst[2*whole:], src[whole:], rows-whole
	}
	if k.asm != nil {
		k.asm.strips.repeat(&dst[0], &src[0], srcStride, rows, width)
		return
	}
	for row := range rows {
		fill(dst[row*width:][:width], src[row*srcStride])
	}
}

// Generator is the memory that Random needs. Its elements hold 32-bit integers, apart
// from the scale. The generator of the assembly knows their order.
type Generator[T conv.Float] struct {
	step, key, firstFactor, secondFactor, scale T
	counters                                    [MaxStrip / 8]T
}

// Random sets dst[i] to expr.Uniform(key, first + i·step) for i below n. It may overwrite a vector after those.
func (k *Kernels[T]) Random(g *Generator[T], dst []T, n int, key uint64, first, step int) {
	_ = dst[n+k.Lanes-1]
	high := uint64(first) >> 32
	if k.asm == nil || n < k.Lanes/2 || uint64(first+(n-1)*step)>>32 != high {
		for i := range n {
			dst[i] = T(expr.Uniform(key, first+i*step))
		}
		return
	}
	integer := func(bits uint64) T { return FromBits[T](bits & math.MaxUint32) }
	g.step, g.key = integer(uint64(step*k.Lanes)), integer(key>>32+high*0x9E3779B9)
	g.firstFactor, g.secondFactor = integer(0x85EBCA6B), integer(0xC2B2AE35)
	g.scale = choose[T](sizeOf[T]() == 4, 0x1p-24, 0x1p28)
	for lane := range k.Lanes {
		g.counters[lane] = integer(key + uint64(first+lane*step))
	}
	k.asm.strips.uniform(&dst[0], (*byte)(unsafe.Pointer(g)), conv.CeilDiv(n, k.Lanes))
}
