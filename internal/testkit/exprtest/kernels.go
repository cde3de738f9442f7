// Package exprtest has the expression kernels that training a network is made of, and checks
// them on a device. The conformance suite looks for edges; these take the fast paths.
package exprtest

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/expr"
)

// Case is a kernel with a name.
type Case struct {
	Name string
	expr.Kernel
}

// builder appends to a kernel. Its methods return places in the code.
type builder struct{ expr.Kernel }

func build(name string, t conv.Type, shape []int, write func(b *builder)) Case {
	b := builder{expr.Kernel{Type: t, Shape: shape}}
	write(&b)
	return Case{name, b.Kernel}
}

// view is of a row-major tensor that lacks some of the kernel's axes.
func (b *builder) view(without ...int) expr.View {
	v, stride := expr.View{Strides: make([]int, len(b.Shape))}, 1
	for axis, size := range slices.Backward(b.Shape) {
		if !slices.Contains(without, axis) {
			v.Strides[axis] = stride
			stride *= size
		}
	}
	return v
}

func (b *builder) add(in expr.Instruction) int {
	b.Code = append(b.Code, in)
	return len(b.Code) - 1
}

func (b *builder) loadView(v expr.View) int {
	b.Inputs = append(b.Inputs, expr.Input{View: v})
	return b.add(expr.Instruction{Op: expr.Load, Index: len(b.Inputs) - 1})
}

func (b *builder) load(without ...int) int { return b.loadView(b.view(without...)) }

func (b *builder) constant(value float64) int {
	return b.add(expr.Instruction{Op: expr.Const, Value: value})
}

func (b *builder) apply(op expr.Op, args ...int) int {
	in := expr.Instruction{Op: op}
	copy(in.Args[:], args)
	return b.add(in)
}

func (b *builder) reduce(r expr.Reduction, value int, axes ...int) {
	b.Outputs = append(b.Outputs, expr.Output{View: b.view(axes...), Value: value, Reduction: r})
}

func (b *builder) store(value int) { b.reduce(expr.None, value) }

func (b *builder) perChannel() int { return b.load(0, 2) }

// normalize returns x − mean, and what a batch norm makes of it.
func (b *builder) normalize() (centered, z int) {
	centered = b.apply(expr.Sub, b.load(), b.perChannel())
	return centered, b.apply(expr.MulAdd, centered, b.perChannel(), b.perChannel())
}

// rectify returns a value where z is not negative, and 0 elsewhere.
func (b *builder) rectify(z, value int) int {
	zero := b.constant(0)
	return b.apply(expr.Select, b.apply(expr.Less, z, zero), b.apply(expr.Mul, value, zero), value)
}

func (b *builder) silu(z int) int { return b.apply(expr.Mul, z, b.apply(expr.Sigmoid, z)) }

func (b *builder) siluGradient(z, g int) int {
	s := b.apply(expr.Sigmoid, z)
	return b.apply(expr.Mul, g, b.apply(expr.MulAdd, b.apply(expr.Mul, z, s), b.apply(expr.Sub, b.constant(1), s), s))
}

func (b *builder) gradientSums(centered, g int) {
	b.reduce(expr.Sum, g, 0, 2)
	b.reduce(expr.Sum, b.apply(expr.Mul, g, centered), 0, 2)
}

// Channels returns the kernels of batch norms, activations and gates.
func Channels(t conv.Type, examples, channels, plane int) []Case {
	shape := []int{examples, channels, plane}
	return []Case{
		build("moments", t, shape, func(b *builder) {
			x := b.load()
			b.reduce(expr.Mean, x, 0, 2)
			b.reduce(expr.Variance, x, 0, 2)
		}),
		build("normalize", t, shape, func(b *builder) {
			_, z := b.normalize()
			b.store(b.rectify(z, z))
		}),
		build("silu-and-mean", t, shape, func(b *builder) {
			_, z := b.normalize()
			y := b.silu(z)
			b.store(y)
			b.reduce(expr.Mean, y, 2)
		}),
		build("gate", t, shape, func(b *builder) { b.store(b.apply(expr.Mul, b.load(), b.load(2))) }),
		build("normalize-sums", t, shape, func(b *builder) {
			centered, z := b.normalize()
			b.gradientSums(centered, b.rectify(z, b.load()))
		}),
		build("silu-gradient-and-sums", t, shape, func(b *builder) {
			centered, z := b.normalize()
			g := b.siluGradient(z, b.load())
			b.store(g)
			b.gradientSums(centered, g)
		}),
		build("normalize-gradient", t, shape, func(b *builder) {
			centered := b.apply(expr.Sub, b.load(), b.perChannel())
			g := b.apply(expr.Sub, b.load(), b.perChannel())
			g = b.apply(expr.Sub, g, b.apply(expr.Mul, centered, b.perChannel()))
			b.store(b.apply(expr.Mul, g, b.perChannel()))
		}),
	}
}

