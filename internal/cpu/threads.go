package cpu

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/parallel"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
)

const (
	// cyclesPerTask is the least work that is worth another thread.
	cyclesPerTask = 50e3
	lineBytes     = 64
)

// job is numbered units of work that do not depend on each other, nor on which thread does them.
type job struct {
	units  int
	cycles float64 // of them all
	tiles  []int   // the elements of each of a thread's scratch arrays
}

// run calls work on each thread, with uninitialised arrays and that thread's units.
func run[T conv.Float](j job, work func(tiles [][]T, units iter.Seq[int])) error {
	perTask := conv.CeilDiv(j.units, int(min(1+j.cycles/cyclesPerTask, float64(j.units))))
	defer scratch.touch()
	return parallel.Seated(conv.CeilDiv(j.units, perTask), func(seat int, tasks iter.Seq[int]) {
		block := scratch.take(seat, tileBytes[T](j.tiles...))
		defer scratch.put(seat, block)
		tiles, rest := make([][]T, len(j.tiles)), driver.Elements[T](*block)
		for i, n := range j.tiles {
			tiles[i], rest = rest[:n:n], rest[inLines[T](n):]
		}
		work(tiles, func(yield func(int) bool) {
			for task := range tasks {
				for unit := task * perTask; unit < min((task+1)*perTask, j.units); unit++ {
					if !yield(unit) {
						return
					}
				}
			}
		})
	})
}

// each runs a job that needs no scratch memory.
func each(units int, cycles float64, do func(unit int)) error {
	return run(job{units: units, cycles: cycles}, func(_ [][]float32, units iter.Seq[int]) {
		for unit := range units {
			do(unit)
		}
	})
}

func tileBytes[T conv.Float](tiles ...int) (bytes int) {
	for _, n := range tiles {
		bytes += bytesOf[T](inLines[T](n))
	}
	return bytes
}

// inLines rounds elements up to an odd number of cache lines, so that arrays which
// lie that far apart do not compete for the same sets of the cache.
func inLines[T conv.Float](elements int) int {
	perLine := lineBytes / bytesOf[T](1)
	return (conv.CeilDiv(elements, perLine) | 1) * perLine
}

// partialSums is a filter gradient whose sum over the images is cut into parts. The
// first goes straight to the result, and the others to the workspace.
type partialSums[T conv.Float] struct {
	result, others []T
	parts          int
}

func (s partialSums[T]) part(i int) []T {
	if i == 0 {
		return s.result
	}
	return s.others[(i-1)*len(s.result):][:len(s.result)]
}

// add adds the other parts to the result, in order.
func (s partialSums[T]) add(k *simd.Kernels[T]) error {
	const chunk = 2048
	if s.parts == 1 {
		return nil
	}
	n := len(s.result)
	return each(conv.CeilDiv(n, chunk), partsBytes[T](s.parts, n)*cyclesPerSurpriseByte, func(unit int) {
		first := unit * chunk
		k.Blend(simd.Rows[T]{Dst: s.result[first:], Src: s.others[first:], SrcStride: n, Count: s.parts - 1, Width: min(chunk, n-first)}, 1, 1)
	})
}

// partsToTry lists the numbers of parts for a sum of so many terms whose result
// has the given bytes, and is itself cut into so many units.
func partsToTry(terms, units, bytes int) []int {
	most := min(terms, 1+maxPartsBytes/bytes)
	list := []int{1}
	for _, want := range []int{4, 16, 64} {
		if parts := min(conv.CeilDiv(want, units), most); parts > list[len(list)-1] {
			list = append(list, parts)
		}
	}
	return list
}

// partsBytes is the traffic of storing parts and adding them up.
func partsBytes[T conv.Float](parts, elements int) float64 {
	return times(2*(parts-1), bytesOf[T](elements))
}
