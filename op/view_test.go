package op_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// layouts return an empty float64 tensor of a shape, each with its memory in another order.
var layouts = map[string]func(t *testing.T, shape ints) *tensor.Dense{
	"lazily transposed": func(t *testing.T, shape ints) *tensor.Dense {
		reversed := slices.Clone(shape)
		slices.Reverse(reversed)
		d := empty(reversed)
		ok(t, d.T())
		return d
	},
	"column-major": func(_ *testing.T, shape ints) *tensor.Dense {
		return tensor.New(tensor.Of(tensor.Float64), tensor.WithShape(shape...), tensor.AsFortran(nil))
	},
	"sliced outside": func(t *testing.T, shape ints) *tensor.Dense { return sliced(t, shape, 0, 1) },
	"sliced inside":  func(t *testing.T, shape ints) *tensor.Dense { return sliced(t, shape, len(shape)-1, 1) },
	"sliced by step": func(t *testing.T, shape ints) *tensor.Dense { return sliced(t, shape, len(shape)-1, 2) },
}

func empty(shape ints) *tensor.Dense {
	return tensor.New(tensor.Of(tensor.Float64), tensor.WithShape(shape...))
}

func sliced(t *testing.T, shape ints, axis, step int) *tensor.Dense {
	larger := slices.Clone(shape)
	larger[axis] = shape[axis]*step + 3
	ranges := make([]tensor.Slice, len(shape))
	ranges[axis] = gorgonia.S(1, 1+shape[axis]*step, step)
	view, err := empty(larger).Slice(ranges...)
	ok(t, err)
	return view.(*tensor.Dense)
}

// copyByCoordinates goes through At and SetAt alone, which honour any strides.
func copyByCoordinates(t *testing.T, to, from tensor.Tensor) tensor.Tensor {
	for i := range from.Shape().TotalSize() {
		at, err := tensor.Itol(i, from.Shape(), from.Shape().CalcStrides())
		ok(t, err)
		element, err := from.At(at...)
		ok(t, err)
		ok(t, to.SetAt(element, at...))
	}
	return to
}

func TestEveryLayoutOfEveryInput(t *testing.T) {
	l := conv.Layer{X: ints{2, 3, 5, 6}, W: ints{4, 3, 2, 3}, Type: conv.Float64, Epilogue: conv.Epilogue{Bias: true}}
	for name, layout := range layouts {
		rebind := func(t *testing.T, nodes ...*gorgonia.Node) {
			for _, n := range nodes {
				ok(t, gorgonia.Let(n, copyByCoordinates(t, layout(t, n.Shape()), n.Value().(tensor.Tensor))))
			}
		}
		t.Run(fmt.Sprint(name, "/Tape"), func(t *testing.T) {
			m := newModel(t, l)
			ok(t, m.Backpropagate())
			rebind(t, append(m.Graph.ByName("dy"), m.Inputs...)...)
			ok(t, m.Run())
			ok(t, m.Verify(m.Results()...))
		})
		// Here the gradients are clones of the inputs, and so have their layout.
		t.Run(fmt.Sprint(name, "/Lisp"), func(t *testing.T) {
			m := newModel(t, l)
			dot(m.Y, "dy", cases.SeedDY)
			rebind(t, m.Inputs...)
			machine := gorgonia.NewLispMachine(m.Graph)
			defer machine.Close()
			ok(t, machine.RunAll())
			got := []gorgonia.Value{m.Y.Value()}
			for _, n := range m.Inputs {
				got = append(got, copyByCoordinates(t, empty(n.Shape()), gradOf(t, n).(tensor.Tensor)))
			}
			ok(t, m.Verify(got...))
		})
	}
}

func TestInputsFromTransposeAndSlice(t *testing.T) {
	gradients := func(c convolution) []float64 {
		g := gorgonia.NewGraph()
		nhwc, filters := variable(g, "x", 1, 2, 5, 6, 3), variable(g, "w", 2, 7, 3, 3, 3)
		y := c(must(gorgonia.Transpose(nhwc, 0, 3, 1, 2)), must(gorgonia.Slice(filters, gorgonia.S(2, 6))))
		grad(t, dot(must(gorgonia.Transpose(y, 0, 2, 3, 1)), "dy", 3), nhwc, filters)
		run(t, g)
		return append(graphtest.Floats(gradOf(t, nhwc)), graphtest.Floats(gradOf(t, filters))...)
	}
	near(t, "the gradients", gradients(ours), gradients(gorgonias), 1e-12)
}

func TestEveryShapeOfBias(t *testing.T) {
	m := newModel(t, machineLayers["2D bias ReLU"])
	for _, shape := range []ints{{1, 6}, {1, 6, 1}, {1, 6, 1, 1}} {
		m.Inputs[2] = graphtest.Variable(m.Graph, fmt.Sprint("bias", shape),
			graphtest.Seeded(conv.Float32, 5, shape...))
		g := gorgonia.NewGraph()
		for i, n := range m.Inputs {
			m.Inputs[i] = n.CloneTo(g)
		}
		m.Graph, m.Y = g, must(graphtest.Apply(m.Layer, m.Inputs[0], m.Inputs[1], m.Inputs[2]))
		ok(t, m.Backpropagate())
		ok(t, m.Run())
		ok(t, m.Verify(m.Results()...))
		if got := m.Grads[2].Value().Shape(); !slices.Equal(got, shape) {
			t.Errorf("the gradient of bias %v has shape %v", shape, got)
		}
	}
}
