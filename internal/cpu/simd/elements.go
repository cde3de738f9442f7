package simd

import (
	"math"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
)

// layerRoutines is the generator's table for the layers between convolutions. Their
// callers keep each call short, so these kernels do not yield.
type layerRoutines[T conv.Float] struct {
	add, rectify, signs, choose      elementRoutine[T]
	fill, affine, combine, correlate blockRoutines[T]
	maxPool, maxPoolEven             poolRoutine[T]
}

// MaskBits is the elements that a word of a mask covers, from its lowest bit.
const MaskBits = 64

type elementRoutine[T conv.Float] func(dst, src, other *T, mask *uint64, weights *byte, groups int, set, unset T)

// The weights of a byte's bits, as lanes.
var (
	weights32 = [8]uint32{1, 2, 4, 8, 16, 32, 64, 128}
	weights64 = [8]uint64{1, 2, 4, 8, 16, 32, 64, 128}
)

// wholeWords runs a routine on the elements that fill words of the mask, and returns their number.
func (k *Kernels[T]) wholeWords(routine elementRoutine[T], dst, src, other []T, mask *uint64, set, unset T) int {
	n := len(src) / MaskBits * MaskBits
	if n == 0 {
		return 0
	}
	weights := unsafe.Pointer(&weights32)
	if sizeOf[T]() == 8 {
		weights = unsafe.Pointer(&weights64)
	}
	routine(&dst[:n][0], &src[0], &other[:n][0], mask, (*byte)(weights), n/max(k.Lanes, 8), set, unset)
	return n
}

func firstWord(mask []uint64, elements int) *uint64 {
	return unsafe.SliceData(mask[:conv.CeilDiv(elements, MaskBits)])
}

// Add sets dst to a + b.
func (k *Kernels[T]) Add(dst, a, b []T) {
	i := 0
	if k.asm != nil {
		i = k.wholeWords(k.asm.layers.add, dst, a, b, nil, 0, 0)
	}
	for ; i < len(a); i++ {
		dst[i] = a[i] + b[i]
	}
}

// Rectify sets dst to src, times the factor where src < 0, and the mask to where that is.
func (k *Kernels[T]) Rectify(dst, src []T, mask []uint64, factor T) {
	i := 0
	if k.asm != nil {
		i = k.wholeWords(k.asm.layers.rectify, dst, src, src, firstWord(mask, len(src)), factor, 0)
	}
	for factors := [2]T{1, factor}; i < len(src); i += MaskBits {
		var word uint64
		for j, v := range src[i:min(i+MaskBits, len(src))] {
			var negative uint64
			if v < 0 {
				negative = 1
			}
			dst[i+j] = v * factors[negative]
			word |= negative << j
		}
		mask[i/MaskBits] = word
	}
}

// Signs sets the mask to the sign bits of src.
func (k *Kernels[T]) Signs(src []T, mask []uint64) {
	i := 0
	if k.asm != nil {
		i = k.wholeWords(k.asm.layers.signs, src, src, src, firstWord(mask, len(src)), 0, 0)
	}
	for ; i < len(src); i += MaskBits {
		var word uint64
		for j, v := range src[i:min(i+MaskBits, len(src))] {
			word |= math.Float64bits(float64(v)) >> 63 << j
		}
		mask[i/MaskBits] = word
	}
}

// Select sets dst to src times one factor where the mask is set, and another where it is not.
func (k *Kernels[T]) Select(dst, src []T, mask []uint64, set, unset T) {
	i := 0
	if k.asm != nil {
		i = k.wholeWords(k.asm.layers.choose, dst, src, src, firstWord(mask, len(src)), set, unset)
	}
	for factors := [2]T{unset, set}; i < len(src); i += MaskBits {
		word := mask[i/MaskBits]
		for j, v := range src[i:min(i+MaskBits, len(src))] {
			dst[i+j] = v * factors[word>>j&1]
		}
	}
}
