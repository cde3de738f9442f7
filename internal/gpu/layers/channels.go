package layers

import (
	"math/bits"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/layer"
)

const (
	wideBytes = 16  // of the widest access
	lineBytes = 128 // that neighbouring threads should cover together

	// The packs that a thread takes of a tile. A reduction takes enough to pay for
	// the block's merging, and few enough to keep a float32 sum accurate.
	mapSteps                       = 4
	minReduceSteps, maxReduceSteps = 8, 64
	// reduceBlocksPerUnit is how many tiles keep a compute unit busy.
	reduceBlocksPerUnit = 16
	// partialElements is the size of the largest Partial.
	partialElements = 4
)

type tiling struct {
	examples, channels, plane       int64
	tileExamples, tilePlane         int64
	planeTiles, channelTiles, parts uint32
	planeBits, channelBits          int32
	wide                            int32
}

type channelArgs struct {
	_       operands
	blocks  int64
	tiling  tiling
	gathers int64
}

// bitsFor returns the bits that number n things.
func bitsFor(n int) int { return bits.Len(uint(n - 1)) }

// newTiling cuts [examples, channels, plane] into tiles of which a thread takes at most
// steps packs. A line is the packs that should be read together.
func newTiling(examples, channels, plane, line, steps int) tiling {
	planeBits := min(bitsFor(plane), threadBits)
	forLine := min(bitsFor(line)-planeBits, bitsFor(channels))
	channelBits := max(forLine, threadBits-planeBits-bitsFor(examples), 0)
	exampleBits := threadBits - planeBits - channelBits

	planeSteps := min(conv.CeilDiv(plane, 1<<planeBits), steps)
	tilePlane, tileExamples := planeSteps<<planeBits, steps/planeSteps<<exampleBits
	planeTiles := conv.CeilDiv(plane, tilePlane)
	return tiling{
		examples: int64(examples), channels: int64(channels), plane: int64(plane),
		tileExamples: int64(tileExamples), tilePlane: int64(tilePlane),
		planeTiles: uint32(planeTiles), channelTiles: uint32(conv.CeilDiv(channels, 1<<channelBits)),
		parts:     uint32(planeTiles * conv.CeilDiv(examples, tileExamples)),
		planeBits: int32(planeBits), channelBits: int32(channelBits),
	}
}

// tensorTiling tiles the problem's tensor, in wide packs if its planes are made of them.
func tensorTiling(p layer.Problem, steps func(packs int) int) tiling {
	examples, plane := p.Planes()
	pack := wideBytes / p.Type.Size()
	if plane%pack != 0 {
		pack = 1
	}
	t := newTiling(examples, p.C, plane/pack, lineBytes/p.Type.Size()/pack, steps(p.Len()/pack))
	if pack > 1 {
		t.wide = 1
	}
	return t
}

func (a channelArgs) launch(t kernel.Target) launch {
	a.blocks = gridFor(int(a.tiling.parts)*int(a.tiling.channelTiles), t)
	return launch{a.blocks, kernel.Args(&a)}
}

func mapLaunches(p layer.Problem, t kernel.Target) []launch {
	return []launch{channelArgs{tiling: tensorTiling(p, func(int) int { return mapSteps })}.launch(t)}
}

func reduceTiling(p layer.Problem, t kernel.Target) tiling {
	return tensorTiling(p, func(packs int) int {
		return min(max(packs/(threads*reduceBlocksPerUnit*max(t.ComputeUnits, 1)), minReduceSteps), maxReduceSteps)
	})
}

func reduceWorkspace(p layer.Problem, t kernel.Target) int {
	if parts := int(reduceTiling(p, t).parts); parts > 1 {
		return p.C * parts * partialElements * p.Type.Size()
	}
	return 0
}

func reduceLaunches(p layer.Problem, t kernel.Target) []launch {
	args := channelArgs{tiling: reduceTiling(p, t)}
	launches := []launch{args.launch(t)}
	if parts := int(args.tiling.parts); parts > 1 {
		args.tiling, args.gathers = newTiling(1, p.C, parts, 1, parts), 1
		launches = append(launches, args.launch(t))
	}
	return launches
}
