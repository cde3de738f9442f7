package simd

import (
	"math/bits"

	"github.com/findconv/findconv/internal/conv"
)

// Term is a row of a source, by its offset, and its weight in a sum.
type Term[T conv.Float] struct {
	Offset int
	Weight T
}

// CopyOne is the count of a sum whose one term is copied, bit for bit.
const CopyOne = -1

// WeightedSums makes each row of Dst from the next few Terms: as many as its count says.
type WeightedSums[T conv.Float] struct {
	Dst, Src         []T
	Counts           []int
	Terms            []Term[T] // at least one, even if every count is 0
	Width, DstStride int
}

type weightedRoutine[T conv.Float] func(dst, src *T, counts, terms *int, rows, dstStride, blocks, overlap int)

// Sum computes the sums. It is fast if they are at least Lanes wide.
// Callers keep each call short, so it does not yield.
func (k *Kernels[T]) Sum(s WeightedSums[T]) {
	if k.asm == nil || s.Width < k.Lanes {
		s.twin()
		return
	}
	routines := &k.asm.pools.weighted
	doublings := min(bits.Len(uint(s.Width/k.Lanes)), len(routines)) - 1
	block := k.Lanes << doublings
	blocks := conv.CeilDiv(s.Width, block)
	_ = s.Dst[(len(s.Counts)-1)*s.DstStride+s.Width-1]
	routines[doublings](&s.Dst[0], &s.Src[0], &s.Counts[0], &s.Terms[0].Offset,
		len(s.Counts), s.DstStride, blocks, s.Width-blocks*block)
}

func (s *WeightedSums[T]) twin() {
	terms := s.Terms
	for row, count := range s.Counts {
		dst := s.Dst[row*s.DstStride:][:s.Width]
		switch count {
		case 0:
			clear(dst)
		case CopyOne:
			for i := range dst {
				dst[i] = s.Src[terms[0].Offset+i]
			}
			terms = terms[1:]
		default:
			for i := range dst {
				sum := terms[0].Weight * s.Src[terms[0].Offset+i]
				for _, term := range terms[1:count] {
					sum += term.Weight * s.Src[term.Offset+i]
				}
				dst[i] = sum
			}
			terms = terms[count:]
		}
	}
}
