package winograd

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
)

// fillMaps makes the magnitude maps of a tensor that has so many channels to a group.
func (s *screen[T]) fillMaps(t *stencil.Tensors[T], maps, tensor []T, channels int, size conv.Axes) error {
	pixels := size.Volume()
	pieces := grid.Cut(pixels, pixelsPerUnit/2, s.k.Lanes)
	cycles := float64(cost.BytesOf[T](len(tensor))) * cost.CyclesPerExpectedByte
	fill := mapPiece[T]{s.k, maps, tensor, channels, pixels, pieces}
	if s.ChannelsLast {
		return work.Run(t.Limit, s.foldingJob(cycles), foldedPiece[T]{fill, s})
	}
	return work.Each(t.Limit, s.N*s.Groups*pieces.Count, cycles, fill)
}

type mapPiece[T conv.Float] struct {
	k                *simd.Kernels[T]
	maps, tensor     []T
	channels, pixels int
	pieces           grid.Blocks
}

func (m mapPiece[T]) Do(unit int) {
	start := unit / m.pieces.Count * m.pixels
	first, width := m.pieces.At(unit % m.pieces.Count)
	m.k.Greatest(m.maps[start+first:][:width], m.tensor[start*m.channels+first:], m.channels, m.pixels)
}

// A channels-last source is mapped this many pixels at a time.
const foldedPixels = 128

var foldedTiles = []int{foldedPixels * simd.MaxLanes, foldedPixels * simd.MaxLanes}

func (s *screen[T]) foldingJob(cycles float64) work.Job {
	units := s.N * s.Groups * conv.CeilDiv(s.Source.Volume(), foldedPixels)
	return work.Job{Units: units, Cycles: cycles, Tiles: foldedTiles}
}

// foldedPiece is mapPiece for a channels-last source. It folds each pixel into one vector, and
// transposes those, so that the rest is as for a tensor with a channel for each lane.
type foldedPiece[T conv.Float] struct {
	mapPiece[T]
	screen *screen[T]
}

func (m foldedPiece[T]) Work(tiles work.Tiles[T], thread *work.Thread) {
	s, folded, planes := m.screen, tiles[0], tiles[1]
	pieces, stride := conv.CeilDiv(m.pixels, foldedPixels), s.Groups*m.channels
	for unit := range thread.Units {
		plane, first := unit/pieces, unit%pieces*foldedPixels
		image, group, count := plane/s.Groups, plane%s.Groups, min(foldedPixels, m.pixels-first)
		m.k.GreatestAlong(folded, m.tensor[(image*m.pixels+first)*stride+group*m.channels:], count, stride, m.channels)
		m.k.Transpose(planes, s.laneRows, folded, s.pixelRows[:count])
		m.k.Greatest(m.maps[plane*m.pixels+first:][:count], planes, m.k.Lanes, foldedPixels)
	}
}
