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
	// These bound a thread's scratch memory, and the partial sums that threads share.
	// They are meant for the last-level cache.
	maxTileBytes  = 8 << 20
	maxPartsBytes = 16 << 20
	// A shared transform is bounded in elements: in float64 too, it costs less to read
	// one back from memory than to redo it for each block.
	maxSharedElements = 4 << 20

	cyclesPerNanosecond = 2.5
)

// The model's weights, fitted to some thousands of timed schedules on a Xeon and an EPYC, both
// with AVX-512. They need only rank schedules: find times the solvers, and tuning the shortlist.
const (
	cyclesPerCall        = 220.0 // of a kernel that moves data, with the Go around it
	cyclesPerContraction = 340.0
	cyclesPerBlock       = 1900.0 // to find its place, and look ahead to the next

	cyclesPerTile    = 17.0
	cyclesPerSum     = 2.5  // to store a vector of a tile
	cyclesPerLoad    = 0.6  // where loads are the limit
	cyclesBesideLoad = 0.48 // that a load adds in any case
	slowStream       = 0.23 // and a load of B, if its panel does not fit the first-level cache
	unalignedLoads   = 2.3  // that an unaligned vector counts for
	stepLoads        = 2.3  // that the table of steps counts for, in a term
	burstLoads       = 0.58 // the same in a burst

	cyclesPerTransposed = 7.0 // vector
	cyclesPerCopied     = 3.3 // vector
	cyclesPerRow        = 2.2 // of a copy
	cyclesPerScalar     = 2.0 // element that Go moves
	cyclesPerWeight     = 1.5 // of a transform's matrix
	cyclesPerPoint      = 1.8 // to store a transformed vector

	cyclesPerAheadByte     = 0.095 // of memory that is fetched ahead
	cyclesPerSurpriseByte  = 0.18  // that is not
	cyclesPerSharedByte    = 0.1   // that one core writes and others read
	cyclesPerUnfetchedByte = 0.6   // of a shared operand, when the other is fetched
	cyclesPerCachedByte    = 0.004
	cyclesPerSpilledByte   = 0.16
	bytesPerRun            = 270.0 // that starting a run of memory counts for
	neverHidden            = 0.28  // the share of fetching ahead that is still waited for
	spoiledBySpill         = 0.7   // and the further share, if the cache cannot keep it
	hiddenByProducts       = 0.25  // the cycles of fetching that a cycle of products hides
	spillStart             = 0.46  // the share of the second-level cache at which misses start
	spillWidth             = 8.7   // and how many caches more it takes for all to miss
)

// tally is what a schedule does, in the terms of the model.
type tally struct {
	products float64 // cycles in contractions
	moves    float64 // cycles of copying and transforming, within the cache

	expected, surprise float64 // bytes from or to memory that are fetched ahead, and that are not
	revisited          float64 // bytes of scratch memory that are read back
	footprint          int     // bytes that should stay in the second-level cache
}

// withColdStarts accounts for units of so many blocks, the first of which is not fetched ahead.
func (t tally) withColdStarts(blocks int) tally {
	cold := t.expected / float64(blocks)
	t.expected, t.surprise = t.expected-cold, t.surprise+cold
	return t
}

func (t tally) cycles() float64 {
	missed := spilled(t.footprint)
	ahead := t.expected * cyclesPerAheadByte
	waiting := max(ahead-t.products*hiddenByProducts, 0) + ahead*(neverHidden+missed*spoiledBySpill)
	return t.products + t.moves + waiting + t.surprise*cyclesPerSurpriseByte + t.revisited*(cyclesPerCachedByte+missed*cyclesPerSpilledByte)
}

// estimate is the cost model's view of a schedule.
type estimate struct {
	cycles float64 // on one core
	units  int     // the pieces that threads can take
	tiles  int     // bytes of a thread's scratch memory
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

// runBytes is what it takes to move so many runs of adjacent elements from or to memory.
func runBytes[T conv.Float](runs float64, elements int) float64 {
	return runs * (float64(bytesOf[T](elements)) + bytesPerRun)
}

// spilled returns the share of accesses to a working set that miss the second-level cache.
func spilled(bytes int) float64 {
	return min(max(float64(bytes)/float64(level2)-spillStart, 0)/spillWidth, 1)
}

// evicted returns the share of an array, read over and over in order, that the rest of a
// working set pushes out of the second-level cache.
func evicted(bytes int) float64 { return min(max(float64(bytes)/float64(level2)-0.5, 0), 1) }

// contraction is the size of a simd.Contraction.
type contraction struct {
	rows, columns, terms   int
	mode                   simd.Mode
	unalignedA, unalignedB bool
}

func contractCycles[T conv.Float](k *simd.Kernels[T], c contraction) float64 {
	const latency = 4
	height, width := k.Tile(c.rows, c.columns, c.mode)
	down, across := conv.CeilDiv(c.rows, height), conv.CeilDiv(c.columns, width)
	tiles, sums := times(down, across), times(c.rows, c.columns)
	loadsA, loadsB, loadsOfTables := times(c.rows, across), times(c.columns, down), tiles*stepLoads
	term := 0.0
	if c.unalignedA {
		loadsA *= unalignedLoads
	}
	if c.unalignedB {
		loadsB *= unalignedLoads
	} else if bytesOf[T](min(c.terms, simd.MaxDepth)*width*k.Lanes) > level1/2 {
		term = loadsB * slowStream
	}
	switch c.mode {
	case simd.Burst:
		loadsOfTables = tiles * burstLoads
	case simd.Sliding:
		loadsB, term = tiles, 0
	}
	loads := loadsA + loadsB + loadsOfTables
	term += max(sums*k.CyclesPerFMA, loads*cyclesPerLoad, tiles*latency) + loads*cyclesBesideLoad
	return term*float64(c.terms) + sums*cyclesPerSum + tiles*cyclesPerTile + cyclesPerContraction
}

// transposeCycles is the time to transpose runs of vectors.
func transposeCycles[T conv.Float](k *simd.Kernels[T], runs, vectors int) float64 {
	return float64(runs) * (cyclesPerCall + float64(vectors)*cyclesPerTransposed*(0.5+float64(k.Lanes)/32))
}

// copyCycles is the time to copy rows within the cache.
func copyCycles[T conv.Float](k *simd.Kernels[T], rows, width int) float64 {
	return cyclesPerCall + float64(rows)*(cyclesPerRow+float64(conv.CeilDiv(width, k.Lanes))*cyclesPerCopied*2*k.CyclesPerFMA)
}

// ifFar returns the next of so many pieces that are read in turn, unless they all stay in the cache.
func ifFar[T conv.Float](next []T, pieces int) []T {
	if bytesOf[T](len(next)*pieces) < level2/4 {
		return nil
	}
	return next
}
