package simd

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
)

// Tap is one element of a pooling window. A window's last tap has the greatest offset.
type Tap struct{ Offset, Place int }

// Pool is a box of windows, as [planes, rows, columns].
type Pool[T conv.Float] struct {
	Dst, Src []T
	Places   []uint16
	Taps     []Tap
	// From column to column, the destination's stride is 1.
	Count, DstStride, SrcStride conv.Axes
}

// poolRoutines is the generator's table for pooling. Callers keep each call short, so these kernels do not yield.
type poolRoutines[T conv.Float] struct {
	maxPool, maxPoolEven poolRoutine[T]
	weighted             [3]weightedRoutine[T] // for blocks of 1, 2 and 4 vectors
}

type poolRoutine[T conv.Float] func(
	dst, src *T, places *uint16, firstTap, lastTap *int, planes, rows, width, dstPlane, dstRow, srcPlane, srcRow int,
)

// MaxPool finds in each window the first NaN, or else the first of the greatest, and its tap's place.
func (k *Kernels[T]) MaxPool(p Pool[T]) {
	if k.asm == nil || p.SrcStride[2] > 2 && p.Count[2] > 1 {
		p.twin()
		return
	}
	last := &p.Taps[len(p.Taps)-1].Offset
	if p.last(p.SrcStride)+*last+2*k.Lanes > len(p.Src) {
		k.maxPoolNearEnd(p)
		return
	}
	routine := k.asm.pools.maxPool
	if p.SrcStride[2] == 2 {
		routine = k.asm.pools.maxPoolEven
	}
	n := p.last(p.DstStride) + 1
	routine(&p.Dst[:n][0], &p.Src[0], &p.Places[:n][0], &p.Taps[0].Offset, last,
		p.Count[0], p.Count[1], p.Count[2], p.DstStride[0], p.DstStride[1], p.SrcStride[0], p.SrcStride[1])
}

// maxPoolNearEnd halves a box until the routine, which reads past a row, keeps within the source.
func (k *Kernels[T]) maxPoolNearEnd(p Pool[T]) {
	for axis, count := range p.Count {
		if half := count / 2; half > 0 {
			rest := p
			p.Count[axis], rest.Count[axis] = half, count-half
			rest.Dst, rest.Places = p.Dst[half*p.DstStride[axis]:], p.Places[half*p.DstStride[axis]:]
			rest.Src = p.Src[half*p.SrcStride[axis]:]
			k.MaxPool(p)
			k.MaxPool(rest)
			return
		}
	}
	p.twin()
}

// last returns the offset of the box's last point.
func (p *Pool[T]) last(stride conv.Axes) int {
	return (p.Count[0]-1)*stride[0] + (p.Count[1]-1)*stride[1] + (p.Count[2]-1)*stride[2]
}

func (p *Pool[T]) twin() {
	for plane := range p.Count[0] {
		for row := range p.Count[1] {
			to, from := plane*p.DstStride[0]+row*p.DstStride[1], plane*p.SrcStride[0]+row*p.SrcStride[1]
			for i := range p.Count[2] {
				p.Dst[to+i], p.Places[to+i] = greatest(p.Src[from+i*p.SrcStride[2]:], p.Taps)
			}
		}
	}
}

func greatest[T conv.Float](window []T, taps []Tap) (T, uint16) {
	best, place := window[taps[0].Offset], taps[0].Place
	for _, tap := range taps[1:] {
		if v := window[tap.Offset]; !(v <= best) && !math.IsNaN(float64(best)) {
			best, place = v, tap.Place
		}
	}
	return best, uint16(place)
}
