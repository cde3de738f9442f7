package unfold

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/parallel"
)

// sweep passes over a whole tensor. It clears it if asked, and then applies an epilogue, which may be idle.
type sweep[T conv.Float] struct {
	k                *simd.Kernels[T]
	data             []T
	channels, volume int
	clears           bool
	epilogue         stencil.Epilogue[T]
}

// sweepChunk is the elements of one unit.
const sweepChunk = 4096

func sweepCycles[T conv.Float](elements int) float64 {
	return float64(cost.BytesOf[T](elements)) * cost.CyclesPerUnexpectedByte
}

func (s sweep[T]) run(limit parallel.Limit) error {
	if !s.clears && s.epilogue.Idle() {
		return nil
	}
	return work.Each(limit, conv.CeilDiv(len(s.data), sweepChunk), sweepCycles[T](len(s.data)), s)
}

func (s sweep[T]) Do(unit int) {
	first, end := unit*sweepChunk, min((unit+1)*sweepChunk, len(s.data))
	if s.clears {
		clear(s.data[first:end])
	}
	for plane := first / s.volume; plane*s.volume < end && !s.epilogue.Idle(); plane++ {
		s.epilogue.Finish(s.k, s.data[max(plane*s.volume, first):min((plane+1)*s.volume, end)], plane%s.channels)
	}
}
