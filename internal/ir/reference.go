package ir

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/resample"
	"github.com/pkg/errors"
)

// Reference computes a value's elements from its inputs', straight from the definitions. It is for
// small tensors whose numbers are needed while a graph is built, so it has no convolution, product or pooling.
func (v *Value) Reference(inputs [][]float64) ([]float64, error) {
	elements := make([]float64, v.Size())
	// each visits the points of a shape, with the element that a view gives them.
	each := func(shape []int, view expr.View, visit func(i, at int)) {
		point := make([]int, len(shape))
		for i := range Size(shape) {
			visit(i, view.At(point))
			expr.Next(point, shape)
		}
	}
	switch r, isResample := v.Work.(engine.Resample); {
	case v.Kind == Constant:
		for i := range elements {
			elements[i] = v.Number
		}
	case v.Kind == Reshape:
		copy(elements, inputs[0])
	case v.Kind == Elementwise:
		for i := range elements {
			var operands [3]float64
			for j, in := range inputs {
				operands[j] = in[i]
			}
			elements[i] = v.Op.Apply(operands[0], operands[1], operands[2])
		}
	case v.Kind == View:
		each(v.Shape, v.Views[0], func(i, at int) { elements[i] = inputs[0][at] })
	case v.Kind == Join:
		for j, part := range v.Inputs {
			each(part.Shape, v.Views[j], func(i, at int) { elements[at] = inputs[j][i] })
		}
	case v.Kind == Reduce:
		terms := make([][]float64, len(elements))
		each(v.Inputs[0].Shape, tidy(v.Shape, RowMajor(v.Shape)), func(i, at int) {
			terms[at] = append(terms[at], inputs[0][i])
		})
		for i := range elements {
			elements[i] = v.Reduction.Apply(terms[i])
		}
	case isResample:
		elements = resample.Reference(r.Problem, inputs[0])
	default:
		return nil, errors.Errorf("%v can be computed only by a program", v)
	}
	if v.Type == conv.Float32 {
		for i, element := range elements {
			elements[i] = float64(float32(element))
		}
	}
	return elements, nil
}
