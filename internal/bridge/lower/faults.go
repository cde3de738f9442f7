package lower

import (
	"math"
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/ir"
	"gorgonia.org/gorgonia"
)

// mendGradient returns the right elements for a node that one of Gorgonia's wrong derivatives
// has built, and nil for any other. The first operand of each is the gradient that it was given.
func (g *Graph) mendGradient(n *gorgonia.Node) *ir.Value {
	switch {
	case operator(n) == "÷":
		return g.mendQuotient(child(n, 0), child(n, 1))
	case productKindOf(n) == matrixByVector && isTransposed(n, 0):
		return g.mendOuterProduct(child(n, 0), child(n, 1))
	}
	return nil
}

func (g *Graph) mendQuotient(grad, divisor *gorgonia.Node) *ir.Value {
	isConstant := func(n *gorgonia.Node, number float64) bool {
		v := g.Dense(n)
		return v != nil && v == v.Filled(number)
	}
	switch {
	case operator(divisor) == "÷" && isConstant(child(divisor, 1), math.Ln2): // Log2 has grad / (x / ln 2)
		x := child(divisor, 0)
		isLog2 := func(y *gorgonia.Node) bool { return operator(y) == "log2" }
		if slices.ContainsFunc(g.differentiated(x, grad), isLog2) {
			return spread(g.Dense(grad), x).Div(g.Dense(x).Times(math.Ln2))
		}
	case operator(divisor) == "⊙" && isConstant(child(divisor, 0), 2): // InverseSqrt has the negative of grad / 2y³
		cube := child(divisor, 1)
		if operator(cube) != "cube" {
			break
		}
		if y := child(cube, 0); operator(y) == "invSqrt" && y.Deriv() == grad {
			return spread(g.Dense(grad), cube).Mul(g.Dense(cube)).Times(0.5)
		}
	}
	return nil
}

// mendOuterProduct is given the operands of gradᵀ·v, which Gorgonia takes for the gradient of a factor v.
func (g *Graph) mendOuterProduct(grad, v *gorgonia.Node) *ir.Value {
	for _, of := range g.differentiated(v, grad) {
		if productKindOf(of) != outerProduct {
			continue
		}
		x, y, matrix := child(of, 0), child(of, 1), g.Dense(grad)
		dx, dy := timesVector(matrix, g.Dense(y)), vectorTimes(g.Dense(x), matrix)
		switch {
		case x == y: // where the one node is added to itself
			return dx.Add(dy.Reshape(dx.Shape...)).Times(0.5)
		case v == x:
			return dx
		}
		return dy
	}
	return nil
}

// sharedState identifies what an op leaves for its gradient's Do behind the graph's back. It is nil for most nodes.
func sharedState(n *gorgonia.Node) any {
	switch bridge.OpType(n) {
	case "*gorgonia.maxPoolOp", "*gorgonia.maxPoolDiffOp", "*gorgonia.avgPoolOp", "*gorgonia.avgPoolDiffOp",
		"*gorgonia.dropoutOp", "*gorgonia.dropoutDiffOp":
		return outputNode(n)
	case "*gorgonia.BatchNormOp", "*gorgonia.batchnormDiffOp", "*gorgonia.GroupNormOp", "*gorgonia.groupNormDiffOp":
		return child(n, 0)
	}
	return nil
}

// keepPairsTogether leaves such an op to its Do if its gradient will be.
func (g *Graph) keepPairsTogether() {
	g.leftWhole = map[any]bool{}
	for _, n := range g.Nodes {
		state := sharedState(n)
		if state == nil {
			continue
		}
		for _, operand := range bridge.Children(n) {
			g.leftWhole[state] = g.leftWhole[state] || g.config.Irregular[operand]
		}
	}
}

// fault says how a node's own Do is known to be wrong, if it is.
func fault(n *gorgonia.Node) string {
	switch bridge.OpType(n) {
	case "*gorgonia.avgPoolOp":
		return "AveragePool2D divides by the wrong number"
	case "*gorgonia.GroupNormOp":
		return "GroupNorm does not normalise"
	case "*gorgonia.dropoutDiffOp":
		return "Dropout's gradient is right only for a probability of 0.5"
	case "*gorgonia.maxPoolOp":
		if _, isFloat := bridge.TypeOf(n.Dtype()); !isFloat {
			return "MaxPool2D gives zeros for integers"
		}
	case "gorgonia.sumOp", "*gorgonia.maxOp":
		along, ok := bridge.Field[[]int](n.Op(), "along")
		rank := child(n, 0).Dims()
		isInner := func(axis int) bool { return axis > 1 && axis < rank-1 }
		if ok && len(*along) < rank && slices.ContainsFunc(*along, isInner) {
			return "Sum, Mean and Max can be wrong along an inner axis after the second"
		}
	case unfoldOp:
		if !unfoldFits(n, child(n, 0).Shape(), n.Shape()) {
			return "Conv2d's window is larger than its padded input"
		}
	case foldOp:
		if !unfoldFits(n, n.Shape(), child(n, 0).Shape()) {
			return "Conv2d's gradients of gradients are wrong"
		}
	}
	return ""
}

// unfoldFits reports whether an im2col or a col2im has the shapes that its settings call for, if they can be read.
func unfoldFits(n *gorgonia.Node, x, patches []int) (fits bool) {
	defer func() { fits = recover() != nil || fits }()
	p, ok := unfoldProblem(n, conv.Forward, conv.Float32, x, 1)
	return ok && slices.Equal(patches, []int{p.N, p.Out[1], p.Out[2], p.C * p.Filter.Volume()})
}

var warned sync.Map // the faults that this process has been told of

// warnIfWrong warns once of an op that is left to its Do and is known to give wrong results.
func warnIfWrong(n *gorgonia.Node) {
	if text := fault(n); text != "" {
		warn(text, n)
	}
}

func warn(text string, n *gorgonia.Node) {
	if _, again := warned.LoadOrStore(text, true); !again {
		config.Log().Warn("findconv: a node is left to Gorgonia, whose "+text, "node", n.Name())
	}
}
