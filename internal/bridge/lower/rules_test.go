package lower_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/machine"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// input adds a variable with the given elements.
func input(g *gorgonia.ExprGraph, name string, elements any, shape ...int) *gorgonia.Node {
	return graphtest.Variable(g, name, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(elements)))
}

func seeded(g *gorgonia.ExprGraph, name string, shape ...int) *gorgonia.Node {
	return graphtest.Variable(g, name, graphtest.Seeded(conv.Float64, 1+len(g.AllNodes()), shape...))
}

func counting(size int) (numbers []float64) {
	for i := range size {
		numbers = append(numbers, float64(i))
	}
	return numbers
}

// differentiate adds the gradients of the sum of y.
func differentiate(t *testing.T, y *gorgonia.Node, inputs ...*gorgonia.Node) (cost *gorgonia.Node) {
	t.Helper()
	cost = must(gorgonia.Sum(must(gorgonia.Ravel(y))))
	_, err := gorgonia.Grad(cost, inputs...)
	ok(t, err)
	return cost
}

func TestOpsWithoutGradientsAreTakenOver(t *testing.T) {
	g := gorgonia.NewGraph()
	x := input(g, "x", counting(8), 1, 2, 2, 2)
	means := must(gorgonia.GlobalAveragePool2D(must(gorgonia.ApplyOp(gorgonia.Iop{}, x))))
	above := must(gorgonia.Gt(x, gorgonia.NewConstant(5.0), false))
	greatest := must(gorgonia.Max(x))
	isSeven := must(gorgonia.Eq(greatest, gorgonia.NewConstant(7.0), false))
	run(t, g)
	near(t, "the means", valueOf(means), []float64{1.5, 5.5}, 0)
	if got := above.Value().Data().([]bool); !slices.Equal(got, []bool{6: true, 7: true}) {
		t.Errorf("x > 5 is %v", got)
	}
	if got := isSeven.Value().Data(); got != true {
		t.Errorf("max(x) == 7 is %v", got)
	}
}

func TestASizeNeedsNoElements(t *testing.T) {
	g := gorgonia.NewGraph()
	unbound := gorgonia.NewMatrix(g, tensor.Float64, gorgonia.WithShape(3, 5), gorgonia.WithName("unbound"))
	size := must(gorgonia.SizeOf(1, must(gorgonia.Tanh(unbound))))
	run(t, g, machine.WithOutputs(size))
	near(t, "the size", valueOf(size), []float64{5}, 0)
}

func TestLargeArguments(t *testing.T) {
	type build = func(*gorgonia.Node) (*gorgonia.Node, error)
	siLU := func(x *gorgonia.Node) (*gorgonia.Node, error) {
		return gorgonia.HadamardProd(x, must(gorgonia.Sigmoid(x)))
	}
	logSoftMax := func(x *gorgonia.Node) (*gorgonia.Node, error) { return gorgonia.Log(must(gorgonia.SoftMax(x))) }
	for name, test := range map[string]struct {
		build
		y, dx []float64
	}{
		"Sigmoid":      {gorgonia.Sigmoid, []float64{0, 0, 1, 1}, []float64{0, 0, 0, 0}},
		"Tanh":         {gorgonia.Tanh, []float64{-1, -1, 1, 1}, []float64{0, 0, 0, 0}},
		"Softplus":     {gorgonia.Softplus, []float64{0, 0, 100, 1000}, []float64{0, 0, 1, 1}},
		"SiLU":         {siLU, []float64{0, 0, 100, 1000}, []float64{0, 0, 1, 1}},
		"Log(SoftMax)": {logSoftMax, []float64{-2000, -1100, -900, 0}, []float64{1, 1, 1, -3}},
	} {
		for _, elements := range []any{[]float32{-1000, -100, 100, 1000}, []float64{-1000, -100, 100, 1000}} {
			g := gorgonia.NewGraph()
			x := input(g, "x", elements, 4)
			y := must(test.build(x))
			differentiate(t, y, x)
			run(t, g, machine.WithOutputs(y, x.Deriv()))
			near(t, fmt.Sprintf("%s of %T", name, elements), valueOf(y), test.y, 1e-7)
			near(t, fmt.Sprintf("the gradient of %s of %T", name, elements), valueOf(x.Deriv()), test.dx, 1e-7)
		}
	}
}

