package simd

import (
	"math"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
)

type greatestRoutine[T conv.Float] func(dst, src *T, srcStride, quads, width int, magnitudeBits T)

// Greatest sets each element of dst to the greatest magnitude at its place in count rows of src,
// which lie a stride apart. A NaN counts as the greatest.
//
// It compares bits, 32 at a time, so a float64 may come out larger by one part in a million.
func (k *Kernels[T]) Greatest(dst, src []T, count, stride int) {
	const quad = 4 // rows that the routine takes at once
	width := len(dst)
	_ = src[(count-1)*stride+width-1]
	clear(dst)
	if k.asm == nil || width < k.Lanes {
		for row := range count {
			raiseTwin(dst, src[row*stride:][:width])
		}
		return
	}
	mask := magnitudeBits[T]()
	if count < quad {
		for row := range count {
			k.asm.greatest(&dst[0], &src[row*stride], 0, 1, width, mask)
		}
		return
	}
	quadsPerCall := max(vectorsPerCall*k.Lanes/width/quad, 1)
	for row := 0; row < count; {
		row = min(row, count-quad) // the last rows overlap those before
		quads := min((count-row)/quad, quadsPerCall)
		k.asm.greatest(&dst[0], &src[row*stride], stride, quads, width, mask)
		row += quads * quad
		yield()
	}
}

// GreatestAlong sets a vector of dst for each of count rows of src, which lie a stride apart. The vector's
// greatest element is the row's greatest magnitude, as Greatest would give it. The caller keeps the call short.
func (k *Kernels[T]) GreatestAlong(dst, src []T, count, stride, width int) {
	_, _ = dst[count*k.Lanes-1], src[(count-1)*stride+width-1]
	if k.asm != nil && width >= k.Lanes {
		k.asm.greatestAlong(&dst[0], &src[0], stride, count, width, magnitudeBits[T]())
		return
	}
	clear(dst[:count*k.Lanes])
	for row := range count {
		for i := 0; i < width; i += k.Lanes {
			raiseTwin(dst[row*k.Lanes:][:k.Lanes], src[row*stride:][i:min(i+k.Lanes, width)])
		}
	}
}

// magnitudeBits returns the element that has every bit set but the sign.
func magnitudeBits[T conv.Float]() T {
	if sizeOf[T]() == 4 {
		return T(math.Float32frombits(math.MaxInt32))
	}
	return T(math.Float64frombits(math.MaxInt64))
}

func raiseTwin[T conv.Float](dst, src []T) {
	mask := []T{magnitudeBits[T]()}
	best, masks := words(dst), words(mask)
	for i, word := range words(src) {
		best[i] = max(best[i], word&masks[i&(len(masks)-1)])
	}
}

func words[T conv.Float](values []T) []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*sizeOf[T]()/4)
}
