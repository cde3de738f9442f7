package cpu

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// frame is the box of an image tensor that a slab of cells needs.
type frame struct {
	size   conv.Axes // of the tensor's images
	images int
	extent conv.Axes
	// Point i of the frame of cell c is point c·step + shift + i·skip of the image.
	step, shift, skip conv.Axes
}

// sourceFrame covers all that the taps reach, leaving out the rows and planes between.
func (s *stencil) sourceFrame(b slab) frame {
	f := frame{size: s.source, images: b.images, step: s.step, skip: ones}
	for axis, taps := range s.taps {
		lo, hi := taps[0].shift, taps[len(taps)-1].shift
		f.shift[axis] = min(lo, hi)
		if axis < 2 {
			f.skip[axis] = s.step[axis]
			for i := 1; i < len(taps) && f.skip[axis] > 1; i++ {
				f.skip[axis] = conv.GCD(f.skip[axis], taps[i].shift-lo)
			}
		}
		f.extent[axis] = ((b.extent[axis]-1)*s.step[axis]+max(lo, hi)-min(lo, hi))/f.skip[axis] + 1
	}
	return f
}

// resultFrame covers every phase of the cells.
func (s *stencil) resultFrame(b slab) frame {
	return frame{size: s.result, images: b.images, extent: scaled(b.extent, s.phases), step: s.phases, skip: ones}
}

// points returns the frame's points, or too many for any tile if they would overflow.
func (f frame) points() int {
	return int(min(times(f.images, f.extent[0], f.extent[1], f.extent[2]), maxTileBytes))
}

// pitch returns the distances in a window of the frame that holds a vector at each point.
func (f frame) pitch(lanes int) conv.Axes {
	return conv.Axes{f.extent[1] * f.extent[2] * lanes, f.extent[2] * lanes, lanes}
}

// held returns the most points of an image that the frame holds.
func (f frame) held() (extent conv.Axes) {
	for axis := range extent {
		extent[axis] = min(f.extent[axis], conv.CeilDiv(f.size[axis], f.skip[axis]))
	}
	return extent
}

// runs returns how a box of points falls into runs that are contiguous in the image.
func (f *frame) runs(extent conv.Axes) (count conv.Axes, length int) {
	count, length = conv.Axes{extent[0], extent[1], 1}, extent[2]
	for axis := 1; axis >= 0 && extent[axis+1] == f.size[axis+1] && f.skip[axis] == 1; axis-- {
		count[axis], length = 1, length*extent[axis]
	}
	return count, length
}

// frameCycles is the time to move one vector of channels between a tensor and a window, in the cache.
func frameCycles[T conv.Float](k *simd.Kernels[T], f frame) float64 {
	count, length := f.runs(f.held())
	scalar := 0.0
	if length < k.Lanes {
		scalar = times(length, k.Lanes) * cyclesPerScalar / 2 // a short run is scattered without vectors
	}
	return transposeCycles(k, f.images*count.Volume(), conv.RoundUp(length, max(k.Lanes/2, 1))) + float64(f.points()) + times(f.images, count.Volume())*scalar
}

// planeCycles is the time to copy one channel to a planar window, in the cache.
func planeCycles[T conv.Float](k *simd.Kernels[T], f frame) float64 {
	held := f.held()
	return times(f.images, held[0]) * copyCycles(k, held[1], held[2])
}

// frameBytes is the traffic of one channel.
func frameBytes[T conv.Float](f frame) float64 {
	count, length := f.runs(f.held())
	return runBytes[T](times(f.images, count.Volume()), length)
}

// laneWindow moves a frame between a tensor and scratch memory in which each point is
// a vector of channels.
type laneWindow[T conv.Float] struct {
	k *simd.Kernels[T]
	frame
	laneRows
	places []int // of the points that the frame holds, in the image's order
}

func newLaneWindow[T conv.Float](k *simd.Kernels[T], f frame, m laneMap) laneWindow[T] {
	volume, held := f.size.Volume(), f.held()
	w := laneWindow[T]{k, f, m.in(m.channels*volume, volume), make([]int, 0, held.Volume())}
	for at := range points(conv.Axes{}, held) {
		w.places = append(w.places, dot(at, f.pitch(m.lanes)))
	}
	return w
}

// view is a laneWindow placed over a slab.
type view struct {
	image, images int
	valid         box // the points that are not padding
	start         int // where the first of those is in an image
}

