package conformance

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
)

const (
	// missing is a huge value, such as marks missing data in a raster.
	missing float32 = -3.4e30
	// ordinary bounds the magnitude of every other finite value.
	ordinary = 1e6
)

// imageMask changes some elements of a pass's first operand: x, or y for backward-data.
type imageMask struct {
	name   string
	covers func(e element) bool
	value  float64 // which replaces them
	shrink bool    // they are made tiny instead
	// ignored is for backward-weights. It zeroes y wherever that meets the mask, as a masked loss does.
	// The mask must be the same in every image and channel.
	ignored bool
}

// element is a place in a batch of images.
type element struct {
	index, plane, planes int // a plane is one channel of one example
	at, size             conv.Axes
}

func firstColumns(e element) bool { return e.at[2] <= e.size[2]/3 }

func stripes(e element) bool { return e.at[2]%11 < 6 }

// corner covers the last part of each axis.
func corner(e element) bool {
	return e.at[0] >= e.size[0]/3 && e.at[1] >= e.size[1]/3 && e.at[2] >= e.size[2]/2
}

func allButOnePixel(e element) bool {
	return e.at != conv.Axes{e.size[0] / 2, e.size[1] / 2, e.size[2] / 2}
}

// smallHole is in the last half of the planes, so that few tiles meet it.
func smallHole(e element) bool { return e.plane >= e.planes/2 && e.at[1] < 3 && e.at[2] < 3 }

func oneElement(e element) bool { return e.plane == e.planes/2 && !allButOnePixel(e) }

// scattered picks a few elements, each in a channel of its own.
func scattered(e element) bool { return conv.Seeded(9, e.index) > 1-0.04/float64(e.planes) }

// planeEnds covers the first and last elements of some planes, which lie next to other rows,
// channels, groups and examples in memory, and which some taps never meet.
func planeEnds(e element) bool {
	pixel := e.index % e.size.Volume()
	return e.plane%3 == 0 && pixel == 0 || e.plane%3 == 1 && pixel == e.size.Volume()-1
}

func lastColumn(e element) bool { return e.at[2] == e.size[2]-1 }

func onePlane(e element) bool { return e.plane == e.planes/2 }

var imageMasks = []imageMask{
	{name: "zeros in the first columns", covers: firstColumns, ignored: true},
	{name: "zeros in a small hole", covers: smallHole},
	{name: "one pixel set", covers: allButOnePixel},
	{name: "the last column alone set", covers: func(e element) bool { return !lastColumn(e) }},
	{name: "tiny values in a corner", covers: corner, shrink: true},
	{name: "huge values in stripes", covers: stripes, value: float64(missing), ignored: true},
	{name: "huge values at the planes' ends", covers: planeEnds, value: float64(missing)},
	{name: "one large value", covers: oneElement, value: 50000},
	{name: "scattered infinities", covers: scattered, value: math.Inf(1)},
	{name: "infinities in the last column", covers: lastColumn, value: math.Inf(-1)},
	{name: "NaN at the planes' ends", covers: planeEnds, value: math.NaN()},
	{name: "NaN in one plane", covers: onePlane, value: math.NaN()},
}

// maskedTensors returns seeded operands with the mask on the first.
func maskedTensors[T conv.Float](p conv.Problem, m imageMask) conv.Tensors[T] {
	data, r := conv.SeededTensors[T](p), p.Pass.Operands()[0]
	channels, size := p.Images(r)
	covers := func(i int) bool {
		return m.covers(element{i, i / size.Volume(), p.N * channels, position(i, size), size})
	}
	tiny := T(0x1p-24)
	if p.Precision == conv.FP16 {
		tiny = 0x1p-10 // within its range
	}
	values := *data.Of(r)
	for i := range values {
		switch {
		case !covers(i):
		case m.shrink:
			values[i] *= tiny
		default:
			values[i] = T(m.value)
		}
	}
	// FP16 rounds a huge value to infinity, whose product with zero is NaN.
	if m.ignored && p.Pass == conv.BackwardWeights && p.Precision != conv.FP16 {
		met := pixelsMet(p.As(conv.Forward), covers)
		for i := range data.Y {
			if met[i%len(met)] {
				data.Y[i] = 0
			}
		}
	}
	return data
}

