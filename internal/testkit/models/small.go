package models

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// The models of this file are those of bench/models/torch_models.py.

// biasSpread bounds their first biases, and how far a batch normalisation's first scale is from 1.
const biasSpread = 1.0 / 8

func convNet(b *builder, x *gorgonia.Node) *gorgonia.Node {
	block := func(x *gorgonia.Node, channels int) *gorgonia.Node {
		x = b.convolve(x, b.filter(b.layerName("conv"), b.scaled(channels), channelsOf(x), 3, 3), 1, 1)
		return b.maxPool(b.rectify(x))
	}
	x = b.dropout(block(x, 32), 0.2)
	x = b.dropout(block(x, 64), 0.2)
	x = b.dropout(flatten(block(x, 128)), 0.2)
	x = b.rectify(b.dense(x, b.scaled(625)))
	return b.dense(b.dropout(x, 0.55), classes)
}

func resNet18(b *builder, x *gorgonia.Node) *gorgonia.Node {
	normed := func(x *gorgonia.Node, channels, size, stride int) *gorgonia.Node {
		w := b.filter(b.layerName("conv"), b.scaled(channels), channelsOf(x), size, size)
		return b.batchNorm(b.convolve(x, w, size/2, stride), biasSpread)
	}
	block := func(x *gorgonia.Node, channels, stride int) *gorgonia.Node {
		body := normed(b.rectify(normed(x, channels, 3, stride)), channels, 3, 1)
		if stride > 1 {
			x = normed(x, channels, 1, stride)
		}
		return b.rectify(must(op.Add(body, x)))
	}
	x = b.rectify(normed(x, 64, 3, 1))
	for stage, channels := range []int{64, 128, 256, 512} {
		x = block(block(x, channels, min(stage+1, 2)), channels, 1)
	}
	return b.dense(flatten(must(op.GlobalAveragePool2D(x))), classes)
}

func vNet(b *builder, x *gorgonia.Node) *gorgonia.Node {
	bias := func(layer string, channels int) op.Option {
		return op.WithBias(b.uniform(layer+".bias", 0, biasSpread, channels))
	}
	layer := func(x *gorgonia.Node, channels, size, pad, stride int) *gorgonia.Node {
		name := b.layerName("conv")
		w := b.filter(name, channels, channelsOf(x), size, size, size)
		return b.convolve(x, w, pad, stride, bias(name, channels))
	}
	same := func(x *gorgonia.Node, channels int) *gorgonia.Node { return b.rectify(layer(x, channels, 3, 1, 1)) }

	narrow, wide := b.scaled(16), b.scaled(32)
	fine := same(same(x, narrow), narrow)
	deep := same(b.rectify(layer(fine, wide, 2, 0, 2)), wide)
	name := b.layerName("up")
	w := b.filter(name, wide, narrow, 2, 2, 2)
	deep = b.rectify(upsample(deep, w, bias(name, narrow)))
	return layer(same(must(op.Add(fine, deep)), narrow), 1, 1, 0, 1)
}

// filter adds a convolution's weights, whose variance is one over the size of a single filter.
func (b *builder) filter(layer string, shape ...int) *gorgonia.Node {
	return b.uniform(layer+".weight", 0, math.Sqrt(3/float64(tensor.Shape(shape[1:]).TotalSize())), shape...)
}

// dense holds the transpose of PyTorch's weights.
func (b *builder) dense(x *gorgonia.Node, outputs int) *gorgonia.Node {
	inputs := channelsOf(x)
	bound := math.Sqrt(3 / float64(inputs))
	return b.mul(x, b.parameter(b.layerName("dense")+".weight", []int{inputs, outputs}, func(seed, i int) float64 {
		return bound * conv.Seeded(seed, i%outputs*inputs+i/outputs)
	}))
}

// oneHotCrossEntropy takes example i to be of class 7i modulo the classes.
func oneHotCrossEntropy(b *builder, scores *gorgonia.Node) *gorgonia.Node {
	labels := b.data("labels", scores.Shape(), func(i int) float64 {
		if i%classes == i/classes*7%classes {
			return 1
		}
		return 0
	})
	picked := must(gorgonia.HadamardProd(must(gorgonia.LogSoftMax(scores)), labels))
	return must(gorgonia.Neg(must(gorgonia.Mean(must(gorgonia.Sum(picked, 1))))))
}

func squaredError(b *builder, y *gorgonia.Node) *gorgonia.Node {
	targets := b.data("targets", y.Shape(), func(i int) float64 { return (conv.Seeded(seedTargets, i) + 1) / 2 })
	return must(gorgonia.Mean(must(gorgonia.Square(must(gorgonia.Sub(y, targets))))))
}