func (w *laneWindow[T]) over(b slab) view {
	var origin, first conv.Axes
	for axis := range origin {
		origin[axis] = b.origin[axis]*w.step[axis] + w.shift[axis]
	}
	valid := inside(origin, w.skip, w.extent, w.size)
	for axis := range first {
		first[axis] = origin[axis] + valid.lo[axis]*w.skip[axis]
	}
	return view{b.image, b.images, valid, indexOf(first, w.size)}
}

// padding remembers which points of some windows may not be zero.
type padding struct {
	known bool
	dirty box
}

// pad zeroes the windows, unless gathering the view will overwrite all that is not zero.
func pad[T conv.Float](windows []T, p *padding, v view) {
	if !p.known || !v.valid.contains(p.dirty) {
		clear(windows)
	}
	*p = padding{true, v.valid}
}

// eachRun visits the contiguous runs of a view: where each is in the tensor, from the
// start of its channel in the first image, and in the window.
func (w *laneWindow[T]) eachRun(v view, visit func(tensor, window int, places []int)) {
	extent := v.valid.extent()
	if slices.Contains(extent[:], 0) {
		return
	}
	count, length := w.runs(extent)
	pitch := w.pitch(w.lanes)
	for i := range v.images {
		tensor, window := (v.image+i)*w.groups*w.groupStride+v.start, i*w.extent[0]*pitch[0]+dot(v.valid.lo, pitch)
		for d := range count[0] {
			for h := range count[1] {
				visit(tensor+(d*w.skip[0]*w.size[1]+h*w.skip[1])*w.size[2], window+d*pitch[0]+h*pitch[1], w.places[:length])
			}
		}
	}
}

// expect looks ahead to a view of some channels.
func (w *laneWindow[T]) expect(l *simd.Lookahead, tensor []T, v view, set, first, channels int) {
	extent := v.valid.extent()
	if extent.Volume() == 0 {
		return
	}
	for i := range v.images {
		image := (v.image+i)*w.groups*w.groupStride + v.start
		if !w.across {
			start, _, _ := w.vector(set, first)
			expectBox(l, tensor[image+start:], channels, w.channelStride, extent, w.skip, w.size)
			continue
		}
		for channel := range channels {
			start, _, groups := w.vector(set, first+channel)
			expectBox(l, tensor[image+start:], groups, w.groupStride, extent, w.skip, w.size)
		}
	}
}

// expectBox looks ahead to a box of points, a skip apart, in each of some images.
func expectBox[T conv.Float](l *simd.Lookahead, first []T, count, stride int, extent, skip, size conv.Axes) {
	rows, width := extent[1], extent[2]
	if 2*width >= size[2] && skip[1] <= 2 {
		rows, width = 1, (rows-1)*skip[1]*size[2]+width
	}
	for at := range points(conv.Axes{}, conv.Axes{extent[0], rows, 1}) {
		simd.Expect(l, first[indexOf(scaled(at, skip), size):], count, width, stride)
	}
}

// gather fills a window, but for its padding, with the vector that starts at a channel.
func (w *laneWindow[T]) gather(dst, src []T, v view, set, channel int) {
	start, rows, _ := w.vector(set, channel)
	if w.planar() {
		w.copyPlanes(dst, src[start:], v)
		return
	}
	w.eachRun(v, func(tensor, window int, places []int) {
		w.k.Transpose(dst[window:], places, src[start+tensor:], rows)
	})
}

func (w *laneWindow[T]) copyPlanes(dst, src []T, v view) {
	extent, pitch := v.valid.extent(), w.pitch(1)
	if extent.Volume() == 0 {
		return
	}
	rows := simd.Rows[T]{DstStride: pitch[1], SrcStride: w.skip[1] * w.size[2], Count: extent[1], Width: extent[2]}
	for i := range v.images {
		for d := range extent[0] {
			rows.Dst = dst[(i*w.extent[0]+d)*pitch[0]+dot(v.valid.lo, pitch):]
			rows.Src = src[(v.image+i)*w.groups*w.groupStride+v.start+d*w.skip[0]*w.size[1]*w.size[2]:]
			w.k.Copy(rows)
		}
	}
}

// scatter undoes gather, and applies the epilogue.
func (w *laneWindow[T]) scatter(dst, src []T, v view, set, channel int, e *epilogue[T]) {
	start, rows, used := w.vector(set, channel)
	first, step := set*w.channels+channel, 1
	if w.across {
		first, step = set*w.lanes*w.channels+channel, w.channels
	}
	w.eachRun(v, func(tensor, window int, places []int) {
		w.k.Transpose(dst[start+tensor:], rows[:used], src[window:], places)
		for lane := 0; lane < used && !e.idle(); lane++ {
			e.finish(w.k, dst[start+tensor+rows[lane]:][:len(places)], first+lane*step)
		}
	})
}
