package simd

import "github.com/findconv/findconv/internal/conv"

// Vectors pairs lines of points in two arrays. Each point has one vector, or the first Width elements of one.
type Vectors[T conv.Float] struct {
	Dst, Src             []T
	Lines, Points, Width int
	DstLine, DstPoint    int
	SrcLine, SrcPoint    int
}

type vectorsRoutine[T conv.Float] func(dst, src, bias *T, lines, points, dstLine, dstPoint, srcLine, srcPoint int,
	slope T)

// MoveVectors copies the vectors, of which there must be no more than fit the cache.
func (k *Kernels[T]) MoveVectors(v Vectors[T]) {
	if k.asm != nil && v.Width == k.Lanes {
		v.call(k.asm.moveVectors, nil, 0)
		return
	}
	for line := range v.Lines {
		k.Copy(v.line(line))
	}
}

// ActivateVectors is MoveVectors that adds a bias to each lane, and multiplies by a slope where that is negative.
func (k *Kernels[T]) ActivateVectors(v Vectors[T], bias []T, slope T) {
	bias = bias[:v.Width]
	if k.asm != nil && v.Width == k.Lanes {
		v.call(k.asm.activateVectors, &bias[0], slope)
		return
	}
	for line := range v.Lines {
		r := v.line(line)
		for point := range r.Count {
			dst, src := r.Dst[point*r.DstStride:][:len(bias)], r.Src[point*r.SrcStride:][:len(bias)]
			for i, b := range bias {
				dst[i] = rectify(src[i]+b, slope)
			}
		}
	}
}

func (v *Vectors[T]) line(i int) Rows[T] {
	return Rows[T]{v.Dst[i*v.DstLine:], v.Src[i*v.SrcLine:], v.DstPoint, v.SrcPoint, v.Points, v.Width}
}

func (v *Vectors[T]) call(routine vectorsRoutine[T], bias *T, slope T) {
	_ = v.Dst[(v.Lines-1)*v.DstLine+(v.Points-1)*v.DstPoint+v.Width-1]
	_ = v.Src[(v.Lines-1)*v.SrcLine+(v.Points-1)*v.SrcPoint+v.Width-1]
	routine(&v.Dst[0], &v.Src[0], bias, v.Lines, v.Points, v.DstLine, v.DstPoint, v.SrcLine, v.SrcPoint, slope)
}
