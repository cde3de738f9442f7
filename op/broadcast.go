package op

import (
	"fmt"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// broadcasting applies one of Gorgonia's binary ops, having repeated each operand along
// its axes of length 1 to fit the other. Gorgonia's own broadcasts will not do: their
// gradient is wrong along the third of four axes, and can panic on a LispMachine.
func broadcasting(
	g *gorgonia.ExprGraph, apply func(a, b *gorgonia.Node) (*gorgonia.Node, error), a, b *gorgonia.Node,
) (result *gorgonia.Node, err error) {
	shape := a.Shape()
	if len(shape) != b.Dims() {
		return nil, errors.Errorf("%v and %v differ in their number of axes", a.Shape(), b.Shape())
	}
	for axis, size := range b.Shape() {
		if size != shape[axis] && min(size, shape[axis]) != 1 {
			return nil, errors.Errorf("%v and %v differ on axis %d", a.Shape(), b.Shape(), axis)
		}
		shape[axis] = max(shape[axis], size)
	}
	operands := gorgonia.Nodes{a, b}
	for i, n := range operands {
		if slices.Equal(n.Shape(), shape) {
			continue
		}
		if n.Graph() == nil {
			n = g.AddNode(n)
		}
		repeat := func(l *layerSpec) *step {
			if l.typ == conv.Float32 {
				return repeatStep[float32](l.typ, n.Shape(), shape)
			}
			return repeatStep[float64](l.typ, n.Shape(), shape)
		}
		operands[i], err = addLayer("BatchNorm broadcast", fmt.Sprint(shape), gorgonia.Nodes{n}, repeat)
		if err != nil {
			return nil, err
		}
	}
	return apply(operands[0], operands[1])
}

// repeatStep repeats a tensor on the host, by reading it with a stride of 0. Its transpose sums the repeats.
func repeatStep[T conv.Float](t conv.Type, small, large tensor.Shape) *step {
	strides, stride := make([]int, len(small)), 1
	for axis, size := range slices.Backward(small) {
		if size > 1 {
			strides[axis] = stride
		}
		stride *= size
	}
	repeat, sum := &step{inputs: shapes{small}, result: large}, &step{name: "sum", inputs: shapes{large}, result: small}
	repeat.run = func(c *engine.Call, _ *layerState, inputs arrays, result *engine.Array) {
		if from := c.Download(inputs[0]); from.Size() > 0 {
			to := result.Overwrite(large.TotalSize() * t.Size())
			view[T]{driver.Elements[T](from), large, strides}.rowMajor(&to, true)
		}
	}
	sum.run = func(c *engine.Call, _ *layerState, inputs arrays, result *engine.Array) {
		from := driver.Elements[T](c.Download(inputs[0]))
		if len(from) == 0 {
			return
		}
		// Long sums are taken in float64, so that they keep float32's accuracy.
		sums := view[float64]{make([]float64, small.TotalSize()), large, strides}
		width := large[len(large)-1]
		for row := range len(from) / width {
			offset := sums.rowOffset(row)
			for i, addend := range from[row*width:][:width] {
				sums.data[offset+i*strides[len(strides)-1]] += float64(addend)
			}
		}
		to := driver.Elements[T](result.Overwrite(len(sums.data) * t.Size()))
		for i, sum := range sums.data {
			to[i] = T(sum)
		}
	}
	repeat.gradients = func(apply applier, _ []term, grad term) []term { return []term{apply(sum, grad)} }
	sum.gradients = func(apply applier, _ []term, grad term) []term { return []term{apply(repeat, grad)} }
	return repeat
}
