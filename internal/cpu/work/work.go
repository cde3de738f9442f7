// Package work runs a schedule's units on threads, with scratch memory for each, and adds up
// long sums in an order that does not depend on the threads.
package work

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/parallel"
)

// Job is numbered units of work that do not depend on each other, nor on which thread does them.
type Job struct {
	Units  int
	Cycles float64 // of them all
	Tiles  []int   // the elements of each of a thread's scratch arrays
}

// Run calls work on each thread, with uninitialised arrays and that thread's units.
func Run[T conv.Float](limit parallel.Limit, j Job, work func(tiles [][]T, units iter.Seq[int])) error {
	perTask := conv.CeilDiv(j.Units, int(min(1+j.Cycles/cost.CyclesPerTask, float64(j.Units))))
	defer scratch.touch()
	return parallel.Workers(limit, conv.CeilDiv(j.Units, perTask), func(tasks parallel.Tasks) {
		block := scratch.take(tasks.Seat, TileBytes[T](j.Tiles...))
		defer scratch.put(tasks.Seat, block)
		tiles, rest := make([][]T, len(j.Tiles)), driver.Elements[T](*block)
		for i, n := range j.Tiles {
			tiles[i], rest = rest[:n:n], rest[InLines[T](n):]
		}
		work(tiles, func(yield func(int) bool) {
			for task := range tasks.All {
				for unit := task * perTask; unit < min((task+1)*perTask, j.Units); unit++ {
					if !yield(unit) {
						return
					}
				}
			}
		})
	})
}

// Each runs a job that needs no scratch memory.
func Each(limit parallel.Limit, units int, cycles float64, do func(unit int)) error {
	return Run(limit, Job{Units: units, Cycles: cycles}, func(_ [][]float32, units iter.Seq[int]) {
		for unit := range units {
			do(unit)
		}
	})
}

// TileBytes returns the scratch memory that Run gives a thread for arrays of these lengths.
func TileBytes[T conv.Float](tiles ...int) (bytes int) {
	for _, n := range tiles {
		bytes += cost.BytesOf[T](InLines[T](n))
	}
	return bytes
}

// InLines rounds elements up to an odd number of cache lines, so that arrays which
// lie that far apart do not compete for the same sets of the cache.
func InLines[T conv.Float](elements int) int {
	const lineBytes = 64
	perLine := lineBytes / cost.BytesOf[T](1)
	return (conv.CeilDiv(elements, perLine) | 1) * perLine
}