// Flat returns kernels that treat all elements alike.
func Flat(t conv.Type, length int) []Case {
	shape := []int{length}
	return []Case{
		build("add", t, shape, func(b *builder) { b.store(b.apply(expr.Add, b.load(), b.load())) }),
		build("dropout", t, shape, func(b *builder) {
			dropped := b.apply(expr.Less, b.load(), b.constant(0.25))
			b.Inputs[0].Random = true
			b.store(b.apply(expr.Select, dropped, b.constant(0), b.load()))
		}),
		build("adam", t, shape, func(b *builder) {
			weight, first, second, g := b.load(), b.load(), b.load(), b.load()
			first = b.apply(expr.MulAdd, b.apply(expr.Sub, g, first), b.constant(0.125), first)
			second = b.apply(expr.MulAdd, b.apply(expr.Mul, g, g), b.constant(0.25), b.apply(expr.Abs, second))
			step := b.apply(expr.Div, first, b.apply(expr.Add, b.apply(expr.Sqrt, second), b.constant(0.5)))
			b.store(b.apply(expr.MulAdd, step, b.add(expr.Instruction{Op: expr.Scalar}), weight))
			b.store(first)
			b.store(second)
		}),
	}
}

// Sum adds up a tensor along some axes.
func Sum(t conv.Type, shape []int, axes ...int) Case {
	return build("sum", t, shape, func(b *builder) { b.reduce(expr.Sum, b.load(), axes...) })
}

// Softmax returns the two reductions of a softmax along an axis.
func Softmax(t conv.Type, shape []int, axis int) []Case {
	return []Case{
		build("softmax-max", t, shape, func(b *builder) { b.reduce(expr.Greatest, b.load(), axis) }),
		build("softmax-sum", t, shape, func(b *builder) {
			b.reduce(expr.Sum, b.apply(expr.Exp, b.apply(expr.Sub, b.load(), b.load(axis))), axis)
		}),
	}
}

// Copies returns the kernels that move the elements of a batch of images.
func Copies(t conv.Type, examples, channels, side int) []Case {
	gather := func(name string, shape []int, strides ...int) Case {
		return build(name, t, shape, func(b *builder) { b.store(b.loadView(expr.View{Strides: strides})) })
	}
	plane, doubled := side*side, []int{examples * channels * side / 2, 2, side / 2, 2}
	gradient := Sum(t, doubled, 1, 3)
	gradient.Name = "upsample-gradient"
	return []Case{
		gather("slice", []int{examples, channels * plane}, 2*channels*plane, 1),
		gather("to-channels-last", []int{examples, plane, channels}, channels*plane, 1, plane),
		gather("to-channels-first", []int{examples, channels, plane}, channels*plane, 1, channels),
		gather("upsample", doubled, side/2, 0, 1, 0),
		gradient,
	}
}

// uncontracted is 0 everywhere, unless a compiler has fused a product into the difference.
func uncontracted(t conv.Type) Case {
	return build("uncontracted", t, []int{64}, func(b *builder) {
		x := b.load()
		b.store(b.apply(expr.Sub, b.apply(expr.Mul, x, b.constant(0.1)), b.apply(expr.Mul, x, b.constant(0.1))))
	})
}

// Small returns every kind of kernel, at sizes that a simulator can run.
func Small(t conv.Type) []Case {
	return slices.Concat(
		Channels(t, 5, 7, 36), Flat(t, 1100), Copies(t, 2, 12, 8), Softmax(t, []int{2, 3, 100}, 1),
		Channels(t, 5, 6, 49)[:2],                                      // without packs
		Channels(t, 9, 1, 2400)[:1], []Case{Sum(t, []int{600, 32}, 0)}, // in two passes
		[]Case{uncontracted(t)},
	)
}

// Kernels returns the cases' kernels.
func Kernels(cases []Case) (kernels []expr.Kernel) {
	for _, c := range cases {
		kernels = append(kernels, c.Kernel)
	}
	return kernels
}
