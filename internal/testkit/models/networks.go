package models

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// The networks of this file are those of bench/models/torch_networks.py. Convolutions, BatchNorm, Rectify, Add, Mul
// and pooling come from package op, and all else from Gorgonia. A weight's seed follows from the order of making,
// so that order must be the same in both files.

func resNet(b *builder, x *gorgonia.Node) *gorgonia.Node {
	inputs := 64
	x = b.rectify(b.normed(x, b.scaled(inputs), 3, 1, 1))
	for _, outputs := range []int{64, 64, 128, 128, 256, 256, 512, 512} {
		skip, stride, channels := x, outputs/inputs, b.scaled(outputs)
		if stride > 1 {
			skip = b.normed(x, channels, 1, stride, 1)
		}
		body := b.normed(b.rectify(b.normed(x, channels, 3, stride, 1)), channels, 3, 1, 1)
		x, inputs = b.rectify(must(op.Add(body, skip))), outputs
	}
	return b.classifier(x)
}

func efficientNet(b *builder, x *gorgonia.Node) *gorgonia.Node {
	x = siLU(b.normed(x, b.scaled(32), 3, 2, 1))
	for _, stage := range []struct{ expand, outputs, size, stride, repeats int }{
		{1, 16, 3, 1, 1}, {6, 24, 3, 2, 2}, {6, 40, 5, 2, 2}, {6, 80, 3, 2, 3},
		{6, 112, 5, 1, 3}, {6, 192, 5, 2, 4}, {6, 320, 3, 1, 1},
	} {
		stride := stage.stride
		for range stage.repeats {
			x, stride = b.invertedResidual(x, stage.expand, b.scaled(stage.outputs), stage.size, stride), 1
		}
	}
	return b.classifier(siLU(b.normed(x, b.scaled(1280), 1, 1, 1)))
}

// invertedResidual is EfficientNet's block: expand, convolve depthwise, gate each channel, and project.
func (b *builder) invertedResidual(x *gorgonia.Node, expand, outputs, size, stride int) *gorgonia.Node {
	y, inputs := x, channelsOf(x)
	wide := inputs * expand
	if expand > 1 {
		y = siLU(b.normed(y, wide, 1, 1, 1))
	}
	y = siLU(b.normed(y, wide, size, stride, wide))
	squeezed := siLU(b.pointwise(must(op.GlobalAveragePool2D(y)), max(inputs/4, 1)))
	gate := must(gorgonia.Sigmoid(b.pointwise(squeezed, wide)))
	y = b.normed(must(gorgonia.BroadcastHadamardProd(y, gate, nil, []byte{2, 3})), outputs, 1, 1, 1)
	if stride == 1 && inputs == outputs {
		return must(op.Add(y, x))
	}
	return y
}

func siLU(x *gorgonia.Node) *gorgonia.Node {
	return must(gorgonia.HadamardProd(x, must(gorgonia.Sigmoid(x))))
}

// uNet returns a U-Net with a level for each width.
func uNet(classes int, widths ...int) func(*builder, *gorgonia.Node) *gorgonia.Node {
	return func(b *builder, x *gorgonia.Node) *gorgonia.Node {
		return b.pointwise(b.uNetLevel(x, widths), classes)
	}
}

func (b *builder) uNetLevel(x *gorgonia.Node, widths []int) *gorgonia.Node {
	width := b.scaled(widths[0])
	twice := func(x *gorgonia.Node) *gorgonia.Node {
		return b.rectify(b.normed(b.rectify(b.normed(x, width, 3, 1, 1)), width, 3, 1, 1))
	}
	skip := twice(x)
	if len(widths) == 1 {
		return skip
	}
	below := b.uNetLevel(b.maxPool(skip), widths[1:])
	shape := append([]int{channelsOf(below), width}, perAxis(x, 2)...)
	up := upsample(below, b.forFanIn(b.layerName("up")+".weight", channelsOf(below), shape...))
	return twice(must(gorgonia.Concat(1, skip, up)))
}

// forFanIn adds a parameter within PyTorch's default bound for a layer that sums so many terms.
func (b *builder) forFanIn(name string, terms int, shape ...int) *gorgonia.Node {
	return b.uniform(name, 0, 1/math.Sqrt(float64(terms)), shape...)
}

// normed is a convolution without a bias, and then a batch normalisation.
func (b *builder) normed(x *gorgonia.Node, outputs, size, stride, groups int) *gorgonia.Node {
	shape := append(tensor.Shape{outputs, channelsOf(x) / groups}, perAxis(x, size)...)
	w := b.forFanIn(b.layerName("conv")+".weight", shape[1:].TotalSize(), shape...)
	return b.batchNorm(b.convolve(x, w, size/2, stride, op.WithGroups(groups)), 0)
}

// pointwise is a convolution of size 1 with a bias.
func (b *builder) pointwise(x *gorgonia.Node, outputs int) *gorgonia.Node {
	name, inputs := b.layerName("conv"), channelsOf(x)
	w := b.forFanIn(name+".weight", inputs, append([]int{outputs, inputs}, perAxis(x, 1)...)...)
	return b.convolve(x, w, 0, 1, op.WithBias(b.forFanIn(name+".bias", inputs, outputs)))
}

func (b *builder) classifier(x *gorgonia.Node) *gorgonia.Node {
	name, inputs := b.layerName("dense"), channelsOf(x)
	y := b.mul(flatten(must(op.GlobalAveragePool2D(x))), b.forFanIn(name+".weight", inputs, inputs, classes))
	return must(gorgonia.BroadcastAdd(y, b.forFanIn(name+".bias", inputs, 1, classes), nil, []byte{0}))
}

// labels adds zeros and ones of y's shape, about a quarter of them ones.
func (b *builder) labels(y *gorgonia.Node) *gorgonia.Node {
	return b.data("labels", y.Shape(), func(i int) float64 {
		if conv.Seeded(seedLabels, i) > 0.5 {
			return 1
		}
		return 0
	})
}

func vector(x *gorgonia.Node) *gorgonia.Node {
	return must(gorgonia.Reshape(x, []int{x.Shape().TotalSize()}))
}

func crossEntropy(b *builder, y *gorgonia.Node) *gorgonia.Node {
	terms := must(gorgonia.HadamardProd(must(gorgonia.Log(must(gorgonia.SoftMax(y, 1)))), b.labels(y)))
	return must(gorgonia.Neg(must(gorgonia.Mean(vector(terms)))))
}

func dice(b *builder, y *gorgonia.Node) *gorgonia.Node {
	sum := func(x *gorgonia.Node) *gorgonia.Node { return must(gorgonia.Sum(vector(x))) }
	p, labels := must(gorgonia.Sigmoid(y)), b.labels(y)
	overlap, total := sum(must(gorgonia.HadamardProd(p, labels))), must(gorgonia.Add(sum(p), sum(labels)))
	score := must(gorgonia.Mul(b.constant(2), must(gorgonia.Div(overlap, total))))
	return must(gorgonia.Sub(b.constant(1), score))
}
