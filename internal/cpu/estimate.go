package cpu

import (
	"time"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/klauspost/cpuid/v2"
)

// The bytes of one core's caches.
var (
	level1 = cacheSize(cpuid.CPU.Cache.L1D, 32<<10)
	level2 = cacheSize(cpuid.CPU.Cache.L2, 1<<20)
)

func cacheSize(reported, usual int) int {
	if reported <= 0 {
		return usual
	}
	return min(reported, 2*usual)
}

const (
	// maxTileBytes bounds a thread's scratch memory, and maxSharedBytes the workspace
	// beyond one packed filter: about the last-level cache.
	maxTileBytes   = 8 << 20
	maxSharedBytes = 16 << 20

	cyclesPerNanosecond = 2.5
	cyclesPerCall       = 60.0 // of a kernel, with the Go around it
	cyclesPerByte       = 0.25 // to or from memory beyond the second-level cache
)

// estimate is the cost model's view of a schedule.
type estimate struct {
	cycles    float64 // on one core
	units     int     // the pieces that threads can take
	tiles     int     // bytes of a thread's scratch memory
	workspace int     // bytes
}

func (e estimate) feasible() bool { return e.tiles <= maxTileBytes }

// score is the cycles, raised for the time that threads would idle. It takes no
// account of the actual threads, so that the order of every sum is the same with any.
func (e estimate) score() float64 {
	idling := func(threads int) float64 { return float64(conv.RoundUp(e.units, threads))/float64(e.units) - 1 }
	if e.cycles < 4*cyclesPerTask {
		return e.cycles
	}
	return e.cycles * (1 + 0.5*idling(2) + 0.15*idling(16) + 0.3/float64(e.units))
}

func (e estimate) duration() time.Duration {
	return time.Duration(min(e.score()/cyclesPerNanosecond, 1<<62))
}

func bytesOf[T conv.Float](elements int) int { return elements * int(unsafe.Sizeof(T(0))) }

// times multiplies counts without overflow.
func times(counts ...int) float64 {
	product := 1.0
	for _, n := range counts {
		product *= float64(n)
	}
	return product
}

// memoryCycles is the time to stream so many elements from or to memory.
func memoryCycles[T conv.Float](elements float64) float64 {
	return elements * float64(bytesOf[T](1)) * cyclesPerByte
}

// spilled returns the share of accesses to a working set that miss the second-level cache.
func spilled(bytes int) float64 { return min(max(float64(bytes)/float64(level2)-0.6, 0), 1) }

// contraction is the size of a simd.Contraction.
type contraction struct {
	rows, columns, terms   int
	mode                   simd.Mode
	unalignedA, unalignedB bool // such a vector takes two loads
}

func contractCycles[T conv.Float](k *simd.Kernels[T], c contraction) float64 {
	const latency, cyclesPerLoad, cyclesPerSum, cyclesPerTile = 4, 0.6, 2, 25
	height, width := k.Tile(c.rows, c.columns, c.mode)
	down, across := conv.CeilDiv(c.rows, height), conv.CeilDiv(c.columns, width)
	tiles, sums := times(down, across), times(c.rows, c.columns)
	loadsA, loadsB := times(c.rows, across), times(c.columns, down)
	if c.unalignedA {
		loadsA *= 2
	}
	if c.unalignedB {
		loadsB *= 2
	}
	loading := (loadsA + loadsB + 2*tiles) * cyclesPerLoad
	step := max(sums*k.CyclesPerFMA, loading, tiles*latency) + 0.15*loading
	return step*float64(c.terms) + sums*cyclesPerSum + tiles*cyclesPerTile + cyclesPerCall
}

// transposeCycles is the time to transpose runs of vectors.
func transposeCycles[T conv.Float](k *simd.Kernels[T], runs, vectors int) float64 {
	return float64(runs) * (cyclesPerCall + float64(vectors)*(1+0.3*float64(k.Lanes))*k.CyclesPerFMA*2)
}

// copyCycles is the time to copy rows within the cache.
func copyCycles[T conv.Float](k *simd.Kernels[T], rows, width int) float64 {
	return cyclesPerCall + float64(rows)*(4+float64(conv.CeilDiv(width, k.Lanes))*k.CyclesPerFMA*5)
}

// ifFar returns the next of so many pieces that are read in turn, unless they all stay in the cache.
func ifFar[T conv.Float](next []T, pieces int) []T {
	if bytesOf[T](len(next)*pieces) < level2/4 {
		return nil
	}
	return next
}
