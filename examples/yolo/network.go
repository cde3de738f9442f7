package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

const (
	side        = 416
	leak        = 0.1
	weightCount = 8858734
)

// readWeights returns the numbers of a Darknet weights file, in the order of its layers.
func readWeights(path string) ([]float32, error) {
	const headerBytes = 20
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	want := headerBytes + 4*weightCount
	if len(data) != want {
		return nil, errors.Errorf("%s has %d bytes: want the %d of tiny-YOLOv3's weights", path, len(data), want)
	}
	weights := make([]float32, weightCount)
	_, err = binary.Decode(data[headerBytes:], binary.LittleEndian, weights)
	return weights, err
}

// library is the layers that the network is built on.
type library struct {
	// convolve keeps the image's size, adds a bias to each channel, and may apply a leaky ReLU.
	convolve func(b *builder, x, w *gorgonia.Node, bias []float32, leaky bool) (*gorgonia.Node, error)
	maxPool  func(x *gorgonia.Node, kernel tensor.Shape, pad, stride []int) (*gorgonia.Node, error)
}

var (
	onFindconv = library{withFindconv, op.MaxPool2D}
	onGorgonia = library{withGorgonia, gorgonia.MaxPool2D}
)

func withFindconv(b *builder, x, w *gorgonia.Node, bias []float32, leaky bool) (*gorgonia.Node, error) {
	opts := []op.Option{op.WithAutoPad(op.SameUpper), op.WithBias(b.parameter(bias, len(bias)))}
	if leaky {
		opts = append(opts, op.WithLeakyReLU(leak))
	}
	return op.Conv2D(x, w, nil, nil, nil, nil, opts...)
}

// withGorgonia is the layer of Gorgonia's own example, which repeats the bias to the size of the output.
func withGorgonia(b *builder, x, w *gorgonia.Node, bias []float32, leaky bool) (*gorgonia.Node, error) {
	kernel := w.Shape()[2:]
	y, err := gorgonia.Conv2d(x, w, kernel, []int{kernel[0] / 2, kernel[1] / 2}, []int{1, 1}, []int{1, 1})
	if err != nil {
		return nil, err
	}
	var repeated []float32
	for _, v := range bias {
		repeated = append(repeated, slices.Repeat([]float32{v}, y.Shape()[2:].TotalSize())...)
	}
	y, err = gorgonia.Add(y, b.parameter(repeated, y.Shape()...))
	if err != nil || !leaky {
		return y, err
	}
	return gorgonia.LeakyRelu(y, leak)
}

// runner makes a machine for a graph.
type runner func(g *gorgonia.ExprGraph, parameters gorgonia.Nodes) (gorgonia.VM, error)

// frozenMachine packs each filter once, and not at every run.
func frozenMachine(g *gorgonia.ExprGraph, parameters gorgonia.Nodes) (gorgonia.VM, error) {
	return machine.New(g, machine.WithFrozen(parameters...))
}

func tapeMachine(g *gorgonia.ExprGraph, _ gorgonia.Nodes) (gorgonia.VM, error) {
	return gorgonia.NewTapeMachine(g), nil
}

type network struct {
	machine gorgonia.VM
	pixels  []float32
	heads   []head
}

// head is an output grid, with the sizes of the boxes that each of its cells refines.
type head struct {
	grid    *gorgonia.Node
	anchors [anchorsPerCell][2]float64
}

func newNetwork(weights []float32, layers library, newMachine runner) (*network, error) {
	b := &builder{graph: gorgonia.NewGraph(), weights: weights, library: layers}
	net := &network{pixels: make([]float32, 3*side*side)}
	x := b.input(net.pixels, 1, 3, side, side)
	for _, filters := range []int{16, 32, 64, 128} {
		x = b.halve(b.block(x, filters, 3))
	}
	fine := b.block(x, 256, 3)
	x = b.block(b.halve(fine), 512, 3)
	// Darknet pads this pool at the end. Gorgonia takes the first number of each pair for that.
	x = b.then(func() (*gorgonia.Node, error) {
		return b.maxPool(x, tensor.Shape{2, 2}, []int{1, 0, 1, 0}, []int{1, 1})
	})
	coarse := b.block(b.block(x, 1024, 3), 256, 1)
	large := b.output(b.block(coarse, 512, 3))

	x = b.block(coarse, 128, 1)
	x = b.then(func() (*gorgonia.Node, error) { return gorgonia.Upsample2D(x, 2) })
	x = b.then(func() (*gorgonia.Node, error) { return gorgonia.Concat(1, x, fine) })
	small := b.output(b.block(x, 256, 3))
	if b.err != nil {
		return nil, b.err
	}
	net.heads = []head{
		{large, [...][2]float64{{81, 82}, {135, 169}, {344, 319}}},
		{small, [...][2]float64{{10, 14}, {23, 27}, {37, 58}}},
	}
	var err error
	if net.machine, err = newMachine(b.graph, b.parameters); err != nil {
		return nil, err
	}
	return net, nil
}

// builder adds layers, taking their weights in order, until one fails.
type builder struct {
	library
	graph      *gorgonia.ExprGraph
	weights    []float32 // that no layer has taken yet
	parameters gorgonia.Nodes
	err        error
}

func (b *builder) then(add func() (*gorgonia.Node, error)) (y *gorgonia.Node) {
	if b.err == nil {
		y, b.err = add()
	}
	return y
}

func (b *builder) take(n int) []float32 {
	taken := append([]float32(nil), b.weights[:n]...)
	b.weights = b.weights[n:]
	return taken
}

func (b *builder) input(data []float32, shape ...int) *gorgonia.Node {
	value := tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data))
	return gorgonia.NodeFromAny(b.graph, value, gorgonia.WithName(fmt.Sprint("input ", len(b.graph.AllNodes()))))
}

func (b *builder) parameter(data []float32, shape ...int) *gorgonia.Node {
	n := b.input(data, shape...)
	b.parameters = append(b.parameters, n)
	return n
}

func (b *builder) halve(x *gorgonia.Node) *gorgonia.Node {
	return b.then(func() (*gorgonia.Node, error) {
		return b.maxPool(x, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2})
	})
}

// block is a convolution, a batch normalisation folded into its weights, and a leaky ReLU.
func (b *builder) block(x *gorgonia.Node, filters, size int) *gorgonia.Node {
	return b.then(func() (*gorgonia.Node, error) {
		channels := x.Shape()[1]
		bias, scale, mean, variance := b.take(filters), b.take(filters), b.take(filters), b.take(filters)
		w := b.take(filters * channels * size * size)
		for k := range filters {
			factor := scale[k] / float32(math.Sqrt(float64(variance[k]))+1e-6)
			bias[k] -= mean[k] * factor
			for i := range channels * size * size {
				w[k*channels*size*size+i] *= factor
			}
		}
		return b.convolve(b, x, b.parameter(w, filters, channels, size, size), bias, true)
	})
}

func (b *builder) output(x *gorgonia.Node) *gorgonia.Node {
	return b.then(func() (*gorgonia.Node, error) {
		filters, channels := anchorsPerCell*(boxFields+len(classNames)), x.Shape()[1]
		bias := b.take(filters)
		return b.convolve(b, x, b.parameter(b.take(filters*channels), filters, channels, 1, 1), bias, false)
	})
}