// position returns where an element of a tensor is along the last three axes.
func position(i int, size conv.Axes) conv.Axes {
	return conv.Axes{i / size[2] / size[1] % size[0], i / size[2] % size[1], i % size[2]}
}

// windowLayers has images of several tiles, and channels that fill no vector.
var windowLayers = []conv.Layer{
	{X: ints{2, 3, 9, 14}, W: ints{4, 3, 3, 3}, Pad: ints{1, 1}},
	{X: ints{2, 17, 10, 19}, W: ints{18, 17, 3, 3}, Pad: ints{1, 1}},
	{X: ints{1, 16, 8, 21}, W: ints{16, 16, 3, 3}},
	{X: ints{2, 10, 13, 14}, W: ints{6, 5, 3, 3}, Pad: ints{2, 2}, Dilation: ints{2, 2}, Groups: 2},
	{X: ints{1, 5, 12, 18}, W: ints{6, 5, 5, 5}, Pad: ints{2, 2}},
	{X: ints{1, 4, 7, 8, 13}, W: ints{5, 4, 3, 3, 3}, Pad: ints{1, 1, 1}},
	{X: ints{2, 9, 9, 3, 5}, W: ints{8, 9, 3, 1, 1}, Pad: ints{1, 0, 0}},
	{X: ints{2, 9, 61}, W: ints{8, 9, 3}, Pad: ints{1}},
	// Pointwise, strided, with few channels, depthwise, and transposed.
	{X: ints{2, 19, 5, 7}, W: ints{11, 19, 1, 1}},
	{X: ints{2, 6, 8, 10}, W: ints{5, 6, 1, 1}, Stride: ints{2, 2}},
	{X: ints{2, 9, 12, 18}, W: ints{10, 9, 3, 3}, Pad: ints{1, 1}, Stride: ints{2, 2}},
	{X: ints{1, 3, 16, 26}, W: ints{9, 3, 7, 7}, Pad: ints{3, 3}, Stride: ints{2, 2}},
	{X: ints{2, 1, 11, 21}, W: ints{9, 1, 3, 3}, Pad: ints{1, 1}},
	{X: ints{2, 10, 9, 19}, W: ints{10, 1, 3, 3}, Pad: ints{1, 1}, Groups: 10},
	{X: ints{1, 5, 13, 18}, W: ints{10, 1, 5, 5}, Pad: ints{2, 2}, Stride: ints{2, 2}, Groups: 5},
	{X: ints{2, 9, 5, 9}, W: ints{9, 5, 4, 4}, Pad: ints{1, 1}, Stride: ints{2, 2}, Transposed: true},
	// Causal: in one axis, dilated, padded on both sides or by the user, along one of several axes, and transposed.
	{X: ints{2, 9, 61}, W: ints{8, 9, 3}, Pad: ints{2}, PadEnd: ints{0}},
	{X: ints{1, 9, 90}, W: ints{8, 9, 3}, Pad: ints{8}, Dilation: ints{4}},
	{X: ints{1, 9, 61}, W: ints{8, 9, 4}},
	{X: ints{1, 9, 10, 13}, W: ints{8, 9, 3, 3}, Pad: ints{1, 2}, PadEnd: ints{1, 0}},
	{X: ints{1, 4, 7, 6, 9}, W: ints{5, 4, 3, 3, 3}, Pad: ints{2, 1, 1}, PadEnd: ints{0, 1, 1}},
	{X: ints{1, 9, 10, 13}, W: ints{9, 8, 3, 3}, Pad: ints{0, 1}, PadEnd: ints{2, 1}, Transposed: true},
}

// WindowProblems returns the problems for CheckWindows: all passes of each layer, with the
// epilogues taking turns.
func WindowProblems(t conv.Type, precision conv.Precision) []conv.Problem {
	return passesOf(windowLayers, t, precision)
}
