package lower

import (
	"fmt"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// rule returns the elements of a node of one of Gorgonia's ops, given its children's, each in its node's
// declared shape. A rule that meets anything unexpected returns nil, or panics as setting and package ir
// do. The node is then left to Do.
type rule func(g *Graph, n *gorgonia.Node, inputs []*ir.Value) *ir.Value

// rules is keyed by bridge.OpType.
var rules = map[string]rule{
	binaryOp:              binary,
	unaryOp:               unary,
	"gorgonia.minBetween": between(expr.Min),
	"gorgonia.maxBetween": between(expr.Max),

	"gorgonia.Iop":         same,
	reshapeOp:              same,
	"*gorgonia.repeatOp":   repeat,
	"gorgonia.transposeOp": transpose,
	concatOp:               concat,
	sliceOp:                slice,
	"gorgonia.sliceIncrOp": sliceGradient,

	"gorgonia.sumOp":          reduce(expr.Sum),
	"*gorgonia.maxOp":         reduce(expr.Greatest),
	"*gorgonia.softmaxOp":     softmax,
	"*gorgonia.softmaxDiffOp": softmaxGradient,

	productOp:              product,
	"gorgonia.tensordotOp": tensordot,
	foldOp:                 fold,

	"*gorgonia.globalAveragePoolOp": globalAveragePool,
	"*gorgonia.maxPoolOp":           output(maxPool),
	"*gorgonia.maxPoolDiffOp":       gradient(maxPool),
	"*gorgonia.avgPoolOp":           output(averagePool),
	"*gorgonia.avgPoolDiffOp":       gradient(averagePool),
	"*gorgonia.upsampleOp":          output(upsample),
	"*gorgonia.upsampleDiffOp":      gradient(upsample),
	"*gorgonia.dropoutOp":           output(dropout),
	"*gorgonia.dropoutDiffOp":       gradient(dropout),
	"*gorgonia.BatchNormOp":         output(batchNorm),
	"*gorgonia.batchnormDiffOp":     gradient(batchNorm),
	"*gorgonia.GroupNormOp":         output(groupNorm),
	"*gorgonia.groupNormDiffOp":     gradient(groupNorm),
}

// The ops that rules look for among a node's children.
const (
	binaryOp  = "gorgonia.elemBinOp"
	unaryOp   = "gorgonia.elemUnaryOp"
	reshapeOp = "gorgonia.reshapeOp"
	concatOp  = "gorgonia.concatOp"
	sliceOp   = "*gorgonia.sliceOp"
	productOp = "gorgonia.linAlgBinOp"
	unfoldOp  = "gorgonia.im2colOp"
	foldOp    = "gorgonia.col2imOp"
)

// applyRule returns a node's elements, or nil if it must be left to Do.
func (g *Graph) applyRule(n *gorgonia.Node) (v *ir.Value) {
	defer func() {
		if cause := recover(); cause != nil {
			config.Log().Debug("findconv: leaving a node to its own op", "node", n.Name(), "cause", cause)
			v = nil
		}
	}()
	name := bridge.OpType(n)
	if name == "gorgonia.sizeOp" { // which needs no elements
		return g.size(n)
	}
	rule, inputs := rules[name], g.operands(n)
	if rule == nil || inputs == nil || g.leftWhole[sharedState(n)] {
		return nil
	}
	if v = g.mendGradient(n); v == nil {
		v = rule(g, n, inputs)
	}
	if v == nil {
		return nil
	}
	return v.Reshape(n.Shape()...)
}

// operands returns the elements of a node's children, or nil unless all are floats that a kernel can read.
func (g *Graph) operands(n *gorgonia.Node) (inputs []*ir.Value) {
	for _, operand := range bridge.Children(n) {
		v := g.Dense(operand)
		if v == nil || operand.Dtype() == tensor.Bool || len(ir.Squeeze(v.Shape)) > expr.MaxRank {
			return nil
		}
		inputs = append(inputs, v)
	}
	return inputs
}

// field returns a pointer to a field of a node's op, and panics if there is none.
func field[T any](n *gorgonia.Node, name string) *T {
	pointer, ok := bridge.Field[T](n.Op(), name)
	if !ok {
		panic(fmt.Sprintf("%T has no field %s of the type %T", n.Op(), name, *new(T)))
	}
	return pointer
}

// setting is field for what never changes.
func setting[T any](n *gorgonia.Node, name string) T { return *field[T](n, name) }

func settings(n *gorgonia.Node, names ...string) (values []int) {
	for _, name := range names {
		values = append(values, setting[int](n, name))
	}
	return values
}

// differentiated lists the nodes that read an operand and that have the given gradient.
func (g *Graph) differentiated(operand, grad *gorgonia.Node) gorgonia.Nodes {
	if g.readers[grad] == nil { // all the terms of a long sum have one gradient, so this is worth an index
		g.readers[grad] = map[*gorgonia.Node]gorgonia.Nodes{}
		for _, n := range grad.DerivOf() {
			for _, read := range bridge.Children(n) {
				g.readers[grad][read] = append(g.readers[grad][read], n)
			}
		}
	}
	return g.readers[grad][operand]
}

func is(n *gorgonia.Node, op string) bool { return bridge.OpType(n) == op }

func child(n *gorgonia.Node, i int) *gorgonia.Node { return bridge.Children(n)[i] }
