package stencil

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
)

// This file has LaneWindow's moves for a channels-last tensor, whose vectors need no transposing.

// pixelStride returns the distance between the tensor's pixels.
func (w *LaneWindow[T]) pixelStride() int { return w.Groups * w.Channels }

// eachPlane visits where each plane of a view starts in the tensor, from its first channel, and in the window.
func (w *LaneWindow[T]) eachPlane(v View, visit func(tensor, window int)) {
	extent, pitch := v.Valid.Extent(), w.Pitch(w.Lanes)
	if extent.Volume() == 0 {
		return
	}
	for i := range v.Images {
		for d := range extent[0] {
			pixel := (v.Image+i)*w.Size.Volume() + v.start + d*w.Skip[0]*w.Size[1]*w.Size[2]
			visit(pixel*w.pixelStride(), (i*w.Extent[0]+d)*pitch[0]+grid.Dot(v.Valid.Lo, pitch))
		}
	}
}

// plane describes the copy of a plane of a view from the tensor to the window.
func (w *LaneWindow[T]) plane(v View, channels int) simd.Vectors[T] {
	extent := v.Valid.Extent()
	return simd.Vectors[T]{
		Lines: extent[1], Points: extent[2], Width: channels,
		DstLine: w.Extent[2] * w.Lanes, DstPoint: w.Lanes,
		SrcLine: w.Skip[1] * w.Size[2] * w.pixelStride(), SrcPoint: w.pixelStride(),
	}
}

func (w *LaneWindow[T]) gatherPixels(dst, src []T, v View, channels int) {
	plane := w.plane(v, channels)
	w.eachPlane(v, func(tensor, window int) {
		plane.Dst, plane.Src = dst[window:], src[tensor:]
		w.k.MoveVectors(plane)
	})
}

func (w *LaneWindow[T]) scatterPixels(dst, src []T, v View, first, channels int, e *Epilogue[T]) {
	plane := w.plane(v, channels)
	plane.DstLine, plane.DstPoint, plane.SrcLine, plane.SrcPoint =
		plane.SrcLine, plane.SrcPoint, plane.DstLine, plane.DstPoint
	w.eachPlane(v, func(tensor, window int) {
		plane.Dst, plane.Src = dst[tensor:], src[window:]
		e.FinishVectors(w.k, plane, first)
	})
}

func (w *LaneWindow[T]) expectPixels(l *simd.Lookahead, tensor []T, v View, channels int) {
	plane := w.plane(v, channels)
	w.eachPlane(v, func(start, _ int) {
		for line := range plane.Lines {
			simd.Expect(l, tensor[start+line*plane.SrcLine:], plane.Points, channels, plane.SrcPoint)
		}
	})
}

// FinishVectors copies sums, and applies the epilogue on the way. Their lanes are channels, from the first on.
func (e *Epilogue[T]) FinishVectors(k *simd.Kernels[T], sums simd.Vectors[T], first int) {
	switch {
	case e.Bias:
		k.ActivateVectors(sums, e.Biases[first:], e.slope())
	case e.Rectify:
		k.ActivateVectors(sums, noBias[T](), e.slope())
	default:
		k.MoveVectors(sums)
	}
}

var zeros [simd.MaxLanes]float64

func noBias[T conv.Float]() []T { return driver.Elements[T](driver.HostBuffer(zeros[:])) }
