package work

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/parallel"
)

// PartialSums is a filter gradient whose sum over the images is cut into parts. The
// first goes straight to the result, and the others to the workspace.
type PartialSums[T conv.Float] struct {
	Result, Others []T
	Parts          int
}

// Part returns the memory for one part.
func (s PartialSums[T]) Part(i int) []T {
	if i == 0 {
		return s.Result
	}
	return s.Others[(i-1)*len(s.Result):][:len(s.Result)]
}

// Add adds the other parts to the result, in order.
func (s PartialSums[T]) Add(limit parallel.Limit, k *simd.Kernels[T]) error {
	if s.Parts == 1 {
		return nil
	}
	n := len(s.Result)
	cycles := PartsBytes[T](s.Parts, n) * cost.CyclesPerUnexpectedByte
	return Each(limit, conv.CeilDiv(n, partChunk), cycles, addParts[T]{s, k})
}

// partChunk is the elements that one unit adds up.
const partChunk = 2048

type addParts[T conv.Float] struct {
	PartialSums[T]
	k *simd.Kernels[T]
}

func (s addParts[T]) Do(unit int) {
	first, n := unit*partChunk, len(s.Result)
	s.k.Blend(simd.Rows[T]{
		Dst: s.Result[first:], Src: s.Others[first:], SrcStride: n, Count: s.Parts - 1, Width: min(partChunk, n-first),
	}, 1, 1)
}

// PartsToTry lists the numbers of parts for a sum of so many terms whose result
// has the given bytes, and is itself cut into so many units.
func PartsToTry(terms, units, bytes int) []int {
	most := min(terms, 1+cost.MaxPartsBytes/bytes)
	list := []int{1}
	for _, want := range []int{4, 16, 64} {
		if parts := min(conv.CeilDiv(want, units), most); parts > list[len(list)-1] {
			list = append(list, parts)
		}
	}
	return list
}

// PartsBytes is the traffic of storing parts and adding them up.
func PartsBytes[T conv.Float](parts, elements int) float64 {
	return grid.Times(2*(parts-1), cost.BytesOf[T](elements))
}
