package op_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// A TapeMachine runs ops on a goroutine of its own, so a panic in one of Gorgonia's ends
// the process. These tests give the layers what would lead there.

type poolFunc = func(x *gorgonia.Node, kernel tensor.Shape, pad, stride []int) (*gorgonia.Node, error)

func TestMaxPoolOfPaddingAndOfHugeWindows(t *testing.T) {
	for _, c := range []struct{ x, kernel, pad, stride ints }{
		{ints{1, 1, 2, 2}, ints{2, 2}, ints{2, 2}, ints{2, 2}},
		{ints{1, 1, 5, 5}, ints{2, 2}, ints{2, 1, 2, 1}, ints{2, 2}},
		{ints{2, 3, 4, 5}, ints{2, 3}, ints{0, 3, 4, 1}, ints{1, 1}},
		{ints{2, 2, 1, 1}, ints{1, 1}, ints{1, 1}, ints{2, 2}},
		{ints{1, 2, 258, 257}, ints{257, 257}, ints{0, 1}, ints{1, 2}},
	} {
		for _, elementType := range types {
			// Gorgonia's forward pass is sound, and shows where each gradient belongs: the elements all differ.
			pool := func(f poolFunc) (x, y *gorgonia.Node) {
				value := graphtest.Seeded(elementType, 1, c.x...)
				for i := range value.Size() {
					v := float64(i * 7919 % value.Size())
					if elementType == conv.Float32 {
						value.SetF32(i, float32(v))
					} else {
						value.SetF64(i, v)
					}
				}
				x = graphtest.Variable(gorgonia.NewGraph(), "x", value)
				return x, must(f(x, c.kernel, c.pad, c.stride))
			}
			x, y := pool(gorgonia.MaxPool2D)
			run(t, x.Graph())
			wantY, wantDX := graphtest.Floats(y.Value()), make([]float64, x.DataSize())
			for o, dy := range graphtest.Floats(graphtest.Seeded(elementType, 9, y.Shape()...)) {
				if i := slices.Index(graphtest.Floats(x.Value()), wantY[o]); i >= 0 {
					wantDX[i] += dy
				}
			}
			for name, machine := range layerMachines {
				x, y := pool(op.MaxPool2D)
				got := machine(t, gorgonia.Nodes{x}, y)
				if !slices.Equal(got[:len(wantY)], wantY) {
					t.Errorf("%v on %s: y is %v, want %v", c, name, got[:len(wantY)], wantY)
				}
				near(t, fmt.Sprint(c, " on ", name, ": dx"), got[len(wantY):], wantDX, 1e-6)
			}
		}
	}
}

func TestMaxPoolOfPaddingKeepsInfinitiesAndNaNs(t *testing.T) {
	least := float32(math.Inf(-1))
	x := input(gorgonia.NewGraph(), "x", ints{1, 2, 1, 2}, least, least, 1, float32(math.NaN()))
	got := layerMachines["Tape"](t, gorgonia.Nodes{x}, must(op.MaxPool2D(x, ints{1, 2}, ints{0, 0, 2, 0}, nil)))
	want := fmt.Sprint([]float64{math.Inf(-1), -math.MaxFloat32, math.NaN(), -math.MaxFloat32})
	if fmt.Sprint(got[:4]) != want {
		t.Errorf("y is %v, want %s", got[:4], want)
	}
}

// operandForms holds variables and inner nodes of odd shapes, by the shape of their variable.
// A scalar, or a tensor of one element, may hold either kind of value when it runs.
var operandForms = []struct {
	shape ints
	of    func(*gorgonia.Node) (*gorgonia.Node, error)
}{
	{shape: ints{}}, {shape: ints{1}}, {shape: ints{3}}, {shape: ints{0}}, {shape: ints{1, 1}}, {shape: ints{3, 1}},
	{shape: ints{1, 3}}, {shape: ints{3, 3}}, {shape: ints{1, 1, 1}}, {shape: ints{1, 1, 3, 3}},
	{ints{3}, func(n *gorgonia.Node) (*gorgonia.Node, error) { return gorgonia.Add(n, n) }},
	{ints{3}, func(n *gorgonia.Node) (*gorgonia.Node, error) { return gorgonia.Sum(n) }},
	{ints{1}, func(n *gorgonia.Node) (*gorgonia.Node, error) { return gorgonia.Reshape(n, ints{}) }},
	{ints{3, 1}, func(n *gorgonia.Node) (*gorgonia.Node, error) { return gorgonia.Slice(n, gorgonia.S(1)) }},
}

// survives builds a layer on operands of some forms, and runs it, with gradients if it has any.
// Errors are fine: the test fails by ending the process. It reports whether the layer ran.
func survives(f layerFunc, dtype tensor.Dtype, forms ...int) bool {
	g := gorgonia.NewGraph()
	var variables, operands gorgonia.Nodes
	for i, form := range forms {
		shape, name := operandForms[form].shape, gorgonia.WithName(fmt.Sprint("v", i))
		var n *gorgonia.Node
		switch isPrimitive := dtype == tensor.Float32 || dtype == tensor.Int; {
		case !isPrimitive && (len(shape) == 0 || operandForms[form].of != nil):
			return false // Gorgonia has no scalars of this type
		case len(shape) == 0:
			n = gorgonia.NewScalar(g, dtype, name, gorgonia.WithValue(tensor.Ones(dtype, 1).Get(0)))
		default:
			value := gorgonia.WithValue(tensor.New(tensor.Of(dtype), tensor.WithShape(shape...)))
			n = gorgonia.NewTensor(g, dtype, len(shape), gorgonia.WithShape(shape...), name, value)
		}
		variables = append(variables, n)
		if of := operandForms[form].of; of != nil {
			n = must(of(n))
		}
		operands = append(operands, n)
	}
	y, err := f(operands)
	if err != nil || gorgonia.NewTapeMachine(g).RunAll() != nil {
		return false
	}
	if dtype == tensor.Float32 && (y.IsScalar() || y.Dims() > 0) {
		if _, err := gorgonia.Grad(must(gorgonia.Sum(y)), variables...); err == nil {
			_ = gorgonia.NewTapeMachine(g).RunAll()
		}
	}
	return true
}

