package randomgraph

import (
	"math"
	"slices"

	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

var (
	tanh    = smooth(gorgonia.Tanh, math.Tanh, func(x float64) float64 { return 1 - math.Pow(math.Tanh(x), 2) })
	sin     = smooth(gorgonia.Sin, math.Sin, math.Cos)
	rectify = kinked(Unary(gorgonia.Rectify, leaky(0)))
	siLU    = smooth(op.SiLU, siLUOf, siLUSlope)
)

func sigmoid(x float64) float64   { return 1 / (1 + math.Exp(-x)) }
func siLUOf(x float64) float64    { return x * sigmoid(x) }
func siLUSlope(x float64) float64 { return sigmoid(x) * (1 + x*sigmoid(-x)) }

func smooth(build func(*gorgonia.Node) (*gorgonia.Node, error), f, slope func(float64) float64) Op {
	return Unary(build, func(x float64) (float64, float64) { return f(x), slope(x) })
}

func power(build func(*gorgonia.Node) (*gorgonia.Node, error), p float64) Op {
	return Unary(build, func(x float64) (float64, float64) { return math.Pow(x, p), p * math.Pow(x, p-1) })
}

var elementwiseOps = map[string]Op{
	"Sin":      sin,
	"Cos":      smooth(gorgonia.Cos, math.Cos, func(x float64) float64 { return -math.Sin(x) }),
	"Exp":      ofSmall(smooth(gorgonia.Exp, math.Exp, math.Exp)),
	"Expm1":    ofSmall(smooth(gorgonia.Expm1, math.Expm1, math.Exp)),
	"Cube":     ofSmall(power(gorgonia.Cube, 3)),
	"Softplus": ofSmall(smooth(gorgonia.Softplus, func(x float64) float64 { return math.Log1p(math.Exp(x)) }, sigmoid)),
	"SiLU": smooth(func(x *gorgonia.Node) (*gorgonia.Node, error) {
		return gorgonia.HadamardProd(x, must(gorgonia.Sigmoid(x)))
	}, siLUOf, siLUSlope),

	"Log":         ofPositive(smooth(gorgonia.Log, math.Log, func(x float64) float64 { return 1 / x })),
	"Log2":        ofPositive(smooth(gorgonia.Log2, math.Log2, func(x float64) float64 { return 1 / (x * math.Ln2) })),
	"Log1p":       ofPositive(smooth(gorgonia.Log1p, math.Log1p, func(x float64) float64 { return 1 / (1 + x) })),
	"Sqrt":        ofPositive(power(gorgonia.Sqrt, 0.5)),
	"Inverse":     ofPositive(power(gorgonia.Inverse, -1)),
	"InverseSqrt": ofPositive(power(gorgonia.InverseSqrt, -0.5)),

	"Rectify":   rectify,
	"LeakyRelu": leakyRelu,
	"Abs":       kinked(smooth(gorgonia.Abs, math.Abs, sign)),
	"Sign":      kinked(stepped(gorgonia.Sign, sign)),
	"Floor":     stepped(gorgonia.Floor, math.Floor),
	"Ceil":      stepped(gorgonia.Ceil, math.Ceil),

	"HadamardDiv": divide,
	"Pow":         ofSmall(pow),
	"scalars":     withScalar,
	"Lt":          compare(gorgonia.Lt, func(a, b float64) bool { return a < b }),
	"Lte":         compare(gorgonia.Lte, func(a, b float64) bool { return a <= b }),
	"Gt":          compare(gorgonia.Gt, func(a, b float64) bool { return a > b }),
	"Gte":         compare(gorgonia.Gte, func(a, b float64) bool { return a >= b }),
	"Eq":          compare(gorgonia.Eq, func(a, b float64) bool { return a == b }),
	"Ne":          compare(gorgonia.Ne, func(a, b float64) bool { return a != b }),
	"MaxBetween":  Binary(gorgonia.MaxBetween, between(1)),
	"MinBetween":  Binary(gorgonia.MinBetween, between(-1)),
}

func sign(x float64) float64 {
	if x == 0 {
		return 0
	}
	return math.Copysign(1, x)
}

func ofSmall(op Op) Op {
	return func(g *Graph, x *Tensor) *Tensor {
		if slices.ContainsFunc(x.Elements, func(n *Number) bool { return math.Abs(n.Value) > 2 }) {
			return nil
		}
		return op(g, x)
	}
}

func ofPositive(op Op) Op {
	return func(g *Graph, x *Tensor) *Tensor { return op(g, g.positive(x)) }
}

// positive returns x² + ½.
func (g *Graph) positive(x *Tensor) *Tensor {
	return g.zip(gorgonia.Add, power(gorgonia.Square, 2)(g, x), g.constant(0.5), g.add)
}

func (g *Graph) constant(value float64) *Tensor {
	node := gorgonia.NewConstant(value)
	if g.Dtype == tensor.Float32 {
		node = gorgonia.NewConstant(float32(value))
	}
	return &Tensor{Node: node, Elements: []*Number{g.Number(value)}}
}

// kinked is for an op whose slope jumps at 0.
func kinked(op Op) Op {
	return func(g *Graph, x *Tensor) *Tensor {
		for _, n := range x.Elements {
			g.nearKink(n.Value, 0)
		}
		return op(g, x)
	}
}

func leakyRelu(g *Graph, x *Tensor) *Tensor {
	slope := pick(g, 0.25, 0, 2, -0.5)
	build := func(x *gorgonia.Node) (*gorgonia.Node, error) { return gorgonia.LeakyRelu(x, slope) }
	return kinked(Unary(build, leaky(slope)))(g, x)
}

// stepped adds to x a function of it that has no gradient, and that jumps at whole numbers at most.
func stepped(build func(*gorgonia.Node) (*gorgonia.Node, error), f func(float64) float64) Op {
	return func(g *Graph, x *Tensor) *Tensor {
		steps := g.Tensor(must(build(x.Node)), func(index []int) *Number {
			value := x.At(index...).Value
			g.nearKink(value, math.Round(value))
			return g.Number(f(value))
		})
		return g.zip(gorgonia.Add, x, steps, g.add)
	}
}

func (g *Graph) subtract(a, b *Number) *Number { return g.Sum(a, g.Scale(b, -1)) }

func (g *Graph) quotient(a, b *Number) *Number {
	return g.Number(a.Value/b.Value, Term{a, 1 / b.Value}, Term{b, -a.Value / (b.Value * b.Value)})
}

func divide(g *Graph, x *Tensor) *Tensor {
	return g.zip(gorgonia.HadamardDiv, x, g.positive(g.Like(x)), g.quotient)
}

func pow(g *Graph, x *Tensor) *Tensor {
	exponent := pick(g, x, g.constant(2), g.constant(-1.5))
	return g.zip(gorgonia.Pow, g.positive(x), exponent, func(a, b *Number) *Number {
		y := math.Pow(a.Value, b.Value)
		return g.Number(y, Term{a, y * b.Value / a.Value}, Term{b, y * math.Log(a.Value)})
	})
}

// arithmetic combines two tensors, in either order.
func (g *Graph) arithmetic(a, b *Tensor) *Tensor {
	if g.Rand.IntN(2) == 0 {
		a, b = b, a
	}
	switch g.Rand.IntN(3) {
	case 0:
		return g.zip(gorgonia.Add, a, b, g.add)
	case 1:
		return g.zip(gorgonia.Sub, a, b, g.subtract)
	}
	return g.zip(gorgonia.HadamardProd, a, b, g.Product)
}

// withScalar combines x with a constant, a scalar input, or its own mean.
func withScalar(g *Graph, x *Tensor) *Tensor {
	switch g.Rand.IntN(3) {
	case 0:
		return g.arithmetic(x, g.constant(pick(g, 0.75, -2)))
	case 1:
		return g.arithmetic(x, g.Input())
	}
	return g.arithmetic(x, g.reduce(x, nil, gorgonia.Mean, g.mean))
}

// compare adds to x its comparison with itself, a constant or another tensor.
func compare(build func(a, b *gorgonia.Node, retSame bool) (*gorgonia.Node, error), holds func(a, b float64) bool) Op {
	return func(g *Graph, x *Tensor) *Tensor {
		a, b := x, x
		switch g.Rand.IntN(3) {
		case 0:
			b = g.constant(pick(g, 0, 0.125))
		case 1:
			b = g.variable(x.Shape())
		}
		if g.Rand.IntN(2) == 0 {
			a, b = b, a
		}
		asNumbers := func(a, b *gorgonia.Node) (*gorgonia.Node, error) { return build(a, b, true) }
		return g.zip(gorgonia.Add, x, g.zip(asNumbers, a, b, func(a, b *Number) *Number {
			g.nearTie(a, b)
			if holds(a.Value, b.Value) {
				return g.Number(1)
			}
			return g.Number(0)
		}), g.add)
	}
}

// between picks the greater number, or for a direction of −1 the lesser. Of equals, the first gets the gradient.
func between(direction float64) func(g *Graph, a, b *Number) *Number {
	return func(g *Graph, a, b *Number) *Number {
		g.nearTie(a, b)
		if direction*b.Value > direction*a.Value {
			return b
		}
		return a
	}
}
