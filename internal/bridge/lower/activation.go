package lower

import (
	"cmp"

	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
)

// Gorgonia spells some activations in several ops. These functions find them again, since
// a convolution can take a rectifier in, and since the spelling may do needless work.

func add(a, b *ir.Value) *ir.Value {
	if v := cmp.Or(leakyRelu(a, b), siLUGradient(a, b), siLUGradient(b, a)); v != nil {
		return v
	}
	return a.Add(b)
}

// multiply recognises gorgonia.Rectify, which is x·(x ≥ 0).
func multiply(x, b *ir.Value) *ir.Value {
	if b.Applies(expr.LessEqual) && b.Inputs[0].Is(0) && b.Inputs[1] == x {
		return x.Rectify(0)
	}
	return x.Mul(b)
}

// leakyRelu recognises the terms of Rectify(x) + x·(x < 0)·slope.
func leakyRelu(a, b *ir.Value) *ir.Value {
	if slope, ok := a.Slope(); !ok || slope != 0 || !b.Applies(expr.Mul) || b.Inputs[1].Kind != ir.Constant {
		return nil
	}
	x, leak := a.Inputs[2], b.Inputs[0]
	if !leak.Applies(expr.Mul) || leak.Inputs[0] != x || !leak.Inputs[1].TestsNegative(x) {
		return nil
	}
	return x.Rectify(b.Inputs[1].Number)
}

// siLUGradient recognises the terms of σ(x)·g + σ(x)·σ(−x)·(x·g). In this sum, 1 − σ(x) is
// as good as σ(−x), and saves an exponential.
func siLUGradient(a, b *ir.Value) *ir.Value {
	if !a.Applies(expr.Mul) || !a.Inputs[0].Applies(expr.Sigmoid) || !b.Applies(expr.Mul) {
		return nil
	}
	y, g := a.Inputs[0], a.Inputs[1]
	x := y.Inputs[0]
	if b != y.Mul(x.Map(expr.Neg).Map(expr.Sigmoid)).Mul(x.Mul(g)) {
		return nil
	}
	one := x.Filled(1)
	return a.Mul(x.MulAdd(one.Sub(y), one))
}
