package main

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// must panics on an error, which in building a fixed network is a mistake in the program.
var must = gorgonia.Must

// unet is a 3D U-Net for one batch size. Its weights are named as those of a PyTorch module would be.
type unet struct {
	graph               *gorgonia.ExprGraph
	weights             gorgonia.Nodes
	volumes, truth      []float32 // the inputs' memory, to fill before each run
	probabilities, loss *gorgonia.Node
	rng                 *rand.Rand // for the first weights
}

func newUNet(batch int) *unet {
	n := &unet{graph: gorgonia.NewGraph(), rng: rand.New(rand.NewPCG(seed, 0))}
	n.volumes, n.truth = make([]float32, batch*voxels), make([]float32, batch*voxels)
	x := n.input("volumes", n.volumes, batch, 1, side, side, side)
	classes := n.input("truth", n.truth, batch, side, side, side)

	fine := n.block("down1", x, 8)
	coarse := n.block("down2", halve(fine), 16)
	x = must(op.Dropout(n.block("bottom", halve(coarse), 32), 0.1))
	x = n.block("up2", must(gorgonia.Concat(1, coarse, n.double("double2", x, 16))), 16)
	x = n.block("up1", must(gorgonia.Concat(1, fine, n.double("double1", x, 8))), 8)
	w, bias := n.random("head.weight", 8, 2, 8, 1, 1, 1), n.filled("head.bias", 0, 2)
	logits := named("head", must(op.Conv3D(x, w, nil, nil, nil, nil, op.WithBias(bias))))

	n.probabilities = must(gorgonia.SoftMax(logits, 1))
	n.loss = must(op.CrossEntropy(logits, classes))
	return n
}

// block is two rounds of a convolution, an instance norm and a leaky ReLU.
// The convolutions have no bias, which the norm would take away again.
func (n *unet) block(name string, x *gorgonia.Node, channels int) *gorgonia.Node {
	for _, round := range []string{"1", "2"} {
		conv, norm, inputs := name+".conv"+round, name+".norm"+round, x.Shape()[1]
		w := n.random(conv+".weight", inputs*3*3*3, channels, inputs, 3, 3, 3)
		x = named(conv, must(op.Conv3D(x, w, nil, []int{1, 1, 1}, nil, nil)))
		x = must(op.InstanceNorm(x, n.filled(norm+".weight", 1, channels), n.filled(norm+".bias", 0, channels)))
		x = must(op.LeakyRelu(x, 0.01))
	}
	return x
}

// halve halves each side of a volume.
func halve(x *gorgonia.Node) *gorgonia.Node {
	return must(op.MaxPool3D(x, tensor.Shape{2, 2, 2}, nil, nil))
}

// double doubles each side of a volume.
func (n *unet) double(name string, x *gorgonia.Node, channels int) *gorgonia.Node {
	inputs := x.Shape()[1]
	w := n.random(name+".weight", inputs, inputs, channels, 2, 2, 2)
	return named(name, must(op.ConvTranspose3D(x, w, nil, nil, []int{2, 2, 2}, nil)))
}

// random adds a He-initialised weight, for a layer that sums fanIn products into each output.
// Gorgonia's own initialisers take no seed.
func (n *unet) random(name string, fanIn int, shape ...int) *gorgonia.Node {
	data := make([]float32, tensor.Shape(shape).TotalSize())
	for i := range data {
		data[i] = float32(math.Sqrt(2/float64(fanIn)) * n.rng.NormFloat64())
	}
	return n.weight(name, data, shape...)
}

// filled adds a weight with one value for all its channels.
func (n *unet) filled(name string, value float32, channels int) *gorgonia.Node {
	return n.weight(name, slices.Repeat([]float32{value}, channels), channels)
}

func (n *unet) weight(name string, data []float32, shape ...int) *gorgonia.Node {
	w := n.input(name, data, shape...)
	n.weights = append(n.weights, w)
	return w
}

func (n *unet) input(name string, data []float32, shape ...int) *gorgonia.Node {
	value := tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data))
	return gorgonia.NodeFromAny(n.graph, value, gorgonia.WithName(name))
}

// named names a layer in errors, profiles and the table of solvers.
func named(name string, layer *gorgonia.Node) *gorgonia.Node {
	gorgonia.WithName(name)(layer)
	return layer
}

// fill copies a batch into the inputs.
func (n *unet) fill(batch []example) {
	for i, e := range batch {
		copy(n.volumes[i*voxels:], e.volume)
		copy(n.truth[i*voxels:], e.truth)
	}
}
