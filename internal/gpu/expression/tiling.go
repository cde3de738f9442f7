package expression

import (
	"math/bits"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

const (
	threadBits = 8
	threads    = 1 << threadBits
)

// These were the best of a few settings for the kernels of BenchmarkKernels, on an NVIDIA H100.
const (
	// batchBytes is what a thread should be loading at once.
	batchBytes = 32
	// usualBatches is how many batches pay for the merging of a thread's totals.
	usualBatches = 8
	// busyBlocks is how many blocks keep a compute unit busy, and evenBlocks how many make
	// the wait for the last ones short.
	busyBlocks, evenBlocks = 3, 8
)

// mostBatches bounds a thread's share of a loop, which keeps a float32 sum accurate.
const mostBatches = 64

// tiling shares a launch among blocks. A block has a tile of the kept packs, and a part of the
// loop. The bits of a thread's number are, from the lowest: lowBits of its lane in the loop,
// keptBits for its pack in the tile, and the rest of its lane.
type tiling struct {
	tiles             int
	parts, partPacks  int
	lowBits, keptBits int
	gathers           bool
}

func (t tiling) blocks() int {
	if t.gathers {
		return t.tiles
	}
	return t.tiles * t.parts
}

// bitsFor returns the bits that number n things.
func bitsFor(n int) int { return bits.Len(uint(n - 1)) }

// tilings returns a tiling for each pass. A reduction in several parts has a second, which gathers them.
func (a *arrangement) tilings(target kernel.Target) []tiling {
	if !a.reduces {
		return []tiling{a.mapTiling()}
	}
	first := a.reduceTiling(max(target.ComputeUnits, 1))
	if first.parts == 1 {
		return []tiling{first}
	}
	second := tiling{parts: first.parts, lowBits: min(bitsFor(first.parts), threadBits), gathers: true}
	second.keptBits = threadBits - second.lowBits
	second.tiles = conv.CeilDiv(a.packs(a.kept), 1<<second.keptBits)
	return []tiling{first, second}
}

// mapTiling gives each thread one batch.
func (a *arrangement) mapTiling() tiling {
	t := tiling{tiles: 1, partPacks: threads * a.unroll}
	if len(a.kept) > 0 {
		t = tiling{tiles: conv.CeilDiv(a.packs(a.kept), threads), partPacks: a.unroll, keptBits: threadBits}
	}
	t.parts = conv.CeilDiv(a.packs(a.loop), t.partPacks)
	return t
}

func (a *arrangement) reduceTiling(units int) tiling {
	kept, length := a.packs(a.kept), a.packs(a.loop)
	batches := conv.CeilDiv(length, a.unroll)

	// Neighbouring threads cover a line: first along the loop while it is contiguous, then across kept packs.
	lineBits, runBits := bitsFor(lineBytes/(a.width*a.Type.Size())), 0
	if !a.keepsLast() {
		runBits = bitsFor(a.size(a.loop[0]))
	}
	acrossBits := min(max(lineBits-runBits, 0), bitsFor(kept))

	toFillDevice := bitsFor(conv.CeilDiv(evenBlocks*units*threads, kept))
	laneBits := max(bitsFor(conv.CeilDiv(batches, usualBatches)), min(runBits, lineBits), toFillDevice)
	laneBits = min(laneBits, bitsFor(batches), threadBits-acrossBits)
	t := tiling{lowBits: laneBits, keptBits: threadBits - laneBits}
	if runBits < lineBits {
		t.lowBits = min(runBits, laneBits)
	}
	t.tiles = conv.CeilDiv(kept, 1<<t.keptBits)

	// A second pass costs about as much as a few batches, and more if the device is busy without it.
	each, fewest := conv.CeilDiv(batches, 1<<laneBits), usualBatches/2
	if t.tiles >= busyBlocks*units || each <= usualBatches {
		fewest = 2 * usualBatches
	}
	parts := max(min(conv.CeilDiv(evenBlocks*units, t.tiles), each/fewest), conv.CeilDiv(each, mostBatches))
	t.partPacks = conv.CeilDiv(each, parts) * a.unroll << laneBits
	t.parts = conv.CeilDiv(length, t.partPacks)
	return t
}
