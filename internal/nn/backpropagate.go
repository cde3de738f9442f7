package nn

import (
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/window"
)

// backpropagate returns the gradient of x, given that of y, or nil if it is zero.
func backpropagate(y, grad, x *ir.Value) (*ir.Value, error) {
	values := ir.Needed(y)
	varies := map[*ir.Value]bool{x: true}
	for _, v := range values {
		varies[v] = varies[v] || slices.ContainsFunc(v.Inputs, func(in *ir.Value) bool { return varies[in] })
	}
	grads := map[*ir.Value]*ir.Value{y: grad}
	for _, v := range slices.Backward(values) {
		for i, in := range v.Inputs {
			if grads[v] == nil || !varies[in] {
				continue
			}
			part, err := partial(v, i, grads[v])
			switch {
			case err != nil:
				return nil, err
			case part != nil && grads[in] != nil:
				grads[in] = grads[in].Add(part)
			case part != nil:
				grads[in] = part
			}
		}
	}
	return grads[x], nil
}

// partial returns what the gradient g of y adds to that of its input number i, or nil for nothing.
func partial(y *ir.Value, i int, g *ir.Value) (*ir.Value, error) {
	x := y.Inputs[i]
	switch y.Kind {
	case ir.Elementwise:
		return elementwisePartial(y, i, g), nil
	case ir.Reshape:
		return g.Reshape(x.Shape...), nil
	case ir.View:
		return g.Scatter(x.Shape, y.Views[0]), nil
	case ir.Join:
		return g.View(x.Shape, y.Views[i]), nil
	case ir.Reduce:
		return reductionPartial(y, g), nil
	}
	switch work := y.Work.(type) {
	case engine.Convolution:
		return convolutionPartial(work, y, i, g), nil
	case engine.Product:
		return productPartial(work, y, i, g), nil
	case engine.Window:
		return windowPartial(work.Problem, y, i, g), nil
	case engine.Resample:
		return g.ResampleBy(work.Problem.Table.Transposed(), work.Problem.Inner, x.Shape), nil
	}
	return nil, ErrNoGradient
}

func elementwisePartial(y *ir.Value, i int, g *ir.Value) *ir.Value {
	x, zero, one := y.Inputs[i], y.Filled(0), y.Filled(1)
	a, b := y.Inputs[0], y.Inputs[min(1, len(y.Inputs)-1)]
	switch y.Op {
	case expr.Neg:
		return g.Map(expr.Neg)
	case expr.Abs:
		return g.Mul(zero.Less(x).Sub(x.Less(zero)))
	case expr.Sqrt:
		return g.Div(y.Times(2))
	case expr.Exp:
		return g.Mul(y)
	case expr.Expm1:
		return g.Mul(x.Map(expr.Exp))
	case expr.Log:
		return g.Div(x)
	case expr.Log1p:
		return g.Div(x.Plus(1))
	case expr.Tanh:
		return g.Mul(one.Sub(y.Mul(y)))
	case expr.Sigmoid:
		return g.Mul(y.Mul(one.Sub(y)))
	case expr.Erf:
		return g.Mul(x.Mul(x).Map(expr.Neg).Map(expr.Exp).Times(2 / math.SqrtPi))
	case expr.Sin:
		return g.Mul(x.Map(expr.Cos))
	case expr.Cos:
		return g.Mul(x.Map(expr.Sin)).Map(expr.Neg)
	case expr.Add:
		return g
	case expr.Sub:
		return choose(i, g, g.Map(expr.Neg))
	case expr.Mul, expr.MulAdd:
		return choose(i, g.Mul(b), g.Mul(a), g)
	case expr.Div:
		return choose(i, g.Div(b), g.Div(b).Mul(y).Map(expr.Neg))
	case expr.Pow:
		return choose(i, g.Mul(b).Mul(ir.Apply(expr.Pow, a, b.Plus(-1))), g.Mul(y).Mul(a.Map(expr.Log)))
	case expr.Max, expr.Min: // of two equal operands, the first gets the gradient
		first := ir.Apply(expr.Equal, a, y)
		return choose(i, first.Select(g, zero), first.Select(zero, g))
	case expr.Select:
		if slope, isRectifier := y.Slope(); isRectifier { // which is common enough to save two operations on
			return choose(i, nil, nil, a.Select(g.Times(slope), g))
		}
		return choose(i, nil, a.Select(g, zero), a.Select(zero, g))
	}
	return nil // the comparisons and roundings are flat
}

// choose picks an operand's gradient. Those that it leaves are never computed.
func choose(operand int, gradients ...*ir.Value) *ir.Value { return gradients[operand] }

func reductionPartial(y, g *ir.Value) *ir.Value {
	x := y.Inputs[0]
	count := float64(x.Size() / y.Size())
	switch y.Reduction {
	case expr.Mean:
		g = g.Times(1 / count)
	case expr.Variance:
		return x.Sub(x.ReduceTo(expr.Mean, y.Shape)).Mul(g.Times(2 / count))
	case expr.Greatest: // equal maxima share the gradient
		isGreatest := ir.Apply(expr.Equal, x, y)
		return isGreatest.Select(g.Div(isGreatest.ReduceTo(expr.Sum, y.Shape)), x.Filled(0))
	}
	return g.Broadcast(x.Shape)
}

// convolutionPartial relies on the three passes being each other's gradients.
func convolutionPartial(c engine.Convolution, y *ir.Value, i int, g *ir.Value) *ir.Value {
	if c.Problem.Rectify {
		g = y.Map(expr.Signbit).Select(g.Times(c.Problem.Slope), g)
	}
	operands := c.Problem.Pass.Operands()
	if i == len(operands) {
		return sumByChannel(g).Reshape(y.Inputs[i].Shape...)
	}
	var tensors [3]*ir.Value
	tensors[operands[0]], tensors[operands[1]], tensors[c.Problem.Pass.Result()] = y.Inputs[0], y.Inputs[1], g
	c.Problem = c.Problem.As(conv.PassFor(operands[i]))
	operands = c.Problem.Pass.Operands()
	return ir.Convolve(c, tensors[operands[0]], tensors[operands[1]])
}

func windowPartial(p window.Problem, y *ir.Value, i int, g *ir.Value) *ir.Value {
	switch {
	case p.Kind == window.MaxPool:
		return g.Unpool(p, y.Places())
	case i == 1: // the places
		return nil
	case p.Kind == window.MaxPoolGradient:
		return g.GatherAt(p, y.Inputs[1])
	}
	return g.Unpool(p, y.Inputs[1])
}

func productPartial(p engine.Product, y *ir.Value, i int, g *ir.Value) *ir.Value {
	factors, transposed := slices.Clone(y.Inputs), [2]bool{p.Geometry.TransA, p.Geometry.TransB}
	for j := range factors {
		if transposed[j] {
			factors[j] = factors[j].TransposeMatrices()
		}
	}
	left, right := g, factors[1].TransposeMatrices()
	if i == 1 {
		left, right = factors[0].TransposeMatrices(), g
	}
	if transposed[i] { // the gradient is wanted in the order that the factor is stored
		left, right = right.TransposeMatrices(), left.TransposeMatrices()
	}
	return ir.MatMul(left, right)
}
