package op_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	xvm "gorgonia.org/gorgonia/x/vm"
	"gorgonia.org/tensor"
)

type layerFunc func(in gorgonia.Nodes) (*gorgonia.Node, error)

func ofOne(f func(*gorgonia.Node) (*gorgonia.Node, error)) layerFunc {
	return func(in gorgonia.Nodes) (*gorgonia.Node, error) { return f(in[0]) }
}

func ofTwo(f func(a, b *gorgonia.Node) (*gorgonia.Node, error)) layerFunc {
	return func(in gorgonia.Nodes) (*gorgonia.Node, error) { return f(in[0], in[1]) }
}

func scaled(f func(*gorgonia.Node, float64) (*gorgonia.Node, error), by float64) layerFunc {
	return func(in gorgonia.Nodes) (*gorgonia.Node, error) { return f(in[0], by) }
}

func pooled(
	f func(*gorgonia.Node, tensor.Shape, []int, []int) (*gorgonia.Node, error), kernel, pad, stride ints,
) layerFunc {
	return func(in gorgonia.Nodes) (*gorgonia.Node, error) { return f(in[0], kernel, pad, stride) }
}

// batchNormFunc is the type of op.BatchNorm and of gorgonia.BatchNorm.
type batchNormFunc[Op any] = func(
	x, scale, bias *gorgonia.Node, momentum, epsilon float64,
) (y, γ, β *gorgonia.Node, op Op, err error)

func normed[Op any](f batchNormFunc[Op]) layerFunc {
	return func(in gorgonia.Nodes) (*gorgonia.Node, error) {
		y, _, _, _, err := f(in[0], in[1], in[2], 0.1, 1e-3)
		return y, err
	}
}

var image = ints{2, 3, 7, 6}

// layerCases pairs each layer with Gorgonia's own, where that has the same results.
var layerCases = map[string]struct {
	inputs       []ints
	ours, theirs layerFunc
	secondOrder  bool
}{
	"Rectify":      {[]ints{image}, ofOne(op.Rectify), ofOne(gorgonia.Rectify), true},
	"Rectify of 1": {[]ints{{1, 1}}, ofOne(op.Rectify), nil, false},
	"LeakyRelu":    {[]ints{{70}}, scaled(op.LeakyRelu, -0.3), scaled(gorgonia.LeakyRelu, -0.3), true},
	"SiLU":         {[]ints{{3, 7}}, ofOne(op.SiLU), ofOne(gorgoniasSiLU), true},
	"SiLU'":        {[]ints{{3, 7}}, siluSeries(1), nil, false},
	"SiLU''":       {[]ints{{3, 7}}, siluSeries(2), nil, false},
	"Dropout of 0": {[]ints{image}, scaled(op.Dropout, 0), nil, true},
	"Add":          {[]ints{image, image}, ofTwo(op.Add), ofTwo(gorgonia.Add), false},
	"Mul":          {[]ints{{5, 7}, {7, 3}}, ofTwo(op.Mul), ofTwo(gorgonia.Mul), true},
	"Mul of a row": {[]ints{{1, 7}, {7, 1}}, ofTwo(op.Mul), nil, true},
	"MaxPool2D": {
		[]ints{image}, pooled(op.MaxPool2D, ints{2, 2}, nil, nil),
		pooled(gorgonia.MaxPool2D, ints{2, 2}, ints{0, 0}, ints{2, 2}), true,
	},
	"MaxPool2D pad": {
		[]ints{image}, pooled(op.MaxPool2D, ints{3, 2}, ints{1, 1}, ints{2, 1}),
		pooled(gorgonia.MaxPool2D, ints{3, 2}, ints{1, 1}, ints{2, 1}), true,
	},
	"MaxPool2D four pads": {[]ints{image},
		pooled(op.MaxPool2D, ints{3, 3}, ints{2, 0, 0, 1}, ints{1, 2}),
		pooled(gorgonia.MaxPool2D, ints{3, 3}, ints{2, 0, 0, 1}, ints{1, 2}), false},
	"MaxPool3D": {
		[]ints{{2, 2, 5, 4, 6}}, pooled(op.MaxPool3D, ints{3, 2, 2}, ints{1, 0, 1}, ints{2, 2, 1}), nil, true,
	},
	"MaxPool": {
		[]ints{image}, ofOne(spatialCase{Layer: "MaxPool", Kernel: ints{2, 2}, Dilation: ints{3, 2}}.apply), nil, true,
	},
	"Resize": {
		[]ints{image}, ofOne(spatialCase{Layer: "Resize", Size: ints{4, 9}, Linear: true}.apply), nil, true,
	},
	"Pad by nothing":      {[]ints{image}, ofOne(spatialCase{Layer: "Pad"}.apply), nil, false},
	"GlobalAveragePool2D": {[]ints{image}, ofOne(op.GlobalAveragePool2D), nil, true},
	"BatchNorm dense":     {[]ints{{6, 3}, {1, 3}, {1, 3}}, normed(op.BatchNorm), normed(gorgonia.BatchNorm), false},
	"BatchNorm 2D": {
		[]ints{image, {1, 3, 1, 1}, {1, 3, 1, 1}}, normed(op.BatchNorm), normed(gorgonia.BatchNorm), false,
	},
	"BatchNorm 3D":         {[]ints{{2, 3, 2, 3, 4}, {3}, {3}}, normed(op.BatchNorm), nil, false},
	"BatchNorm by one":     {[]ints{image, {1, 1, 1, 1}, {1, 1, 1, 1}}, normed(op.BatchNorm), nil, false},
	"BatchNorm by element": {[]ints{image, image, image}, normed(op.BatchNorm), normed(gorgonia.BatchNorm), false},
}

