package importer

import (
	"slices"

	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/pkg/errors"
)

func init() {
	register(map[string]operator{
		"Identity": func(n *node) *ir.Value { return n.maybeEmpty(0) },
		"Dropout":  dropout, "Reshape": reshape, "Flatten": flatten, "Squeeze": squeeze, "Unsqueeze": unsqueeze,
		"Transpose": transpose, "Expand": expand, "Tile": tile,
		"DepthToSpace": depthToSpace, "SpaceToDepth": spaceToDepth,
	})
}

func dropout(n *node) *ir.Value {
	x := n.maybeEmpty(0)
	if n.number(2, 0) != 0 && n.number(1, 0.5) != 0 {
		check(errors.Wrap(ErrUnsupported, "training mode"))
	}
	mask := Value{file.Bool, x.Filled(1)}
	if n.opset < 10 {
		mask.Dtype = n.dtype
	}
	n.more = []Value{mask}
	return x
}

func reshape(n *node) *ir.Value {
	x, given := n.maybeEmpty(0), n.list("shape", 5, 1)
	shape, free := slices.Clone(given), -1
	for axis, size := range shape {
		switch {
		case size == 0 && !n.flag("allowzero", false):
			require(axis < len(x.Shape), "the shape %v copies an axis that %v does not have", given, x.Shape)
			shape[axis] = x.Shape[axis]
		case size == -1 && free < 0:
			shape[axis], free = 1, axis
		}
	}
	n.checkSize(shape)
	if free >= 0 {
		shape[free] = x.Size() / max(ir.Size(shape), 1)
	}
	require(ir.Size(shape) == x.Size(), "%v cannot be reshaped to %v", x.Shape, given)
	return x.Reshape(shape...)
}

func flatten(n *node) *ir.Value {
	x, axis := n.maybeEmpty(0), n.int("axis", 1)
	if axis != len(x.Shape) {
		axis = axisOf(axis, len(x.Shape))
	}
	return x.Reshape(ir.Size(x.Shape[:axis]), ir.Size(x.Shape[axis:]))
}

func squeeze(n *node) *ir.Value {
	x := n.maybeEmpty(0)
	axes := axesOf(n.list("axes", 13, 1), len(x.Shape))
	if len(axes) == 0 {
		return x.Reshape(ir.Squeeze(x.Shape)...)
	}
	var shape []int
	for axis, size := range x.Shape {
		if slices.Contains(axes, axis) {
			require(size == 1, "axis %d of %v cannot be squeezed", axis, x.Shape)
		} else {
			shape = append(shape, size)
		}
	}
	return x.Reshape(shape...)
}

func unsqueeze(n *node) *ir.Value {
	x, axes := n.maybeEmpty(0), n.list("axes", 13, 1)
	shape := slices.Clone(x.Shape)
	for _, axis := range slices.Sorted(slices.Values(axesOf(axes, len(shape)+len(axes)))) {
		shape = slices.Insert(shape, axis, 1)
	}
	return x.Reshape(shape...)
}

func transpose(n *node) *ir.Value {
	x, order := n.maybeEmpty(0), n.attribute("perm").Ints
	if len(order) == 0 {
		order = span(0, len(x.Shape))
		slices.Reverse(order)
	}
	require(len(order) == len(x.Shape), "the order %v does not fit %v", order, x.Shape)
	return x.Transpose(axesOf(order, len(x.Shape))...)
}

func expand(n *node) *ir.Value {
	x := n.maybeEmpty(0)
	shape := broadcastShape(x.Shape, n.integers(1))
	n.checkSize(shape)
	if ir.Size(shape) == 0 {
		return n.Constant(0, x.Type, shape)
	}
	return x.Broadcast(shape)
}

func tile(n *node) *ir.Value {
	x, repeats := n.maybeEmpty(0), n.integers(1)
	require(len(repeats) == len(x.Shape), "the repeats %v do not fit %v", repeats, x.Shape)
	n.checkSize(repeats)
	for axis, times := range repeats {
		one, many := slices.Insert(slices.Clone(x.Shape), axis, 1), slices.Insert(slices.Clone(x.Shape), axis, times)
		n.checkSize(ir.Squeeze(many))
		shape := slices.Clone(x.Shape)
		if shape[axis] *= times; ir.Size(shape) == 0 {
			x = n.Constant(0, x.Type, shape)
		} else {
			x = x.Reshape(one...).Broadcast(many).Reshape(shape...)
		}
	}
	return x
}

// image returns an input of four axes, their sizes, and the block's.
func (n *node) image() (x *ir.Value, batch, channels, height, width, block int) {
	x, block = n.in(0), n.int("blocksize", 0)
	require(len(x.Shape) == 4 && block > 0 && block <= x.Size(),
		"the input %v and block size %d do not fit", x.Shape, block)
	return x, x.Shape[0], x.Shape[1], x.Shape[2], x.Shape[3], block
}

func depthToSpace(n *node) *ir.Value {
	x, batch, channels, height, width, b := n.image()
	require(b <= channels && channels%(b*b) == 0, "%d channels do not make blocks of %d×%d", channels, b, b)
	channels /= b * b
	switch mode := n.text("mode", "DCR"); mode {
	case "DCR":
		x = x.Reshape(batch, b, b, channels, height, width).Transpose(0, 3, 4, 1, 5, 2)
	default:
		require(mode == "CRD", "the mode %q is unknown", mode)
		x = x.Reshape(batch, channels, b, b, height, width).Transpose(0, 1, 4, 2, 5, 3)
	}
	return x.Reshape(batch, channels, height*b, width*b)
}

func spaceToDepth(n *node) *ir.Value {
	x, batch, channels, height, width, b := n.image()
	require(height%b == 0 && width%b == 0, "%d×%d does not divide into blocks of %d", height, width, b)
	x = x.Reshape(batch, channels, height/b, b, width/b, b).Transpose(0, 3, 5, 1, 2, 4)
	return x.Reshape(batch, channels*b*b, height/b, width/b)
}
