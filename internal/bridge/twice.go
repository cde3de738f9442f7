package bridge

import (
	"fmt"
	"hash"

	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// The gradients of some of Gorgonia's ops cannot be differentiated again.
// Differentiate mends two, and refuses the rest.

// differentiableOnce lists ops whose gradients make a later Backpropagate panic, or give wrong numbers.
var differentiableOnce = []string{
	"gorgonia.im2colOp", "*gorgonia.maxPoolOp", "*gorgonia.avgPoolOp", "*gorgonia.upsampleOp", "*gorgonia.dropoutOp",
	"*gorgonia.BatchNormOp", "*gorgonia.GroupNormOp", "*gorgonia.byIndicesOp", "*gorgonia.ctcLossOp",
	"*gorgonia.sparsemaxOp",
}

// foreignGradients builds the gradients of the children of a node whose op is not ours.
func foreignGradients(n, grad *gorgonia.Node) (gorgonia.Nodes, error) {
	if OpType(n) == "*gorgonia.softmaxOp" {
		return softmaxGradient(n, grad)
	}
	grads, err := n.Op().(gorgonia.SDOp).SymDiff(Children(n), n, grad)
	if err == nil && len(grads) == 1 && OpType(grads[0]) == "gorgonia.sliceIncrOp" {
		grads[0], err = gorgonia.ApplyOp(sliceGradient{grads[0].Op().(gorgonia.SDOp)}, Children(grads[0])...)
	}
	return grads, err
}

// sliceGradient is Gorgonia's op for that, whose inputs are the sliced tensor and the slice's gradient.
// The op claims to vary with the first, though it varies with the second alone.
type sliceGradient struct{ gorgonia.SDOp }

func (s sliceGradient) DiffWRT(int) []bool   { return []bool{false, true} }
func (s sliceGradient) OverwritesInput() int { return -1 }
func (s sliceGradient) ReturnsPtr() bool     { return false }

func (s sliceGradient) SymDiff(children gorgonia.Nodes, output, grad *gorgonia.Node) (gorgonia.Nodes, error) {
	grads, err := s.SDOp.SymDiff(children, output, grad)
	if err != nil {
		return nil, err
	}
	return gorgonia.Nodes{nil, grads[1]}, nil
}

func (s sliceGradient) WriteHash(h hash.Hash) {
	fmt.Fprint(h, "findconv ")
	s.SDOp.WriteHash(h)
}

func (s sliceGradient) Hashcode() uint32 { return hashOf(s) }

// softmaxGradient stands in for Gorgonia's, which has no gradient of its own.
func softmaxGradient(y, grad *gorgonia.Node) (gorgonia.Nodes, error) {
	axis, hasAxis := Field[int](y.Op(), "axis")
	isLog, hasIsLog := Field[bool](y.Op(), "isLog")
	if !hasAxis || !hasIsLog {
		return nil, errors.New("the softmax's settings cannot be read in this version of Gorgonia")
	}
	t, _ := TypeOf(y.Dtype())
	gradient := nn.NewLayer("SoftMax gradient", t, [][]int{y.Shape(), y.Shape()}, func(in ...*ir.Value) *ir.Value {
		return nn.SoftmaxGradient(in[0], in[1], SoftmaxAxis(*axis, y.Shape()), *isLog)
	})
	dx, err := addPlain(gradient, y, grad)
	return gorgonia.Nodes{dx}, err
}

// SoftmaxAxis resolves the setting of Gorgonia's SoftMax, whose default is the last axis, or a column's first.
func SoftmaxAxis(axis int, shape tensor.Shape) int {
	switch {
	case axis == -1 && shape.IsColVec():
		return 0
	case axis < 0:
		return axis + len(shape)
	}
	return axis
}
