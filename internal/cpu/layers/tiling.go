package layers

import (
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/layer"
)

const (
	// A tile's sums are kept in the tensor's type, so it has few elements of one channel.
	tileRun      = 4096
	tileExamples = 256
	// tileChannels keeps those sums in the first-level cache. Where a plane is one
	// element, a channel takes a lane and not a vector, and more fit.
	tileChannels      = 64
	denseTileChannels = 256
)

// tiling cuts [examples, channels, plane] into tiles, each for one task.
type tiling struct{ examples, channels, plane cut }

func newTiling(p layer.Problem) tiling {
	examples, plane := p.Planes()
	t := tiling{plane: newCut(plane, tileRun)}
	t.examples = newCut(examples, min(tileRun/t.plane.size, tileExamples))
	most := tileChannels
	if plane == 1 {
		most = denseTileChannels
	}
	t.channels = newCut(p.C, min(taskElements/(t.examples.size*t.plane.size), most))
	return t
}

// parts returns how many tiles a channel lies in.
func (t tiling) parts() int { return t.examples.pieces() * t.plane.pieces() }

type tile struct {
	simd.Block
	start    int // in the tensor
	channels span
	part     int
}

func (t tiling) tile(i int) tile {
	across, along := t.channels.pieces(), t.plane.pieces()
	examples, channels, plane := t.examples.piece(i/along/across), t.channels.piece(i/along%across), t.plane.piece(i%along)
	return tile{
		Block: simd.Block{
			Examples: examples.len(), Channels: channels.len(), Width: plane.len(),
			ExampleStride: t.channels.total * t.plane.total, ChannelStride: t.plane.total,
		},
		start:    (examples.lo*t.channels.total+channels.lo)*t.plane.total + plane.lo,
		channels: channels,
		part:     i/along/across*along + i%along,
	}
}
