package simd

import "github.com/findconv/findconv/internal/conv"

// Rows pairs the rows of two arrays, which may be the same.
type Rows[T conv.Float] struct {
	Dst, Src             []T
	DstStride, SrcStride int
	Count, Width         int
}

type rowsRoutine[T conv.Float] func(dst, src *T, dstStride, dstVector, srcStride, rows, width int, u, v T)

// Copy copies the rows.
func (k *Kernels[T]) Copy(r Rows[T]) {
	if k.asm != nil {
		k.eachRow(k.asm.copy, &r, 1, 0, 0)
		return
	}
	r.twin(func(_, src T) T { return src })
}

// Deal copies the rows, with a row's vectors a distance apart in the destination.
// There must be no more than fit the cache.
func (k *Kernels[T]) Deal(r Rows[T], distance int) {
	last := (r.Width - 1) / k.Lanes
	_, _ = r.Dst[(r.Count-1)*r.DstStride+last*(distance-k.Lanes)+r.Width-1], r.Src[(r.Count-1)*r.SrcStride+r.Width-1]
	if k.asm != nil {
		k.asm.copy(&r.Dst[0], &r.Src[0], r.DstStride, distance, r.SrcStride, r.Count, r.Width, 0, 0)
		return
	}
	for row := range r.Count {
		for i := range last + 1 {
			copy(r.Dst[row*r.DstStride+i*distance:], r.Src[row*r.SrcStride:][i*k.Lanes:min((i+1)*k.Lanes, r.Width)])
		}
	}
}

// Gather copies to each row the elements that lie a step apart in the source's.
func (k *Kernels[T]) Gather(r Rows[T], step int) {
	if step == 1 {
		k.Copy(r)
		return
	}
	done := 0
	if step == 2 && k.asm != nil {
		// The routine reads past a row, so it leaves any that is near the array's end.
		fast := r
		for fast.Count > 0 && (fast.Count-1)*r.SrcStride+2*(r.Width+k.Lanes) > len(r.Src) {
			fast.Count--
		}
		k.eachRow(k.asm.copyEven, &fast, step, 0, 0)
		done = fast.Count
	}
	for row := done; row < r.Count; row++ {
		dst, src := r.Dst[row*r.DstStride:][:r.Width], r.Src[row*r.SrcStride:]
		for i := range dst {
			dst[i] = src[i*step]
		}
	}
}

// Scatter copies each row to the elements that lie a step apart in the destination's.
func (k *Kernels[T]) Scatter(r Rows[T], step int) {
	if step == 1 {
		k.Copy(r)
		return
	}
	for row := range r.Count {
		dst := r.Dst[row*r.DstStride:]
		for i, v := range r.Src[row*r.SrcStride:][:r.Width] {
			dst[i*step] = v
		}
	}
}

// Blend sets dst to alpha·src + beta·dst. With a beta of 0, dst is not read.
func (k *Kernels[T]) Blend(r Rows[T], alpha, beta T) {
	switch {
	case k.asm != nil && beta == 0:
		k.eachRow(k.asm.scale, &r, 1, alpha, 0)
	case k.asm != nil:
		k.eachRow(k.asm.blend, &r, 1, alpha, beta)
	case beta == 0:
		r.twin(func(_, src T) T { return alpha * src })
	default:
		r.twin(func(dst, src T) T { return alpha*src + beta*dst })
	}
}

// Activate sets dst to src + bias, times the slope where that is negative.
func (k *Kernels[T]) Activate(r Rows[T], bias, slope T) {
	if k.asm != nil {
		k.eachRow(k.asm.activate, &r, 1, bias, slope)
		return
	}
	r.twin(func(_, src T) T { return rectify(src+bias, slope) })
}

func rectify[T conv.Float](v, slope T) T {
	if v < 0 {
		return v * slope
	}
	return v
}

func (k *Kernels[T]) eachRow(routine rowsRoutine[T], r *Rows[T], srcStep int, u, v T) {
	if r.Count <= 0 || r.Width <= 0 {
		return
	}
	_, _ = r.Dst[(r.Count-1)*r.DstStride+r.Width-1], r.Src[(r.Count-1)*r.SrcStride+(r.Width-1)*srcStep]
	most := vectorsPerCall * k.Lanes
	if r.Count*r.Width <= most {
		routine(&r.Dst[0], &r.Src[0], r.DstStride, k.Lanes, r.SrcStride, r.Count, r.Width, u, v)
		return
	}
	for row, rows := 0, max(most/r.Width, 1); row < r.Count; row += rows {
		for i := 0; i < r.Width; i += most {
			routine(&r.Dst[row*r.DstStride+i], &r.Src[row*r.SrcStride+i*srcStep],
				r.DstStride, k.Lanes, r.SrcStride, min(rows, r.Count-row), min(most, r.Width-i), u, v)
			yield()
		}
	}
}

func (r *Rows[T]) twin(compute func(dst, src T) T) {
	for row := range r.Count {
		dst, src := r.Dst[row*r.DstStride:][:r.Width], r.Src[row*r.SrcStride:][:r.Width]
		for i := range dst {
			dst[i] = compute(dst[i], src[i])
		}
	}
}
