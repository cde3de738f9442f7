package window

import (
	"sync"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/parallel"
	"github.com/findconv/findconv/internal/window"
)

// windows runs max pooling and its gradients.
type windows[T conv.Float] struct {
	kernels *simd.Kernels[T]
	window.Problem
}

// box is a span on each axis.
type box [3]span

func whole(size conv.Axes) box { return box{{0, size[0]}, {0, size[1]}, {0, size[2]}} }

func indexOf(d, h, w int, size conv.Axes) int { return (d*size[1]+h)*size[2] + w }

// scratch is a thread's memory. What assembly is given cannot live on the stack.
type scratch struct{ taps []simd.Tap }

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// bandWork holds the arguments of a run. Unlike a closure, it need not be allocated.
type bandWork interface {
	Do(planes span, band box, s *scratch)
}

// eachBand shares out planes of a size: several to a task, or else bands along the first
// axis that is longer than 1. Either way, a task's inputs are contiguous, and so are its outputs.
func eachBand[T conv.Float, W bandWork](p *windows[T], limit parallel.Limit, size conv.Axes, work W) error {
	axis := 0
	for axis < len(size)-1 && p.In[axis] == 1 && p.Out[axis] == 1 {
		axis++
	}
	planes := newCut(p.N*p.C, taskElements/p.In.Volume())
	bands := newCut(size[axis], taskElements*size[axis]/p.In.Volume())
	tasks := planes.pieces() * bands.pieces()
	return parallel.Run(limit, tasks, banded[W]{work, whole(size), axis, planes, bands})
}

type banded[W bandWork] struct {
	work          W
	plane         box
	axis          int
	planes, bands cut
}

func (b *banded[W]) Do(mine parallel.Tasks) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	for task := range mine.All {
		band := b.plane
		band[b.axis] = b.bands.piece(task % b.bands.pieces())
		b.work.Do(b.planes.piece(task/b.bands.pieces()), band, s)
	}
}

// corner returns the index in its plane at which an output's window would start, padding or not.
func (p *windows[T]) corner(d, h, w int) int {
	return indexOf(d*p.Stride[0]-p.Pad[0], h*p.Stride[1]-p.Pad[1], w*p.Stride[2]-p.Pad[2], p.In)
}

// clip returns the taps of the first output's window that are inside the tensor, and
// the outputs from there on that have the same.
func (p *windows[T]) clip(axis int, outputs span) (taps, alike span) {
	taps.lo, taps.hi = p.Inside(axis, outputs.lo)
	// reaching returns the first output whose tap is at or past an input.
	reaching := func(tap, input int) int {
		return conv.CeilDiv(input+p.Pad[axis]-tap*p.Dilation[axis], p.Stride[axis])
	}
	outputs.hi = min(outputs.hi, reaching(taps.hi-1, p.In[axis]))
	if taps.lo > 0 {
		outputs.hi = min(outputs.hi, reaching(taps.lo-1, 0))
	}
	return taps, outputs
}

// offset returns the distance from a window's corner to a tap.
func (p *windows[T]) offset(d, h, w int) int {
	return indexOf(d*p.Dilation[0], h*p.Dilation[1], w*p.Dilation[2], p.In)
}

// eachAlike cuts the outputs, from an axis on, into boxes whose windows are clipped alike.
func (p *windows[T]) eachAlike(axis int, taps, outputs box, do func(taps, outputs box)) {
	if axis == len(outputs) {
		do(taps, outputs)
		return
	}
	for rest := outputs[axis]; rest.len() > 0; rest.lo = outputs[axis].hi {
		taps[axis], outputs[axis] = p.clip(axis, rest)
		p.eachAlike(axis+1, taps, outputs, do)
	}
}

// listTaps appends each tap's distance from the first, and its place in the window.
func (p *windows[T]) listTaps(list []simd.Tap, taps box) []simd.Tap {
	first := p.offset(taps[0].lo, taps[1].lo, taps[2].lo)
	for d := taps[0].lo; d < taps[0].hi; d++ {
		for h := taps[1].lo; h < taps[1].hi; h++ {
			for w := taps[2].lo; w < taps[2].hi; w++ {
				list = append(list, simd.Tap{Offset: p.offset(d, h, w) - first, Place: indexOf(d, h, w, p.Window)})
			}
		}
	}
	return list
}

func (p *windows[T]) maxPool(a call) error {
	return eachBand(p, a.limit, p.Out, pooling[T]{p, a.WindowArgs})
}

type pooling[T conv.Float] struct {
	*windows[T]
	driver.WindowArgs
}