func applyLayer(
	t *testing.T, f layerFunc, elementType conv.Type, shapes []ints,
) (inputs gorgonia.Nodes, y *gorgonia.Node) {
	g := gorgonia.NewGraph()
	for i, shape := range shapes {
		inputs = append(inputs,
			graphtest.Variable(g, fmt.Sprint("input ", i), graphtest.Seeded(elementType, 1+i, shape...)))
	}
	y, err := f(inputs)
	ok(t, err)
	return inputs, y
}

// layerMachines return a layer's output and gradients, in one list.
var layerMachines = map[string]func(t *testing.T, inputs gorgonia.Nodes, y *gorgonia.Node) []float64{
	"Tape":            onTape(),
	"Tape, with more": onTape(gorgonia.BindDualValues(), gorgonia.TraceExec(), gorgonia.WithNaNWatch()),
	"Lisp": func(t *testing.T, inputs gorgonia.Nodes, y *gorgonia.Node) []float64 {
		dot(y, "dy", 9)
		machine := gorgonia.NewLispMachine(y.Graph())
		defer machine.Close()
		ok(t, machine.RunAll())
		return withGradients(t, y.Value(), inputs)
	},
	"x/vm": func(t *testing.T, inputs gorgonia.Nodes, y *gorgonia.Node) []float64 {
		grads := backpropagate(t, inputs, y)
		machine := xvm.NewMachine(y.Graph())
		defer machine.Close()
		ok(t, machine.Run(context.Background()))
		results := graphtest.Floats(machine.GetResult(y.ID()))
		for _, grad := range grads {
			results = append(results, graphtest.Floats(machine.GetResult(grad.ID()))...)
		}
		return results
	},
}

func backpropagate(t *testing.T, inputs gorgonia.Nodes, y *gorgonia.Node) gorgonia.Nodes {
	dy := graphtest.Variable(y.Graph(), "dy", graphtest.Seeded(typeOf(y), 9, y.Shape()...))
	grads, err := gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{dy}, inputs)
	ok(t, err)
	return grads
}

func onTape(opts ...gorgonia.VMOpt) func(*testing.T, gorgonia.Nodes, *gorgonia.Node) []float64 {
	return func(t *testing.T, inputs gorgonia.Nodes, y *gorgonia.Node) []float64 {
		var output gorgonia.Value
		gorgonia.Read(y, &output)
		grad(t, dot(y, "dy", 9), inputs...)
		run(t, y.Graph(), opts...)
		return withGradients(t, output, inputs)
	}
}

func withGradients(t *testing.T, output gorgonia.Value, inputs gorgonia.Nodes) []float64 {
	results := graphtest.Floats(output)
	for _, n := range inputs {
		results = append(results, graphtest.Floats(gradOf(t, n))...)
	}
	return results
}

func TestLayersOnEveryMachine(t *testing.T) {
	for name, c := range layerCases {
		oracle := c.theirs
		if oracle == nil { // then finite differences vouch for our own float64 on a TapeMachine
			oracle = c.ours
		}
		inputs, y := applyLayer(t, oracle, conv.Float64, c.inputs)
		want := layerMachines["Tape"](t, inputs, y)
		for machineName, machine := range layerMachines {
			for _, elementType := range types {
				t.Run(fmt.Sprint(name, "/", machineName, "/", elementType), func(t *testing.T) {
					inputs, y := applyLayer(t, c.ours, elementType, c.inputs)
					near(t, "the output and gradients", machine(t, inputs, y), want,
						conv.Tolerance(elementType, conv.Exact))
				})
			}
		}
	}
}

