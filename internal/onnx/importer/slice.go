package importer

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
)

func init() {
	register(map[string]operator{"Concat": concat, "Split": split, "Slice": slice, "Gather": gather, "Pad": pad})
}

func withSize(shape []int, axis, size int) []int {
	shape = slices.Clone(shape)
	shape[axis] = size
	return shape
}

func concat(n *node) *ir.Value {
	first, t := n.maybeEmpty(0), n.carrier(0)
	axis, total := axisOf(n.int("axis", 1), len(first.Shape)), 0
	var parts []*ir.Value
	for i := range n.inputs {
		part := n.convert(n.maybeEmpty(i), t)
		fits := len(part.Shape) == len(first.Shape) &&
			slices.Equal(withSize(part.Shape, axis, 0), withSize(first.Shape, axis, 0))
		require(fits, "%v and %v cannot be joined along axis %d", first.Shape, part.Shape, axis)
		total += part.Shape[axis]
		n.checkSize(withSize(first.Shape, axis, total))
		if part.Size() > 0 {
			parts = append(parts, part)
		}
	}
	if len(parts) == 0 {
		return n.Constant(0, t, withSize(first.Shape, axis, total))
	}
	return ir.Concat(axis, parts...)
}

func split(n *node) *ir.Value {
	x := n.maybeEmpty(0)
	axis, sizes := axisOf(n.int("axis", 0), len(x.Shape)), n.list("split", 13, 1)
	rest := x.Shape[axis]
	if len(sizes) == 0 {
		each := conv.CeilDiv(rest, len(n.Node.Outputs))
		for i := range n.Node.Outputs {
			sizes = append(sizes, max(min(each, rest-i*each), 0))
		}
	}
	for _, size := range sizes {
		require(size >= 0 && size <= rest, "the sizes %v do not add up to %d", sizes, x.Shape[axis])
		n.more, rest = append(n.more, Value{n.dtype, n.stride(x, axis, x.Shape[axis]-rest, size, 1)}), rest-size
	}
	require(rest == 0, "the sizes %v do not add up to %d", sizes, x.Shape[axis])
	first := n.more[0]
	n.more = n.more[1:]
	return first.Value
}

// stride takes count elements along an axis, which may be none. The step may be negative.
func (n *node) stride(x *ir.Value, axis, start, count, step int) *ir.Value {
	switch {
	case count == 0 || x.Size() == 0:
		return n.Constant(0, x.Type, withSize(x.Shape, axis, count))
	case count == 1:
		return x.Slice(axis, start, 1, 1)
	case step > 0:
		return x.Slice(axis, start, count, step)
	}
	return n.pick(x, axis, count, func(i int) int { return start + i*step })
}

// pick takes elements along an axis by index, as a view where it can.
func (n *node) pick(x *ir.Value, axis, count int, index func(i int) int) *ir.Value {
	n.checkSize(withSize(x.Shape, axis, count))
	n.spend(count)
	rows := make([][]ir.Tap, count)
	step, times := index(min(1, count-1))-index(0), count/x.Shape[axis]
	isStride, isRepeat := step > 0 || count == 1, count%x.Shape[axis] == 0
	for i := range rows {
		rows[i] = []ir.Tap{{Index: index(i), Weight: 1}}
		isStride, isRepeat = isStride && index(i) == index(0)+i*step, isRepeat && index(i) == i/times
	}
	switch {
	case isStride:
		return x.Slice(axis, index(0), count, max(step, 1))
	case isRepeat:
		return x.Repeat(axis, times)
	}
	return x.Resample(axis, rows)
}