func TestNoOperandEndsTheProcess(t *testing.T) {
	unary := map[string]layerFunc{
		"Rectify": ofOne(op.Rectify), "LeakyRelu": scaled(op.LeakyRelu, 0.1),
		"Dropout": scaled(op.Dropout, 0.5), "Dropout of 0": scaled(op.Dropout, 0),
		"GlobalAveragePool2D": ofOne(op.GlobalAveragePool2D),
		"MaxPool2D":           pooled(op.MaxPool2D, ints{2, 2}, ints{2, 2}, nil),
	}
	binary := map[string]layerFunc{"Add": ofTwo(op.Add), "Mul": ofTwo(op.Mul)}
	ran := map[string]bool{}
	for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Int, tensor.Int16, tensor.Bool, tensor.Complex64} {
		for a := range operandForms {
			for name, f := range unary {
				ran[name] = survives(f, dtype, a) || ran[name]
			}
			for b := range operandForms {
				for name, f := range binary {
					ran[name] = survives(f, dtype, a, b) || ran[name]
				}
			}
		}
	}
	for name, did := range ran {
		if !did {
			t.Errorf("%s never ran", name)
		}
	}
}

func TestTypesThatGorgoniaCannotComputeInAreRefused(t *testing.T) {
	c := &call{g: gorgonia.NewGraph()}
	integers, vector := c.node("integers", tensor.Int, image...), c.node("vector", tensor.Complex64, 3)
	for name, f := range map[string]layerFunc{
		"MaxPool2D":           pooled(op.MaxPool2D, ints{2, 2}, nil, nil), // which would give zeros
		"GlobalAveragePool2D": ofOne(op.GlobalAveragePool2D),
		"Dropout":             scaled(op.Dropout, 0.5),
	} {
		_, err := f(gorgonia.Nodes{integers})
		mentions(t, err, name, "is int", "float32")
	}
	_, err := op.Mul(vector, vector)
	mentions(t, err, "complex64")
	_, err = op.Add(c.float32("empty", 0), must(gorgonia.Sum(c.float32("x", 2))))
	mentions(t, err, "first operand [0]")
}

func TestDropoutOfAScalar(t *testing.T) {
	x := gorgonia.NewScalar(gorgonia.NewGraph(), tensor.Float64, gorgonia.WithName("x"), gorgonia.WithValue(3.0))
	y := must(op.Dropout(x, 0.5))
	grad(t, must(gorgonia.Square(y)), x)
	seen := map[string]bool{}
	for range 64 {
		run(t, x.Graph())
		seen[fmt.Sprint(y.Value().Data(), " ", gradOf(t, x).Data())] = true
	}
	if len(seen) != 2 || !seen["6 24"] || !seen["0 0"] {
		t.Errorf("y and dx were %v, want 6 and 24, or zeros", seen)
	}
}

func TestMulOfOneElement(t *testing.T) {
	for _, c := range []struct {
		shape, want ints
		onLeft      bool
	}{{ints{1}, ints{}, true}, {ints{1, 3}, ints{3}, true}, {ints{3, 1}, ints{3}, false}} {
		g := gorgonia.NewGraph()
		column, other := variable(g, "column", 1, 3, 1), variable(g, "other", 2, c.shape...)
		a, b := must(gorgonia.Slice(column, gorgonia.S(1))), other
		if !c.onLeft {
			a, b = b, a
		}
		y := must(op.Mul(a, b))
		run(t, g)
		if !slices.Equal(y.Shape(), c.want) {
			t.Errorf("the shape is %v, want %v", y.Shape(), c.want)
		}
		want := graphtest.Floats(other.Value())
		for i := range want {
			want[i] *= graphtest.Floats(column.Value())[1]
		}
		near(t, "y", graphtest.Floats(y.Value()), want, 1e-12)
		checkByDifferences(t, must(gorgonia.Sum(must(gorgonia.Square(y)))), gorgonia.Nodes{column, other})
	}
}

// Each axis of the scale and the bias is x's own or 1, and 2 where x has 1.
func TestBatchNormBroadcastsItsScaleAndBias(t *testing.T) {
	for _, shape := range []ints{{2, 3}, {3, 1}, {2, 3, 2}, {2, 2, 3, 2}, {2, 2, 1, 2, 2}} {
		for flipped := range 1 << len(shape) {
			parameter := slices.Clone(shape)
			for axis, size := range shape {
				if flipped>>axis&1 == 1 {
					parameter[axis] = 1 + 1/size
				}
			}
			t.Run(fmt.Sprint(shape, parameter), func(t *testing.T) {
				g := gorgonia.NewGraph()
				inputs := gorgonia.Nodes{
					variable(g, "x", 1, shape...),
					variable(g, "scale", 2, parameter...), variable(g, "bias", 3, parameter...),
				}
				y, err := normed(op.BatchNorm)(inputs)
				ok(t, err)
				checkByDifferences(t, dot(must(gorgonia.Square(y)), "dy", 9), inputs)
			})
		}
	}
}
