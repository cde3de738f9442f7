package lower

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/ir"
	"gorgonia.org/gorgonia"
)

// gorgonia.Conv2d unfolds its input into a matrix of patches, with a row for each place of the window. With a
// filter flattened to one row an output channel, and y and dy as one row a patch, it and its gradients are:
//
//	y = patches · filterᵀ      dw = dyᵀ · patches      dx = col2im(dy · filter)
//
// Each becomes a pass of a convolution, in channels-first order. The views between that order and the rows
// cancel against Gorgonia's own transposes, and then nothing reads the im2col or the product under col2im.

// convolution returns a product of matrices as a convolution's output or its filter's gradient, or else nil.
func (g *Graph) convolution(n *gorgonia.Node) *ir.Value {
	if x, unfold := g.unfolded(n, 0); x != nil {
		filter := g.factor(n, 1).TransposeMatrices()
		p, ok := unfoldProblem(unfold, conv.Forward, x.Type, x.Shape, filter.Shape[0])
		if ok {
			return g.convolve(n, p, nil, x, filter.Reshape(p.Shape(conv.W, 2)...)).Transpose(0, 2, 3, 1)
		}
	}
	if x, unfold := g.unfolded(n, 1); x != nil {
		dy := g.factor(n, 0).TransposeMatrices()
		p, ok := unfoldProblem(unfold, conv.BackwardWeights, x.Type, x.Shape, dy.Shape[1])
		if ok {
			return g.convolve(g.forwardProduct(n), p, nil, x, channelsFirst(dy, p))
		}
	}
	return nil
}

// unfolded returns the input and the node of the im2col whose patches are a product's factor, or nil.
func (g *Graph) unfolded(product *gorgonia.Node, factor int) (x *ir.Value, unfold *gorgonia.Node) {
	patches := child(product, factor)
	if isTransposed(product, factor) || !is(patches, reshapeOp) {
		return nil, nil
	}
	unfold = child(patches, 0)
	if !is(unfold, unfoldOp) || patches.Shape()[1] != unfold.Shape()[3] {
		return nil, nil
	}
	return g.Dense(child(unfold, 0)), unfold
}

// unfoldProblem returns the convolution that has the windows of an im2col or a col2im.
func unfoldProblem(n *gorgonia.Node, pass conv.Pass, t conv.Type, x []int, filters int) (conv.Problem, bool) {
	p, err := conv.Layer{
		Type: t, X: x, W: append([]int{filters, x[1]}, settings(n, "h", "w")...), Groups: 1,
		Pad: settings(n, "padH", "padW"), Stride: settings(n, "strideH", "strideW"),
		Dilation: settings(n, "dilationH", "dilationW"),
	}.Problem(pass)
	return p, err == nil
}

// channelsFirst returns a convolution's output, given one row a patch.
func channelsFirst(rows *ir.Value, p conv.Problem) *ir.Value {
	return rows.Reshape(p.N, p.Out[1], p.Out[2], p.K).Transpose(0, 3, 1, 2)
}

// forwardProduct returns the product that another is a gradient of, or else that other. It stands for their layer.
func (g *Graph) forwardProduct(gradient *gorgonia.Node) *gorgonia.Node {
	of := g.differentiated(child(gradient, 1), child(gradient, 0))
	if at := slices.IndexFunc(of, func(n *gorgonia.Node) bool { return is(n, productOp) }); at >= 0 {
		return of[at]
	}
	return gradient
}

// fold is the rule of col2im. Layers with the same input and windows share an im2col, so it may get a sum of products.
func fold(g *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value {
	folded := map[*gorgonia.Node]*ir.Value{}
	var visit func(term *gorgonia.Node) *ir.Value
	visit = func(term *gorgonia.Node) *ir.Value {
		v, known := folded[term]
		switch {
		case known || g.Dense(term) == nil || g.Dense(term).Size() != inputs[0].Size():
		case is(term, reshapeOp):
			v = visit(child(term, 0))
		case operator(term) == "+":
			if a, b := visit(child(term, 0)), visit(child(term, 1)); a != nil && b != nil {
				v = a.Add(b)
			}
		case productKindOf(term) == matrixByMatrix && g.operands(term) != nil:
			v = g.inputGradient(n, term)
		}
		folded[term] = v
		return v
	}
	return visit(child(n, 0))
}

// inputGradient returns the col2im of a product.
func (g *Graph) inputGradient(fold, product *gorgonia.Node) *ir.Value {
	dy, filter := g.factor(product, 0), g.factor(product, 1)
	p, ok := unfoldProblem(fold, conv.BackwardData, dy.Type, fold.Shape(), filter.Shape[0])
	if !ok {
		return nil
	}
	return g.convolve(g.forwardProduct(product), p, nil, channelsFirst(dy, p), filter.Reshape(p.Shape(conv.W, 2)...))
}
