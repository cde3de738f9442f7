package layers

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/layer"
)

// elements runs the kinds that treat all elements alike.
type elements[T conv.Float] struct {
	kernels *simd.Kernels[T]
	layer.Problem
}

func (e *elements[T]) each(a call, do func(span)) error {
	return newCut(e.Len(), taskElements).each(a.limit, do)
}

func (*elements[T]) values(b driver.Buffer, s span) []T { return driver.Elements[T](b)[s.lo:s.hi] }

func words(mask driver.Buffer, s span) []uint64 {
	return driver.Elements[uint64](mask)[s.lo/simd.MaskBits : conv.CeilDiv(s.hi, simd.MaskBits)]
}

func (e *elements[T]) add(a call) error {
	return e.each(a, func(s span) {
		e.kernels.Add(e.values(a.Outputs[0], s), e.values(a.Inputs[0], s), e.values(a.Inputs[1], s))
	})
}

func (e *elements[T]) rectify(a call) error {
	return e.each(a, func(s span) {
		e.kernels.Rectify(e.values(a.Outputs[0], s), e.values(a.Inputs[0], s), words(a.Outputs[1], s), T(e.Factor))
	})
}

func (e *elements[T]) signs(a call) error {
	return e.each(a, func(s span) { e.kernels.Signs(e.values(a.Inputs[0], s), words(a.Outputs[0], s)) })
}

func (e *elements[T]) choose(a call) error {
	return e.each(a, func(s span) {
		e.kernels.Select(e.values(a.Outputs[0], s), e.values(a.Inputs[0], s), words(a.Inputs[1], s), T(e.Factor), T(e.Otherwise))
	})
}

func (e *elements[T]) draw(a call) error {
	key, odds := layer.Noise(a.Seed, 0), e.Odds()
	return e.each(a, func(s span) {
		mask := words(a.Outputs[0], s)
		for i := range mask {
			mask[i] = drawWord(key, uint64(s.lo/simd.MaskBits+i), odds)
		}
		mask[len(mask)-1] &= math.MaxUint64 >> (len(mask)*simd.MaskBits - s.len())
	})
}

// drawWord compares 64 numbers with the odds at once, from the highest digit down.
// About half the digits settle them all.
func drawWord(key, word, odds uint64) uint64 {
	below := -(odds >> layer.Digits)
	for digit, level := layer.Digits-1, ^below; digit >= 0 && level != 0; digit-- {
		theirs, ours := layer.Noise(key, word*layer.Digits+uint64(digit)), -(odds >> digit & 1)
		below |= level & ours &^ theirs
		level &^= ours ^ theirs
	}
	return below
}