func slice(n *node) *ir.Value {
	x := n.maybeEmpty(0)
	starts, ends := n.list("starts", 10, 1), n.list("ends", 10, 2)
	axes, steps := n.list("axes", 10, 3), n.list("", 10, 4)
	if len(axes) == 0 {
		axes = span(0, len(starts))
	}
	if len(steps) == 0 {
		steps = slices.Repeat([]int{1}, len(starts))
	}
	count := len(starts)
	require(len(ends) == count && len(axes) == count && len(steps) == count && !slices.Contains(steps, 0),
		"the starts %v, ends %v, axes %v and steps %v do not fit together", starts, ends, axes, steps)
	for i, axis := range axesOf(axes, len(x.Shape)) {
		size, step := x.Shape[axis], steps[i]
		start, end := clampIndex(starts[i], size, 0, size), clampIndex(ends[i], size, 0, size)
		length := end - start
		if step < 0 {
			start, end = clampIndex(starts[i], size, 0, size-1), clampIndex(ends[i], size, -1, size-1)
			length = min(start-end, size)
		}
		x = n.stride(x, axis, start, conv.CeilDiv(max(length, 0), max(step, -step)), step)
	}
	return x
}

func gather(n *node) *ir.Value {
	x, indices := n.maybeEmpty(0), n.maybeEmpty(1)
	axis := axisOf(n.int("axis", 0), len(x.Shape))
	size, inner, count := x.Shape[axis], ir.Size(x.Shape[axis+1:]), indices.Size()
	shape := slices.Concat(x.Shape[:axis], indices.Shape, x.Shape[axis+1:])
	n.checkSize(shape)
	resolve := func(index float64) int {
		require(index >= float64(-size) && index < float64(size), "the index %v is outside an axis of %d", index, size)
		return (int(index) + size) % size
	}
	switch {
	case ir.Size(shape) == 0:
		return n.Constant(0, x.Type, shape)
	case indices.Frozen:
		known := n.numbers(1)
		return n.pick(x, axis, count, func(i int) int { return resolve(known[i]) }).Reshape(shape...)
	}
	require(size > 0, "it picks from an empty axis")
	return n.onHost("Gather", x.Type, shape, []*ir.Value{x, indices}, func(in []reader, i int) float64 {
		return in[0]((i/inner/count*size+resolve(in[1](i/inner%count)))*inner + i%inner)
	})
}

func pad(n *node) *ir.Value {
	x, pads, mode := n.in(0), n.list("pads", 11, 1), n.text("mode", "constant")
	axes := span(0, len(x.Shape))
	if n.has(3) {
		axes = axesOf(n.integers(3), len(x.Shape))
	}
	require(len(pads) == 2*len(axes), "the pads %v do not fit %d axes", pads, len(axes))
	starts, ends, shape := make([]int, len(x.Shape)), make([]int, len(x.Shape)), slices.Clone(x.Shape)
	for i, axis := range axes {
		start, end := pads[i], pads[len(axes)+i]
		require(max(start, -start, end, -end) <= conv.MaxElements, "the pads %v are too large", pads)
		kept := x.Shape[axis] + min(start, 0) + min(end, 0)
		require(kept > 0, "the pads %v leave nothing of %v", pads, n.in(0).Shape)
		x = x.Slice(axis, max(-start, 0), kept, 1) // cropping comes first
		starts[axis], ends[axis] = max(start, 0), max(end, 0)
		shape[axis] = starts[axis] + kept + ends[axis]
		n.checkSize(shape)
	}
	if mode != "constant" {
		how, known := padModes[mode]
		require(known, "the mode %q is unknown", mode)
		for _, size := range shape {
			n.spend(size)
		}
		return nn.Pad(x, starts, ends, how, 0)
	}
	switch {
	case !n.has(2) || n.maybeEmpty(2).Size() == 0:
		return nn.Pad(x, starts, ends, nn.PadConstant, n.real("value", 0))
	case n.in(2).Frozen:
		return nn.Pad(x, starts, ends, nn.PadConstant, n.number(2, 0))
	}
	inside := nn.Pad(x.Filled(1), starts, ends, nn.PadConstant, 0)
	return inside.Select(nn.Pad(x, starts, ends, nn.PadConstant, 0), n.convert(n.in(2), x.Type).Reshape())
}

var padModes = map[string]nn.PadMode{"reflect": nn.PadReflect, "edge": nn.PadReplicate, "wrap": nn.PadWrap}
