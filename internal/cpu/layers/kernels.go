package layers

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
)

// Kernels is the inner loops at one element type.
type Kernels[T conv.Float] struct{ Lanes int }

// MaskBits is the elements that a word of a mask covers, from its lowest bit.
const MaskBits = 64

// Add sets dst to a + b.
func (k *Kernels[T]) Add(dst, a, b []T) {
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

// Rectify sets dst to src, times the factor where src < 0, and the mask to where that is.
func (k *Kernels[T]) Rectify(dst, src []T, mask []uint64, factor T) {
	clear(mask)
	for i, v := range src {
		if v < 0 {
			mask[i/MaskBits] |= 1 << (i % MaskBits)
			v *= factor
		}
		dst[i] = v
	}
}

// Signs sets the mask to the sign bits of src.
func (k *Kernels[T]) Signs(src []T, mask []uint64) {
	clear(mask)
	for i, v := range src {
		mask[i/MaskBits] |= math.Float64bits(float64(v)) >> 63 << (i % MaskBits)
	}
}

// Select sets dst to src times one factor where the mask is set, and another where it is clear.
func (k *Kernels[T]) Select(dst, src []T, mask []uint64, set, unset T) {
	factors := [2]T{unset, set}
	for i, v := range src {
		dst[i] = v * factors[mask[i/MaskBits]>>(i%MaskBits)&1]
	}
}

// Block is a box of an [examples, channels, plane] tensor.
type Block struct {
	Examples, Channels, Width    int
	ExampleStride, ChannelStride int
}

func (b Block) eachRun(do func(channel, lo, hi int)) {
	for n := range b.Examples {
		for c := range b.Channels {
			lo := n*b.ExampleStride + c*b.ChannelStride
			do(c, lo, lo+b.Width)
		}
	}
}

// Fill sets dst to its channel's value.
func (k *Kernels[T]) Fill(b Block, dst, values []T) {
	b.eachRun(func(c, lo, hi int) {
		for i := lo; i < hi; i++ {
			dst[i] = values[c]
		}
	})
}

// Affine sets dst to (u − centre)·gain + bias, with its channel's numbers.
func (k *Kernels[T]) Affine(b Block, dst, u, centres, gains, biases []T) {
	b.eachRun(func(c, lo, hi int) {
		for i := lo; i < hi; i++ {
			dst[i] = (u[i]-centres[c])*gains[c] + biases[c]
		}
	})
}

// Combine sets dst to (u − uCentre + (v − vCentre)·slope)·gain, with its channel's numbers.
func (k *Kernels[T]) Combine(b Block, dst, u, v, uCentres, vCentres, slopes, gains []T) {
	b.eachRun(func(c, lo, hi int) {
		for i := lo; i < hi; i++ {
			dst[i] = (u[i] - uCentres[c] + (v[i]-vCentres[c])*slopes[c]) * gains[c]
		}
	})
}

// Correlate adds up, for each channel, u − uCentre and its products with v − vCentre.
func (k *Kernels[T]) Correlate(b Block, sums, products []float64, u, v, uCentres, vCentres []T) {
	b.eachRun(func(c, lo, hi int) {
		for i := lo; i < hi; i++ {
			d := float64(u[i] - uCentres[c])
			sums[c] += d
			products[c] += d * float64(v[i]-vCentres[c])
		}
	})
}

// Tap is one element of a pooling window.
type Tap struct{ Offset, Place int }

// PoolGrid is a box of outputs, with the strides from window to window and from output to output.
type PoolGrid struct{ Count, Src, Dst conv.Axes }

// MaxPool finds in each window the first NaN, or else the first of the greatest.
func (k *Kernels[T]) MaxPool(g PoolGrid, dst []T, places []uint16, src []T, taps []Tap) {
	for plane := range g.Count[0] {
		for row := range g.Count[1] {
			for i := range g.Count[2] {
				window := src[plane*g.Src[0]+row*g.Src[1]+i*g.Src[2]:]
				best, place := window[taps[0].Offset], taps[0].Place
				for _, tap := range taps[1:] {
					if v := window[tap.Offset]; !(v <= best) && !math.IsNaN(float64(best)) {
						best, place = v, tap.Place
					}
				}
				to := plane*g.Dst[0] + row*g.Dst[1] + i
				dst[to], places[to] = best, uint16(place)
			}
		}
	}
}
