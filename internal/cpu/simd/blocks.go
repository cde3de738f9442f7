package simd

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
)

// Block is a box of an [examples, channels, plane] tensor. A kernel's terms have a
// value for each of its channels.
type Block struct {
	Examples, Channels, Width    int
	ExampleStride, ChannelStride int
}

// blockRoutines has a kernel for planes, and one for planes of a single element.
type blockRoutines[T conv.Float] struct {
	planes, dense func(dst, u, v, a, b, c, d *T, examples, channels, width, exampleStride, channelStride int)
}

func (b Block) dense() bool { return b.ChannelStride == 1 }

// run takes any slice in place of a tensor or term that the kernel does not use.
func (r blockRoutines[T]) run(block Block, dst, u, v, a, b, c, d []T) {
	routine := r.planes
	if block.dense() {
		routine = r.dense
	}
	n := (block.Examples-1)*block.ExampleStride + (block.Channels-1)*block.ChannelStride + block.Width
	terms := block.Channels
	routine(&dst[:n][0], &u[:n][0], &v[:n][0], &a[:terms][0], &b[:terms][0], &c[:terms][0], &d[:terms][0],
		block.Examples, block.Channels, block.Width, block.ExampleStride, block.ChannelStride)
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
	if k.asm != nil {
		k.asm.layers.fill.run(b, dst, dst, dst, values, values, values, values)
		return
	}
	b.eachRun(func(c, lo, hi int) {
		value := values[c]
		for i := lo; i < hi; i++ {
			dst[i] = value
		}
	})
}

// Affine sets dst to (u − centre)·gain + bias.
func (k *Kernels[T]) Affine(b Block, dst, u, centres, gains, biases []T) {
	if k.asm != nil {
		k.asm.layers.affine.run(b, dst, u, u, centres, gains, biases, biases)
		return
	}
	b.eachRun(func(c, lo, hi int) {
		centre, gain, bias := centres[c], gains[c], biases[c]
		for i := lo; i < hi; i++ {
			dst[i] = (u[i]-centre)*gain + bias
		}
	})
}

// Combine sets dst to (u − uCentre + (v − vCentre)·slope)·gain.
func (k *Kernels[T]) Combine(b Block, dst, u, v, uCentres, vCentres, slopes, gains []T) {
	if k.asm != nil {
		k.asm.layers.combine.run(b, dst, u, v, uCentres, vCentres, slopes, gains)
		return
	}
	b.eachRun(func(c, lo, hi int) {
		uCentre, vCentre, slope, gain := uCentres[c], vCentres[c], slopes[c], gains[c]
		for i := lo; i < hi; i++ {
			dst[i] = (u[i] - uCentre + (v[i]-vCentre)*slope) * gain
		}
	})
}

// Correlation is what Correlate finds for each channel. It keeps its memory from call to call.
type Correlation[T conv.Float] struct {
	Sums, Products []float64
	lanes          []T
}

// Correlate adds up u − uCentre, and its products with v − vCentre. Each lane of a
// vector is summed in T, so a block should hold a few thousand elements of a channel at most.
func (k *Kernels[T]) Correlate(b Block, into *Correlation[T], u, v, uCentres, vCentres []T) {
	into.Sums, into.Products = zeroed(into.Sums, b.Channels), zeroed(into.Products, b.Channels)
	if k.asm == nil {
		b.eachRun(func(c, lo, hi int) {
			uCentre, vCentre, sum, products := uCentres[c], vCentres[c], into.Sums[c], into.Products[c]
			for i := lo; i < hi; i++ {
				centred := float64(u[i] - uCentre)
				sum += centred
				products += centred * float64(v[i]-vCentre)
			}
			into.Sums[c], into.Products[c] = sum, products
		})
		return
	}
	lanes := k.Lanes
	if b.dense() {
		lanes = 1
	}
	into.lanes = zeroed(into.lanes, 2*b.Channels*lanes)
	sums, products := into.lanes[:b.Channels*lanes], into.lanes[b.Channels*lanes:]
	k.asm.layers.correlate.run(b, u, u, v, uCentres, vCentres, sums, products)
	for c := range b.Channels {
		var sum, product T
		for i := c * lanes; i < c*lanes+min(lanes, b.Width); i++ {
			sum, product = sum+sums[i], product+products[i]
		}
		into.Sums[c], into.Products[c] = float64(sum), float64(product)
	}
}

func zeroed[T conv.Float](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}
