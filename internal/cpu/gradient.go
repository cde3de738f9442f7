package cpu

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/parallel"
	"github.com/pkg/errors"
)

const (
	maskBits = 64
	// streamChunk is the elements in a task of a pass that only streams through memory.
	streamChunk = 1 << 15
)

// SaveSigns sets bit i%64 of mask[i/64] to the sign bit of y[i].
func SaveSigns[T conv.Float](mask []uint64, y []T) error {
	if len(mask) != conv.CeilDiv(len(y), maskBits) {
		return errors.Errorf("a mask of %d words does not fit %d elements", len(mask), len(y))
	}
	return inChunks(len(y), func(lo, hi int) {
		clear(mask[lo/maskBits : conv.CeilDiv(hi, maskBits)])
		for i := lo; i < hi; i++ {
			mask[i/maskBits] |= math.Float64bits(float64(y[i])) >> 63 << (i % maskBits)
		}
	})
}

// ScaleSigned sets dst to src, times the slope where the bit from SaveSigns is set. dst may be src.
func ScaleSigned[T conv.Float](dst, src []T, mask []uint64, slope float64) error {
	if len(dst) != len(src) || len(mask) != conv.CeilDiv(len(src), maskBits) {
		return errors.Errorf("cannot scale %d elements into %d by a mask of %d words", len(src), len(dst), len(mask))
	}
	factors := [2]T{1, T(slope)}
	return inChunks(len(src), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			dst[i] = src[i] * factors[mask[i/maskBits]>>(i%maskBits)&1]
		}
	})
}

// ChannelSums sums y, which is [batch, len(sums), rest], over its first and last axes.
func ChannelSums[T conv.Float](sums, y []T, batch int) error {
	channels := len(sums)
	if batch < 1 || channels < 1 || len(y)%(batch*channels) != 0 {
		return errors.Errorf("%d elements are not a batch of %d with %d channels", len(y), batch, channels)
	}
	rest := len(y) / (batch * channels)
	perTask := 1 + streamChunk/max(batch*rest, 1)
	return parallel.For(conv.CeilDiv(channels, perTask), func(task int) {
		for c := task * perTask; c < min((task+1)*perTask, channels); c++ {
			var sum float64
			for n := range batch {
				for _, v := range y[(n*channels+c)*rest:][:rest] {
					sum += float64(v)
				}
			}
			sums[c] = T(sum)
		}
	})
}

func inChunks(n int, do func(lo, hi int)) error {
	return parallel.For(conv.CeilDiv(n, streamChunk), func(task int) {
		do(task*streamChunk, min((task+1)*streamChunk, n))
	})
}
