// Package models builds the three networks of bench/models/torch_models.py on package
// op, with the same seeded weights and data, for tests and benchmarks.
package models

import (
	"gorgonia.org/gorgonia"

	"github.com/findconv/findconv/op"
)

// Definition is a network, with the sizes at which it is timed.
type Definition struct {
	Name               string
	Example            []int // the shape of one input
	CPUBatch, GPUBatch int

	build func(b *builder, x *gorgonia.Node) *gorgonia.Node
	loss  func(b *builder, y *gorgonia.Node) *gorgonia.Node
}

// The networks.
var (
	// ConvNet has the layers of Gorgonia's examples/convnet.
	ConvNet = Definition{"convnet", []int{1, 28, 28}, 100, 512, convNet, (*builder).crossEntropy}
	// ResNet18 is for images of 32×32.
	ResNet18 = Definition{"resnet18", []int{3, 32, 32}, 32, 256, resNet18, (*builder).crossEntropy}
	// VNet is a two-level volume segmenter.
	VNet = Definition{"vnet", []int{1, 48, 48, 48}, 1, 8, vNet, (*builder).squaredError}

	All = []Definition{ConvNet, ResNet18, VNet}
)

const classes = 10

var must = gorgonia.Must

func convNet(b *builder, x *gorgonia.Node) *gorgonia.Node {
	for _, channels := range []int{32, 64, 128} {
		x = must(op.Conv2D(x, b.filter(x, channels, 3), nil, []int{1, 1}, nil, nil, op.WithReLU()))
		x = b.dropout(must(op.MaxPool2D(x, []int{2, 2}, nil, nil)), 0.2)
	}
	x = must(op.Rectify(b.dense(flatten(x), b.scaled(625))))
	return b.dense(b.dropout(x, 0.55), classes)
}

func resNet18(b *builder, x *gorgonia.Node) *gorgonia.Node {
	normed := func(x *gorgonia.Node, channels, size, stride int) *gorgonia.Node {
		x = must(op.Conv2D(x, b.filter(x, channels, size), nil, []int{size / 2, size / 2}, []int{stride, stride}, nil))
		return b.batchNorm(x)
	}
	block := func(x *gorgonia.Node, channels, stride int) *gorgonia.Node {
		body := normed(must(op.Rectify(normed(x, channels, 3, stride))), channels, 3, 1)
		if stride > 1 {
			x = normed(x, channels, 1, stride)
		}
		return must(op.Rectify(must(op.Add(body, x))))
	}
	x = must(op.Rectify(normed(x, 64, 3, 1)))
	for stage, channels := range []int{64, 128, 256, 512} {
		x = block(block(x, channels, min(stage+1, 2)), channels, 1)
	}
	return b.dense(flatten(must(op.GlobalAveragePool2D(x))), classes)
}

func vNet(b *builder, x *gorgonia.Node) *gorgonia.Node {
	two := []int{2, 2, 2}
	layer := func(x *gorgonia.Node, channels, size int, pad, stride []int) *gorgonia.Node {
		w := b.filter(x, channels, size)
		return must(op.Conv3D(x, w, nil, pad, stride, nil, op.WithBias(b.bias(w.Shape()[0])), op.WithReLU()))
	}
	same := func(x *gorgonia.Node, channels int) *gorgonia.Node { return layer(x, channels, 3, []int{1, 1, 1}, nil) }

	fine := same(same(x, 16), 16)
	deep := same(layer(fine, 32, 2, nil, two), 32)
	up := b.weights(b.scaled(32), b.scaled(16), 2, 2, 2)
	deep = must(op.ConvTranspose3D(deep, up, nil, nil, two, nil, op.WithBias(b.bias(b.scaled(16))), op.WithReLU()))
	x = same(must(op.Add(fine, deep)), 16)
	last := b.weights(1, b.scaled(16), 1, 1, 1)
	return must(op.Conv3D(x, last, nil, nil, nil, nil, op.WithBias(b.bias(1))))
}

func flatten(x *gorgonia.Node) *gorgonia.Node {
	batch := x.Shape()[0]
	return must(gorgonia.Reshape(x, []int{batch, x.Shape().TotalSize() / batch}))
}