func TestSoftMaxOfAColumnIsAlongIt(t *testing.T) {
	g := gorgonia.NewGraph()
	x := input(g, "x", []float64{0, math.Log(3)}, 2, 1)
	y := must(gorgonia.SoftMax(x))
	differentiate(t, must(gorgonia.HadamardProd(y, input(g, "first", []float64{1, 0}, 2, 1))), x)
	run(t, g, machine.WithOutputs(y, x.Deriv()))
	near(t, "y", valueOf(y), []float64{0.25, 0.75}, 1e-12)
	near(t, "dx", valueOf(x.Deriv()), []float64{3.0 / 16, -3.0 / 16}, 1e-12)
}

func TestRectifiersHaveASlopeOfOneAtZero(t *testing.T) {
	g := gorgonia.NewGraph()
	x, z := input(g, "x", []float64{-1, 0, 1}, 3), input(g, "z", []float64{-1, 0, 1}, 3)
	differentiate(t, must(gorgonia.Add(must(gorgonia.Rectify(x)), must(gorgonia.LeakyRelu(z, 0.25)))), x, z)
	run(t, g)
	near(t, "Rectify's gradient", gradientOf(t, x), []float64{0, 1, 1}, 0)
	near(t, "LeakyRelu's gradient", gradientOf(t, z), []float64{0.25, 1, 1}, 0)
}

func TestASliceCanChangeBetweenRuns(t *testing.T) {
	g := gorgonia.NewGraph()
	x := input(g, "x", counting(6), 3, 2)
	row := must(gorgonia.Slice(x, gorgonia.S(0)))
	cost := differentiate(t, must(gorgonia.Square(row)), x)
	m := run(t, g)
	for _, i := range []int{2, 1, 2} {
		ok(t, gorgonia.UnsafeLet(row, gorgonia.S(i)))
		ok(t, m.RunAll())
		a, b, dx := float64(2*i), float64(2*i+1), make([]float64, 6)
		dx[2*i], dx[2*i+1] = 2*a, 2*b
		near(t, "the cost", valueOf(cost), []float64{a*a + b*b}, 0)
		near(t, "dx", gradientOf(t, x), dx, 0)
	}
	ok(t, gorgonia.UnsafeLet(row, gorgonia.S(3)))
	if m.RunAll() == nil {
		t.Error("a row past the end gave no error")
	}
}

func TestABroadcastIsNeverStored(t *testing.T) {
	g := gorgonia.NewGraph()
	y := must(gorgonia.BroadcastAdd(seeded(g, "x", 2, 3, 4, 5), seeded(g, "b", 1, 3, 1, 1), nil, []byte{0, 2, 3}))
	must(gorgonia.Tanh(y))
	if profile := run(t, g).Profile(); len(profile) != 1 {
		t.Errorf("want one step:\n%v", profile)
	}
}

func TestConv2dRunsAsConvolutionsAlone(t *testing.T) {
	leaky := func(x *gorgonia.Node) (*gorgonia.Node, error) { return gorgonia.LeakyRelu(x, 0.1) }
	for _, activate := range []func(*gorgonia.Node) (*gorgonia.Node, error){gorgonia.Rectify, leaky} {
		for gradients := range 3 {
			g := gorgonia.NewGraph()
			x, w, bias := seeded(g, "x", 2, 3, 8, 8), seeded(g, "w", 4, 3, 3, 3), seeded(g, "bias", 1, 4, 1, 1)
			y := must(gorgonia.Conv2d(x, w, tensor.Shape{3, 3}, []int{1, 1}, []int{2, 1}, []int{1, 2}))
			y = must(activate(must(gorgonia.BroadcastAdd(y, bias, nil, []byte{0, 2, 3}))))
			outputs, inputs := gorgonia.Nodes{y}, gorgonia.Nodes{w, x}[:gradients]
			if gradients > 0 {
				differentiate(t, y, inputs...)
			}
			for _, n := range inputs {
				outputs = append(outputs, n.Deriv())
			}
			// The bias and the activation are in the convolution, and nothing is transposed. Only the mask is left.
			m := run(t, g, machine.WithOutputs(outputs...))
			if count(m, "convolution") != 1+gradients || len(m.Profile()) != 1+gradients+min(gradients, 1) {
				t.Errorf("with %d gradients, got:\n%v", gradients, m.Profile())
			}
		}
	}
}
