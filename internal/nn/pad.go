package nn

import (
	"slices"

	"github.com/findconv/findconv/internal/ir"
)

// PadMode is what lies beyond a tensor's edge.
type PadMode uint8

// The modes, with what each makes of 1 2 3.
const (
	PadConstant  PadMode = iota // v v 1 2 3 v v
	PadReflect                  // 3 2 1 2 3 2 1
	PadReplicate                // 1 1 1 2 3 3 3
	PadWrap                     // 2 3 1 2 3 1 2
)

// Pad adds so many elements at the start and the end of each axis, or crops for a negative amount. The result
// must not be empty. Only PadConstant reads the value. Reflecting and wrapping repeat as often as it takes.
//
// As in PyTorch, PadWrap wraps what cropping leaves, which must not be empty, and the others pad before they crop.
func Pad(x *ir.Value, start, end []int, mode PadMode, value float64) *ir.Value {
	if mode == PadConstant {
		return padConstant(x, start, end, value)
	}
	sizes := make([]int, len(x.Shape))
	for axis, size := range x.Shape {
		sizes[axis] = start[axis] + size + end[axis]
	}
	return eachAxis(x, sizes, func(x *ir.Value, axis int) *ir.Value {
		if start[axis] <= 0 && end[axis] <= 0 {
			return x.Slice(axis, -start[axis], sizes[axis], 1)
		}
		taps := make([]ir.Tap, sizes[axis])
		for i := range taps {
			taps[i] = ir.Tap{Index: mode.source(i-start[axis], x.Shape[axis], start[axis], end[axis]), Weight: 1}
		}
		return x.Resample(axis, slices.Collect(slices.Chunk(taps, 1)))
	})
}

// source returns the element that stands at i, which may be outside an axis of the size.
func (m PadMode) source(i, size, start, end int) int {
	switch {
	case m == PadWrap:
		first := max(-start, 0)
		return first + modulo(i-first, size-first+min(end, 0))
	case m == PadReflect && size > 1:
		period := 2 * (size - 1)
		return min(modulo(i, period), modulo(-i, period))
	}
	return min(max(i, 0), size-1)
}

func modulo(a, b int) int { return (a%b + b) % b }

func padConstant(x *ir.Value, start, end []int, value float64) *ir.Value {
	shape, before, after := slices.Clone(x.Shape), make([]int, len(start)), make([]int, len(end))
	for axis := range shape {
		shape[axis] += start[axis] + end[axis]
	}
	for axis, size := range x.Shape {
		kept := size + min(start[axis], 0) + min(end[axis], 0)
		if kept < 1 {
			return x.Graph().Constant(value, x.Type, shape)
		}
		x = x.Slice(axis, max(-start[axis], 0), kept, 1)
		before[axis], after[axis] = max(start[axis], 0), max(end[axis], 0)
	}
	return x.Pad(before, after, value)
}

// eachAxis brings x to a shape, by a change along each axis in turn. The axes that shrink go first and
// those that grow last, so that the last axis, which is the slowest to work along, meets the fewest elements.
func eachAxis(x *ir.Value, shape []int, change func(x *ir.Value, axis int) *ir.Value) *ir.Value {
	var shrinking, growing []int
	for axis, size := range shape {
		if size <= x.Shape[axis] {
			shrinking = append(shrinking, axis)
		} else {
			growing = slices.Insert(growing, 0, axis)
		}
	}
	for _, axis := range slices.Concat(shrinking, growing) {
		x = change(x, axis)
	}
	return x
}