func TestLayersMatchFiniteDifferences(t *testing.T) {
	for name, c := range layerCases {
		t.Run(name, func(t *testing.T) {
			inputs, y := applyLayer(t, c.ours, conv.Float64, c.inputs)
			checkByDifferences(t, dot(must(gorgonia.Square(y)), "dy", 9), inputs)
			if !c.secondOrder {
				return
			}
			for first := range inputs {
				inputs, y := applyLayer(t, c.ours, conv.Float64, c.inputs)
				grads := backpropagate(t, inputs[first:][:1], y)
				second := append(slices.Delete(inputs, first, first+1), y.Graph().ByName("dy")...)
				checkByDifferences(t, dot(must(gorgonia.Square(grads[0])), "probe", 7), second)
			}
		})
	}
}

func evaluate(t *testing.T, y *gorgonia.Node, err error) string {
	t.Helper()
	ok(t, err)
	run(t, y.Graph())
	return fmt.Sprint(y.Value().Data())
}

func TestLayersOnKnownNumbers(t *testing.T) {
	x := func(shape ...int) *gorgonia.Node {
		return input(gorgonia.NewGraph(), "x", shape, 1, 7, -2, 4, 0, 3, 5, -6)
	}
	for want, build := range map[string]func() (*gorgonia.Node, error){
		"[2.5 0.5]": func() (*gorgonia.Node, error) { return op.GlobalAveragePool2D(x(1, 2, 2, 2)) },
		"[1 7 5 4]": func() (*gorgonia.Node, error) {
			return op.MaxPool3D(x(1, 1, 2, 2, 2), ints{2, 1, 1}, nil, nil)
		},
		"[1 7 -2 4 0 3 5 -6]": func() (*gorgonia.Node, error) { return op.Dropout(x(8), 0) },
		"[0 0 -0 0 0 0 0 -0]": func() (*gorgonia.Node, error) { return op.Dropout(x(8), 1) },
	} {
		if y, err := build(); evaluate(t, y, err) != want {
			t.Errorf("got %v, want %s", y.Value().Data(), want)
		}
	}
}

func TestDropoutScalesItsGradientAsItsOutput(t *testing.T) {
	const size, p = 40000, 0.2
	x := graphtest.Variable(gorgonia.NewGraph(), "x", tensor.Ones(tensor.Float64, size))
	y, other := must(op.Dropout(x, p)), must(op.Dropout(x, p))
	dy := graphtest.Variable(x.Graph(), "dy", tensor.Ones(tensor.Float64, size))
	grads, err := gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{dy}, gorgonia.Nodes{x})
	ok(t, err)

	var previous []float64
	for range 2 {
		run(t, x.Graph())
		output := graphtest.Floats(y.Value())
		kept := slices.DeleteFunc(slices.Clone(output), func(v float64) bool { return v == 0 })
		// The bound is ten standard deviations.
		share := float64(len(kept)) / size
		if math.Abs(share-(1-p)) > 0.02 || slices.Min(kept) != 1/(1-p) || slices.Max(kept) != 1/(1-p) {
			t.Errorf("it kept %v of the elements, as %v to %v", share, slices.Min(kept), slices.Max(kept))
		}
		if slices.Equal(output, previous) || slices.Equal(output, graphtest.Floats(other.Value())) {
			t.Error("two masks are the same")
		}
		equal(t, "the gradient", grads[0].Value(), y.Value())
		previous = output
	}
	run(t, x.Graph(), gorgonia.EvalMode())
	equal(t, "the output in EvalMode", y.Value(), x.Value())
	equal(t, "the gradient in EvalMode", grads[0].Value(), dy.Value())
}