func (p pooling[T]) Do(planes span, band box, s *scratch) {
	x, y := driver.Elements[T](p.Inputs[0]), driver.Elements[T](p.Outputs[0])
	places := driver.Elements[uint16](p.Outputs[1])
	p.eachAlike(0, box{}, band, func(taps, outputs box) {
		s.taps = p.listTaps(s.taps[:0], taps)
		first := planes.lo*p.In.Volume() + p.offset(taps[0].lo, taps[1].lo, taps[2].lo)
		pool := simd.Pool[T]{
			Taps:      s.taps,
			Count:     conv.Axes{planes.len(), outputs[1].len(), outputs[2].len()},
			SrcStride: conv.Axes{p.In.Volume(), p.Stride[1] * p.In[2], p.Stride[2]},
			DstStride: conv.Axes{p.Out.Volume(), p.Out[2], 1},
		}
		for d := outputs[0].lo; d < outputs[0].hi; d++ {
			to := planes.lo*p.Out.Volume() + indexOf(d, outputs[1].lo, outputs[2].lo, p.Out)
			pool.Dst, pool.Places, pool.Src = y[to:], places[to:], x[first+p.corner(d, outputs[1].lo, outputs[2].lo):]
			p.kernels.MaxPool(pool)
		}
	})
}

// covering returns the outputs whose windows meet a box of inputs.
func (p *windows[T]) covering(inputs box) (outputs box) {
	for axis, s := range inputs {
		outputs[axis] = span{
			conv.CeilDiv(max(s.lo+p.Pad[axis]-p.Extent(axis)+1, 0), p.Stride[axis]),
			min(conv.CeilDiv(s.hi+p.Pad[axis], p.Stride[axis]), p.Out[axis]),
		}
	}
	return outputs
}

// maxPoolGradient gives each task a piece of dx, to which it adds what lands there.
func (p *windows[T]) maxPoolGradient(a call) error {
	return eachBand(p, a.limit, p.In, unpooling[T]{p, a.WindowArgs})
}

type unpooling[T conv.Float] struct {
	*windows[T]
	driver.WindowArgs
}

func (p unpooling[T]) Do(planes span, band box, s *scratch) {
	dy, dx := driver.Elements[T](p.Inputs[0]), driver.Elements[T](p.Outputs[0])
	places := driver.Elements[uint16](p.Inputs[1])
	s.taps = p.listTaps(s.taps[:0], whole(p.Window))
	taps, inVolume, outVolume := s.taps, p.In.Volume(), p.Out.Volume()
	outputs := p.covering(band)
	start, size := indexOf(band[0].lo, band[1].lo, band[2].lo, p.In), band[0].len()*band[1].len()*band[2].len()
	rows := slab[T]{taps: taps, width: outputs[2].len(), step: p.Stride[2], rowStep: p.Stride[1] * p.In[2]}
	count := outputs[1].len() * rows.width
	for plane := planes.lo; plane < planes.hi; plane++ {
		piece := dx[plane*inVolume+start:][:size]
		clear(piece)
		for d := outputs[0].lo; d < outputs[0].hi && count > 0; d++ {
			from := plane*outVolume + indexOf(d, outputs[1].lo, outputs[2].lo, p.Out)
			corner := p.corner(d, outputs[1].lo, outputs[2].lo) - start
			rows.scatter(piece, dy[from:][:count], places[from:][:count], corner)
		}
	}
}

func (p *windows[T]) maxPoolGather(a call) error {
	return eachBand(p, a.limit, p.Out, gathering[T]{p, a.WindowArgs})
}

type gathering[T conv.Float] struct {
	*windows[T]
	driver.WindowArgs
}

func (p gathering[T]) Do(planes span, band box, s *scratch) {
	x, y := driver.Elements[T](p.Inputs[0]), driver.Elements[T](p.Outputs[0])
	places := driver.Elements[uint16](p.Inputs[1])
	s.taps = p.listTaps(s.taps[:0], whole(p.Window))
	for plane := planes.lo; plane < planes.hi; plane++ {
		for d := band[0].lo; d < band[0].hi; d++ {
			for h := band[1].lo; h < band[1].hi; h++ {
				to, from := plane*p.Out.Volume()+indexOf(d, h, 0, p.Out), plane*p.In.Volume()+p.corner(d, h, 0)
				for w := band[2].lo; w < band[2].hi; w++ {
					y[to+w] = x[from+w*p.Stride[2]+s.taps[places[to+w]].Offset]
				}
			}
		}
	}
}

// slab is rows of outputs, and the steps between their windows.
type slab[T conv.Float] struct {
	taps                 []simd.Tap
	width, step, rowStep int
}

// scatter adds each dy at its place from its window's corner, if that is inside dx.
// Inlined, its loop would run out of registers.
//
//go:noinline
func (s *slab[T]) scatter(dx, dy []T, places []uint16, corner int) {
	taps, step, left := s.taps, s.step, s.width
	places = places[:len(dy)]
	for i, v := range dy {
		if at := corner + taps[places[i]].Offset; uint(at) < uint(len(dx)) {
			dx[at] += v
		}
		corner += step
		left--
		if left == 0 {
			corner, left = corner+s.rowStep-s.width*step, s.width
		}
	}
}
