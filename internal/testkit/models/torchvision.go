package models

import (
	"fmt"

	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// The networks of this file are torchvision's, without stochastic depth. Their parameters have its
// names, shapes and order, so that each can load the other's state dict.

const imageNetClasses = 1000

func convNeXt(b *builder, x *gorgonia.Node) *gorgonia.Node {
	for stage, depth := range []int{3, 3, 9, 3} {
		name, width := fmt.Sprint("features.", 2*stage), b.scaled(96<<stage)
		if stage == 0 {
			x = b.channelNorm(name+".1", b.biasedConv(name+".0", x, width, 4, 0, 4, 1))
		} else {
			x = b.biasedConv(name+".1", b.channelNorm(name+".0", x), width, 2, 0, 2, 1)
		}
		for block := range depth {
			x = b.convNeXtBlock(fmt.Sprintf("features.%d.%d", 2*stage+1, block), x)
		}
	}
	x = b.layerNorm("classifier.0", flatten(must(op.GlobalAveragePool2D(x))))
	return b.linear("classifier.2", x, b.scaled(imageNetClasses))
}

func (b *builder) convNeXtBlock(name string, x *gorgonia.Node) *gorgonia.Node {
	width := channelsOf(x)
	scale := b.uniform(name+".layer_scale", 0.5, 0.25, width, 1, 1)
	y := must(gorgonia.Transpose(b.biasedConv(name+".block.0", x, width, 7, 3, 1, width), 0, 2, 3, 1))
	y = b.linear(name+".block.3", b.layerNorm(name+".block.2", y), 4*width)
	y = must(gorgonia.Transpose(b.linear(name+".block.5", must(op.GELU(y)), width), 0, 3, 1, 2))
	scale = must(gorgonia.Reshape(scale, []int{1, width, 1, 1}))
	return must(op.Add(must(gorgonia.BroadcastHadamardProd(y, scale, nil, []byte{0, 2, 3})), x))
}

type activation = func(*gorgonia.Node) (*gorgonia.Node, error)

// mobileBlock is a row of MobileNetV3's table.
type mobileBlock struct {
	size, wide, outputs, stride int
	gated                       bool
	activate                    activation
}

var mobileNetLarge = []mobileBlock{
	{3, 16, 16, 1, false, op.Rectify}, {3, 64, 24, 2, false, op.Rectify}, {3, 72, 24, 1, false, op.Rectify},
	{5, 72, 40, 2, true, op.Rectify}, {5, 120, 40, 1, true, op.Rectify}, {5, 120, 40, 1, true, op.Rectify},
	{3, 240, 80, 2, false, op.HardSwish}, {3, 200, 80, 1, false, op.HardSwish}, {3, 184, 80, 1, false, op.HardSwish},
	{3, 184, 80, 1, false, op.HardSwish}, {3, 480, 112, 1, true, op.HardSwish}, {3, 672, 112, 1, true, op.HardSwish},
	{5, 672, 160, 2, true, op.HardSwish}, {5, 960, 160, 1, true, op.HardSwish}, {5, 960, 160, 1, true, op.HardSwish},
}

func mobileNet(b *builder, x *gorgonia.Node) *gorgonia.Node {
	x = must(op.HardSwish(b.mobileNormed("features.0", x, b.mobileWidth(16), 3, 2, 1)))
	for i, block := range mobileNetLarge {
		x = b.mobileBlock(fmt.Sprint("features.", i+1, ".block."), x, block)
	}
	x = must(op.HardSwish(b.mobileNormed("features.16", x, 6*channelsOf(x), 1, 1, 1)))
	x = b.linear("classifier.0", flatten(must(op.GlobalAveragePool2D(x))), b.mobileWidth(1280))
	return b.linear("classifier.3", b.dropout(must(op.HardSwish(x)), 0.2), b.scaled(imageNetClasses))
}

func (b *builder) mobileBlock(prefix string, x *gorgonia.Node, block mobileBlock) *gorgonia.Node {
	layers := 0
	nextName := func() string {
		layers++
		return fmt.Sprint(prefix, layers-1)
	}
	y, wide, outputs := x, b.mobileWidth(block.wide), b.mobileWidth(block.outputs)
	if wide != channelsOf(x) {
		y = must(block.activate(b.mobileNormed(nextName(), y, wide, 1, 1, 1)))
	}
	y = must(block.activate(b.mobileNormed(nextName(), y, wide, block.size, block.stride, wide)))
	if block.gated {
		name := nextName()
		gate := b.biasedConv(name+".fc1", must(op.GlobalAveragePool2D(y)), inEights(float64(wide/4)), 1, 0, 1, 1)
		gate = must(op.HardSigmoid(b.biasedConv(name+".fc2", b.rectify(gate), wide, 1, 0, 1, 1)))
		y = must(gorgonia.BroadcastHadamardProd(y, gate, nil, []byte{2, 3}))
	}
	y = b.mobileNormed(nextName(), y, outputs, 1, 1, 1)
	if block.stride == 1 && channelsOf(x) == outputs {
		return must(op.Add(y, x))
	}
	return y
}

func (b *builder) mobileWidth(channels int) int {
	return inEights(float64(channels) / float64(max(b.Narrowing, 1)))
}

// inEights is MobileNet's rounding: to the nearest multiple of 8, but never down by more than a tenth.
func inEights(channels float64) int {
	rounded := max(int(channels+4)/8*8, 8)
	if float64(rounded) < 0.9*channels {
		rounded += 8
	}
	return rounded
}

func (b *builder) mobileNormed(name string, x *gorgonia.Node, outputs, size, stride, groups int) *gorgonia.Node {
	w := b.weight(name+".0", outputs, channelsOf(x)/groups, size, size)
	x = b.convolve(x, w, size/2, stride, op.WithGroups(groups))
	y, _, _, _, err := op.BatchNorm(x, b.scale(name+".1", outputs), b.bias(name+".1", outputs), 0.01, 1e-3)
	return must(y, err)
}

func (b *builder) biasedConv(name string, x *gorgonia.Node, outputs, size, pad, stride, groups int) *gorgonia.Node {
	w := b.weight(name, outputs, channelsOf(x)/groups, size, size)
	return b.convolve(x, w, pad, stride, op.WithGroups(groups), op.WithBias(b.bias(name, outputs)))
}

func (b *builder) layerNorm(name string, x *gorgonia.Node) *gorgonia.Node {
	scale, bias := b.scale(name, lastSize(x)), b.bias(name, lastSize(x))
	return must(op.LayerNorm(x, scale, bias, op.WithNormEpsilon(1e-6)))
}

func (b *builder) channelNorm(name string, x *gorgonia.Node) *gorgonia.Node {
	scale, bias := b.scale(name, channelsOf(x)), b.bias(name, channelsOf(x))
	return must(op.LayerNorm(x, scale, bias, op.WithNormEpsilon(1e-6), op.WithChannelAxis()))
}

func (b *builder) linear(name string, x *gorgonia.Node, outputs int) *gorgonia.Node {
	return must(op.Linear(x, b.weight(name, outputs, lastSize(x)), b.bias(name, outputs)))
}

func lastSize(x *gorgonia.Node) int { return x.Shape()[x.Dims()-1] }

func (b *builder) weight(layer string, shape ...int) *gorgonia.Node {
	return b.forFanIn(layer+".weight", tensor.Shape(shape[1:]).TotalSize(), shape...)
}

func (b *builder) scale(layer string, size int) *gorgonia.Node {
	return b.uniform(layer+".weight", 1, 0.125, size)
}

func (b *builder) bias(layer string, size int) *gorgonia.Node {
	return b.uniform(layer+".bias", 0, 0.125, size)
}

func indexedCrossEntropy(b *builder, y *gorgonia.Node) *gorgonia.Node {
	indices := make([]int, b.Batch)
	for i := range indices {
		indices[i] = i * 7 % 10
	}
	value := tensor.New(tensor.WithShape(b.Batch), tensor.WithBacking(indices))
	labels := graphtest.Variable(b.graph, "labels", value)
	b.feeds = append(b.feeds, feed{labels, value})
	return must(op.CrossEntropy(y, labels))
}
