package models

import (
	"fmt"
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

const (
	seedInput, seedTarget = 1, 2
	seedParameters        = 10 // and one more for each, in the order that they are made
)

// builder makes a network's parameters. It panics on an error, which is a mistake in this package.
type builder struct {
	Options
	graph      *gorgonia.ExprGraph
	parameters gorgonia.Nodes
}

func (b *builder) scaled(channels int) int { return max(channels/max(b.Narrowing, 1), 1) }

func (b *builder) variable(name string, shape []int, element func(i int) float64) *gorgonia.Node {
	value := graphtest.Seeded(b.Type, 0, shape...)
	for i := range value.Size() {
		if b.Type == conv.Float32 {
			value.SetF32(i, float32(element(i)))
		} else {
			value.SetF64(i, element(i))
		}
	}
	return graphtest.Variable(b.graph, name, value)
}

func (b *builder) parameter(shape []int, element func(seed, i int) float64) *gorgonia.Node {
	seed := seedParameters + len(b.parameters)
	n := b.variable(fmt.Sprint("parameter ", len(b.parameters)), shape, func(i int) float64 { return element(seed, i) })
	b.parameters = append(b.parameters, n)
	return n
}

func (b *builder) weights(shape ...int) *gorgonia.Node {
	bound := math.Sqrt(3 / float64(tensor.Shape(shape[1:]).TotalSize()))
	return b.parameter(shape, func(seed, i int) float64 { return bound * conv.Seeded(seed, i) })
}

// filter makes the weights of a convolution of x, of one size along every axis.
func (b *builder) filter(x *gorgonia.Node, channels, size int) *gorgonia.Node {
	return b.weights(append([]int{b.scaled(channels), x.Shape()[1]}, slices.Repeat([]int{size}, x.Dims()-2)...)...)
}

// bias is also what a batch normalisation's scale starts from, less its 1.
func (b *builder) bias(channels int) *gorgonia.Node { return b.near(0, channels) }

func (b *builder) near(centre float64, channels int) *gorgonia.Node {
	return b.parameter([]int{channels}, func(seed, i int) float64 { return centre + conv.Seeded(seed, i)/8 })
}

// dense holds the transpose of PyTorch's weights.
func (b *builder) dense(x *gorgonia.Node, outputs int) *gorgonia.Node {
	inputs := x.Shape()[1]
	bound := math.Sqrt(3 / float64(inputs))
	return must(op.Mul(x, b.parameter([]int{inputs, outputs}, func(seed, i int) float64 {
		return bound * conv.Seeded(seed, i%outputs*inputs+i/outputs)
	})))
}

func (b *builder) batchNorm(x *gorgonia.Node) *gorgonia.Node {
	channels := x.Shape()[1]
	y, _, _, _, err := op.BatchNorm(x, b.near(1, channels), b.bias(channels), 0.1, 1e-5)
	return must(y, err)
}

func (b *builder) dropout(x *gorgonia.Node, probability float64) *gorgonia.Node {
	if b.NoDropout {
		probability = 0
	}
	return must(op.Dropout(x, probability))
}

// crossEntropy takes example i to be of class 7i modulo the classes.
func (b *builder) crossEntropy(scores *gorgonia.Node) *gorgonia.Node {
	targets := b.variable("targets", scores.Shape(), func(i int) float64 {
		if i%classes == i/classes*7%classes {
			return -1 / float64(b.Batch)
		}
		return 0
	})
	return must(gorgonia.Sum(must(gorgonia.HadamardProd(must(gorgonia.LogSoftMax(scores)), targets))))
}

// squaredError is a product of flat matrices, as Gorgonia's Mean is slow to differentiate.
func (b *builder) squaredError(y *gorgonia.Node) *gorgonia.Node {
	size := y.Shape().TotalSize()
	negated := b.variable("negated targets", y.Shape(), func(i int) float64 { return -(conv.Seeded(seedTarget, i) + 1) / 2 })
	errors := must(gorgonia.Reshape(must(op.Add(y, negated)), []int{size}))
	scale := b.variable("one over the size", []int{1}, func(int) float64 { return 1 / float64(size) })
	return must(gorgonia.Mul(must(gorgonia.Mul(errors, errors)), must(gorgonia.Sum(scale))))
}