func TestOtherArgumentsGoToGorgonia(t *testing.T) {
	g := gorgonia.NewGraph()
	integers := graphtest.Variable(g, "integers", tensor.New(tensor.WithShape(2), tensor.WithBacking([]int{3, -4})))
	scalar := gorgonia.NewScalar(g, tensor.Float32, gorgonia.WithName("scalar"), gorgonia.WithValue(float32(-2)))
	vector, matrix := input(g, "vector", ints{2}, 1, 2), input(g, "matrix", ints{2, 2}, 1, 2, 3, 4)
	for want, build := range map[string]func() (*gorgonia.Node, error){
		"[6 -8]":        func() (*gorgonia.Node, error) { return op.Add(integers, integers) },
		"[-1 0]":        func() (*gorgonia.Node, error) { return op.Add(vector, scalar) },
		"[5 11]":        func() (*gorgonia.Node, error) { return op.Mul(matrix, vector) },
		"5":             func() (*gorgonia.Node, error) { return op.Mul(vector, vector) },
		"[-2 -4 -6 -8]": func() (*gorgonia.Node, error) { return op.Mul(scalar, matrix) },
		"-0":            func() (*gorgonia.Node, error) { return op.Rectify(scalar) },
		"-1":            func() (*gorgonia.Node, error) { return op.LeakyRelu(scalar, 0.5) },
	} {
		y, err := build()
		ok(t, err)
		run(t, g.SubgraphRoots(y))
		if got := fmt.Sprint(y.Value().Data()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if len(g.ByName("findconv")) > 0 {
		t.Error("one of them took our own path")
	}
}

func TestLayersRefuseBadArguments(t *testing.T) {
	c, elsewhere := &call{g: gorgonia.NewGraph()}, &call{g: gorgonia.NewGraph()}
	x, matrix, volume := c.float32("x", image...), c.float32("matrix", 2, 3), c.float32("volume", 1, 1, 50, 50, 50)
	norm := func(x, scale *gorgonia.Node, momentum, epsilon float64) (*gorgonia.Node, error) {
		y, _, _, _, err := op.BatchNorm(x, scale, scale, momentum, epsilon)
		return y, err
	}
	refused := func(_ *gorgonia.Node, err error) func(words string) {
		return func(words string) {
			t.Helper()
			mentions(t, err, strings.Split(words, "|")...)
		}
	}
	refused(op.Rectify(nil))("op.Rectify|nil")
	refused(op.Rectify(c.float32("empty", 0, 3)))("[0 3]|at least 1")
	refused(op.Rectify(c.float32("vast", 1<<20, 1<<20)))("limit")
	refused(op.LeakyRelu(x, math.Inf(1)))("+Inf|finite")
	refused(op.SiLU(nil))("op.SiLU|nil")
	refused(op.SiLU(c.node("integer vector", tensor.Int, 3)))("is int")
	refused(op.Dropout(nil, 0.5))("nil")
	refused(op.Dropout(x, 1.5))("1.5|0 to 1")
	refused(op.Dropout(x, math.NaN()))("NaN")
	refused(op.Add(x, nil))("second operand is nil")
	refused(op.Add(x, elsewhere.float32("far", image...)))("another graph")
	refused(op.Add(x, c.float32("other", 2, 3, 6, 7)))("op.Add|(2, 3, 6, 7)")
	refused(op.Add(x, c.node("double x", tensor.Float64, image...)))("float32 and float64")
	refused(op.Mul(nil, matrix))("first operand is nil")
	refused(op.Mul(matrix, matrix))("(2, 3) by (2, 3)|3 rows")
	refused(op.Mul(c.float32("tall", 1<<20, 1), c.float32("wide", 1, 1<<20)))("output|limit")
	refused(op.MaxPool2D(matrix, ints{2, 2}, nil, nil))("2 axes|want 4")
	refused(op.MaxPool2D(x, nil, nil, nil))("kernel []|2 sizes")
	refused(op.MaxPool2D(x, ints{2, 0}, nil, nil))("[2 0]|at least 1")
	refused(op.MaxPool2D(x, ints{8, 2}, nil, nil))("window of 8|input of 7")
	refused(op.MaxPool2D(x, ints{2, 2}, ints{1, 1, 1}, nil))("3 values|2 or 4")
	refused(op.MaxPool2D(x, ints{2, 2}, nil, ints{0, 1}))("stride [0 1]")
	refused(op.MaxPool3D(volume, ints{2, 2, 2}, ints{0, 2, 0}, nil))("nothing but padding")
	refused(op.MaxPool3D(volume, ints{50, 50, 50}, nil, nil))("limit is 65536")
	refused(op.MaxPool3D(c.node("integers", tensor.Int, 1, 1, 2, 2, 2), ints{2, 2, 2}, nil, nil))("is int")
	refused(op.GlobalAveragePool2D(volume))("5 axes|want 4")
	refused(norm(nil, nil, 0.1, 1e-5))("input is nil")
	refused(norm(c.float32("vector", 4), nil, 0.1, 1e-5))("1 axes")
	refused(norm(x, c.float32("scale", 1, 4, 1, 1), 0.1, 1e-5))("(1, 4, 1, 1)|[1 3 1 1]")
	refused(norm(x, c.node("double", tensor.Float64, 3), 0.1, 1e-5))("scale is float64")
	refused(norm(x, nil, 2, 1e-5))("momentum is 2")
	refused(norm(x, nil, 0.1, -1))("epsilon is -1")
}
