package models

import (
	"fmt"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

const (
	seedBatch, seedTargets, seedLabels = 1, 2, 3
	seedFirstWeight                    = 10 // and one more for each, in the order that they are made

	classes = 10 // of a classifier
)

var must = gorgonia.Must

// builder makes a network's inputs and layers. It panics on an error, which is a mistake in this package.
type builder struct {
	Options
	graph      *gorgonia.ExprGraph
	parameters gorgonia.Nodes
	feeds      []feed
	layers     int // how many have been named
}

// feed is an input that is bound at every step, as a new batch would be.
type feed struct {
	node  *gorgonia.Node
	value *tensor.Dense
}

func (b *builder) scaled(channels int) int { return max(channels/max(b.Narrowing, 1), 1) }

func (b *builder) filled(shape []int, element func(i int) float64) *tensor.Dense {
	if b.Type == conv.Float32 {
		return filled[float32](shape, element)
	}
	return filled[float64](shape, element)
}

func filled[T conv.Float](shape []int, element func(i int) float64) *tensor.Dense {
	data := make([]T, tensor.Shape(shape).TotalSize())
	for i := range data {
		data[i] = T(element(i))
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data))
}

// data adds the batch or its labels.
func (b *builder) data(name string, shape []int, element func(i int) float64) *gorgonia.Node {
	value := b.filled(shape, element)
	n := graphtest.Variable(b.graph, name, value)
	b.feeds = append(b.feeds, feed{n, value})
	return n
}

// layerName returns a name that no other layer has. Gorgonia merges weights of one name and shape.
func (b *builder) layerName(kind string) string {
	b.layers++
	return fmt.Sprint(kind, b.layers)
}

func (b *builder) parameter(name string, shape []int, element func(seed, i int) float64) *gorgonia.Node {
	seed := seedFirstWeight + len(b.parameters)
	n := graphtest.Variable(b.graph, name, b.filled(shape, func(i int) float64 { return element(seed, i) }))
	b.parameters = append(b.parameters, n)
	return n
}

// uniform adds a parameter whose elements lie within bound of centre.
func (b *builder) uniform(name string, centre, bound float64, shape ...int) *gorgonia.Node {
	return b.parameter(name, shape, func(seed, i int) float64 { return centre + bound*conv.Seeded(seed, i) })
}

func (b *builder) constant(v float64) *gorgonia.Node {
	if b.Type == conv.Float32 {
		return gorgonia.NewConstant(float32(v))
	}
	return gorgonia.NewConstant(v)
}

// perAxis repeats v for each spatial axis of x.
func perAxis(x *gorgonia.Node, v int) []int { return slices.Repeat([]int{v}, x.Dims()-2) }

func channelsOf(x *gorgonia.Node) int { return x.Shape()[1] }

func (b *builder) convolve(x, w *gorgonia.Node, pad, stride int, opts ...op.Option) *gorgonia.Node {
	kernel, pads, strides, dilation := w.Shape()[2:], perAxis(x, pad), perAxis(x, stride), perAxis(x, 1)
	switch {
	case b.GorgoniaOnly:
		return must(gorgonia.Conv2d(x, w, kernel, pads, strides, dilation))
	case x.Dims() == 4:
		return must(op.Conv2D(x, w, kernel, pads, strides, dilation, opts...))
	}
	return must(op.Conv3D(x, w, kernel, pads, strides, dilation, opts...))
}

// upsample doubles each spatial axis by a transposed convolution.
func upsample(x, w *gorgonia.Node, opts ...op.Option) *gorgonia.Node {
	if x.Dims() == 4 {
		return must(op.ConvTranspose2D(x, w, nil, nil, perAxis(x, 2), nil, opts...))
	}
	return must(op.ConvTranspose3D(x, w, nil, nil, perAxis(x, 2), nil, opts...))
}

// maxPool halves each spatial axis.
func (b *builder) maxPool(x *gorgonia.Node) *gorgonia.Node {
	pool := op.MaxPool2D
	switch {
	case b.GorgoniaOnly:
		pool = gorgonia.MaxPool2D
	case x.Dims() == 5:
		pool = op.MaxPool3D
	}
	return must(pool(x, perAxis(x, 2), perAxis(x, 0), perAxis(x, 2)))
}

func (b *builder) rectify(x *gorgonia.Node) *gorgonia.Node {
	if b.GorgoniaOnly {
		return must(gorgonia.Rectify(x))
	}
	return must(op.Rectify(x))
}

func (b *builder) mul(x, w *gorgonia.Node) *gorgonia.Node {
	if b.GorgoniaOnly {
		return must(gorgonia.Mul(x, w))
	}
	return must(op.Mul(x, w))
}

func (b *builder) dropout(x *gorgonia.Node, probability float64) *gorgonia.Node {
	switch {
	case b.NoDropout:
		return x
	case b.GorgoniaOnly:
		return must(gorgonia.Dropout(x, probability))
	}
	return must(op.Dropout(x, probability))
}

// batchNorm starts its scale within spread of 1, and its bias within spread of 0.
func (b *builder) batchNorm(x *gorgonia.Node, spread float64) *gorgonia.Node {
	name := b.layerName("bn")
	scale := b.uniform(name+".weight", 1, spread, channelsOf(x))
	bias := b.uniform(name+".bias", 0, spread, channelsOf(x))
	y, _, _, _, err := op.BatchNorm(x, scale, bias, 0.1, 1e-5)
	return must(y, err)
}

func flatten(x *gorgonia.Node) *gorgonia.Node {
	batch := x.Shape()[0]
	return must(gorgonia.Reshape(x, []int{batch, x.Shape().TotalSize() / batch}))
}
