package op_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// These tests need FINDCONV_DEVICE to name a GPU. TestGraphsOnTheDouble runs them so.
func needGPU(t *testing.T) {
	if device, err := devices.Open(""); err != nil || device.Info().Host || devices.IsAuto("") {
		t.Skip("needs FINDCONV_DEVICE to name a GPU")
	}
}

// innerNode returns a node that only our ops read, and a function that runs its graph
// on new data and returns the tensor that it should then hold.
func innerNode(t *testing.T) (inner *gorgonia.Node, step func() *tensor.Dense) {
	x := variable(gorgonia.NewGraph(), "x", 1, 4, 4)
	inner = must(op.Add(x, x))
	must(op.Rectify(inner))
	seed := 1
	return inner, func() *tensor.Dense {
		seed++
		data := graphtest.Seeded(conv.Float64, seed, 4, 4)
		ok(t, gorgonia.Let(x, data))
		run(t, x.Graph())
		if _, isPlain := inner.Value().(*tensor.Dense); isPlain {
			t.Fatal("the value did not stay on the GPU")
		}
		want, err := data.Add(data)
		ok(t, err)
		return want
	}
}

func TestResidentValuesAreNeverStale(t *testing.T) {
	needGPU(t)
	other := graphtest.Seeded(conv.Float64, 9, 4, 4)
	show := func(result any, err error) string {
		if r, isTensor := result.(tensor.Tensor); isTensor && err == nil {
			result = tensor.Materialize(r).Data()
		}
		return fmt.Sprint(result, err)
	}
	inner, step := innerNode(t)
	for name, read := range map[string]func(v tensor.Tensor) string{
		"Data":       func(v tensor.Tensor) string { return show(v.Data(), nil) },
		"At":         func(v tensor.Tensor) string { return show(v.At(2, 3)) },
		"print":      func(v tensor.Tensor) string { return fmt.Sprintf("%.3f", v) },
		"Slice":      func(v tensor.Tensor) string { return show(v.Slice(gorgonia.S(1, 3))) },
		"Gob":        func(v tensor.Tensor) string { return show(v.GobEncode()) },
		"CloneValue": func(v tensor.Tensor) string { return show(gorgonia.CloneValue(v)) },
		"Copy":       func(v tensor.Tensor) string { return show(gorgonia.Copy(other.Clone().(*tensor.Dense), v)) },
		"left":       func(v tensor.Tensor) string { return show(tensor.Add(v, other)) },
		"right":      func(v tensor.Tensor) string { return show(tensor.Add(other, v)) },
		"both":       func(v tensor.Tensor) string { return show(tensor.Add(v, v)) },
		"in place":   func(v tensor.Tensor) string { return show(tensor.Add(v, v, tensor.UseUnsafe())) + show(v, nil) },
		"reuse": func(v tensor.Tensor) string {
			return show(tensor.Add(v, v, tensor.WithReuse(empty(ints{4, 4}))))
		},
		"scalar":  func(v tensor.Tensor) string { return show(tensor.Mul(2.0, v)) },
		"Sub":     func(v tensor.Tensor) string { return show(tensor.Sub(v, other)) },
		"Neg":     func(v tensor.Tensor) string { return show(tensor.Neg(v)) },
		"Gt":      func(v tensor.Tensor) string { return show(tensor.Gt(other, v)) },
		"Argmax":  func(v tensor.Tensor) string { return show(tensor.Argmax(v, 1)) },
		"Dot":     func(v tensor.Tensor) string { return show(tensor.Dot(other, v)) },
		"Repeat":  func(v tensor.Tensor) string { return show(tensor.Repeat(v, 0, 2)) },
		"SoftMax": func(v tensor.Tensor) string { return show(tensor.SoftMax(v, 1)) },
		"Stack":   func(v tensor.Tensor) string { return show(tensor.Stack(0, other, v)) },
	} {
		t.Run(name, func(t *testing.T) {
			for range 2 {
				want := read(step())
				if got := read(inner.Value().(tensor.Tensor)); got != want {
					t.Errorf("got %s, want %s", got, want)
				}
			}
		})
	}
}

// A method that package tensor adds must be looked at before it can read stale memory.
func TestResidentMethodsAreAllAccountedFor(t *testing.T) {
	needGPU(t)
	shapeOnly := []string{
		"DataOrder", "DataSize", "Dims", "Dtype", "IsColVec", "IsManuallyManaged", "IsMatrix", "IsRowVec", "IsScalar",
		"IsVector",
		"MemSize", "Shape", "Size", "Strides", "UT", "Ints", "Complex64s", "Complex128s",
	}
	inner, step := innerNode(t)
	step()
	value := reflect.ValueOf(inner.Value())
	embedded := value.Elem().Field(0).Interface().(*tensor.Dense)
	for method := range value.Type().Methods() {
		if slices.Contains(shapeOnly, method.Name) {
			continue
		}
		want := step()
		embedded.Zero()
		func() {
			defer func() { _ = recover() }() // the arguments are nonsense
			args := []reflect.Value{reflect.ValueOf(inner.Value())}
			for i := 1; i < method.Type.NumIn() && !(method.Type.IsVariadic() && i == method.Type.NumIn()-1); i++ {
				args = append(args, reflect.Zero(method.Type.In(i)))
			}
			method.Func.Call(args)
		}()
		if method.Name == "Zero" { // the download must not come later, and undo it
			want.Zero()
			embedded = inner.Value().(tensor.Tensor).Clone().(*tensor.Dense)
		}
		if !slices.Equal(embedded.Float64s(), want.Float64s()) {
			t.Errorf("%s does not download", method.Name)
		}
		embedded = value.Elem().Field(0).Interface().(*tensor.Dense)
	}
}

// residual has sums of gradients with both operands on the GPU, and with either on the host.
func residual(t *testing.T, device string) (output *gorgonia.Node, inputs gorgonia.Nodes) {
	g := gorgonia.NewGraph()
	inputs = gorgonia.Nodes{variable(g, "x", 1, 2, 3, 5, 6), variable(g, "w", 2, 3, 3, 3, 3)}
	layer := func(x *gorgonia.Node) *gorgonia.Node {
		return must(op.Conv2D(x, inputs[1], nil, ints{1, 1}, nil, nil, op.WithDevice(device), op.WithLeakyReLU(0.5)))
	}
	onCPU := func(x *gorgonia.Node) *gorgonia.Node { // one of ours, whose results are plain all the same
		return must(op.Conv2D(x, inputs[1], nil, ints{1, 1}, nil, nil, op.WithDevice("cpu"), op.WithFindBudget(0)))
	}
	add := func(a, b *gorgonia.Node) *gorgonia.Node { return must(gorgonia.Add(a, b)) }
	y := layer(inputs[0])
	y = layer(add(add(layer(layer(y)), y), layer(y)))
	y = layer(add(onCPU(y), layer(y)))
	y = layer(add(layer(y), onCPU(y)))
	return layer(add(must(gorgonia.Tanh(y)), layer(y))), inputs
}

func TestResidentGradientsOnEveryMachine(t *testing.T) {
	needGPU(t)
	output, inputs := residual(t, "cpu")
	want := layerMachines["Tape"](t, inputs, output)
	for name, machine := range layerMachines {
		t.Run(name, func(t *testing.T) {
			device, _ := devices.Open("")
			output, inputs := residual(t, device.Info().Name)
			near(t, "the output and gradients", machine(t, inputs, output), want, 1e-11)
		})
	}
}

func TestResidentGraphsGivePlainResults(t *testing.T) {
	needGPU(t)
	inner, step := innerNode(t)
	step()
	var read gorgonia.Value
	gorgonia.Read(inner, &read) // a reader that comes later
	x := inner.Graph().ByName("x")[0]
	result := must(op.Rectify(must(op.LeakyRelu(inner, 0.5))))
	grads := backpropagate(t, gorgonia.Nodes{x}, result)
	for seed := range 3 {
		copy(x.Value().Data().([]float64), conv.SeededSlice[float64](seed, x.DataSize())) // in place, as a solver does
		run(t, x.Graph())
		want, err := tensor.Mul(x.Value(), 2.0)
		ok(t, err)
		equal(t, "a repeated Read", read, want)
		for _, n := range []*gorgonia.Node{inner, result, grads[0]} {
			if _, isPlain := n.Value().(*tensor.Dense); !isPlain {
				t.Errorf("%v holds a %T", n, n.Value())
			}
		}
	}
}

// misnamed is one of Gorgonia's ops, as a user's own that sounds like another.
type misnamed struct{ gorgonia.Op }

func (misnamed) String() string { return "ReshapeAndNegate" }

func (o misnamed) Do(inputs ...gorgonia.Value) (gorgonia.Value, error) {
	return o.Op.(gorgonia.UnsafeDoer).UnsafeDo(inputs...)
}

// A Reshape's elements are not uploaded again, unless one of Gorgonia's ops may have changed them.
func TestResidentReshapesAreNeverStale(t *testing.T) {
	needGPU(t)
	for factor, between := range map[float64]func(*gorgonia.Node) *gorgonia.Node{
		1:  func(n *gorgonia.Node) *gorgonia.Node { return n },
		-1: func(n *gorgonia.Node) *gorgonia.Node { return must(gorgonia.Neg(n)) },
		-2: func(n *gorgonia.Node) *gorgonia.Node {
			neg := must(gorgonia.Neg(variable(gorgonia.NewGraph(), "other", 1, 16))).Op()
			negated := reshaped(must(gorgonia.ApplyOp(misnamed{neg}, n)), 16)
			return must(op.Add(negated, negated))
		},
	} {
		x := variable(gorgonia.NewGraph(), "x", 1, 4, 4)
		view := reshaped(between(reshaped(must(op.Add(x, x)), 16)), 2, 8)
		y := must(op.Add(view, view))
		for seed := range 3 {
			want := conv.SeededSlice[float64](seed, 16)
			copy(x.Value().Data().([]float64), want)
			run(t, x.Graph())
			for i := range want {
				want[i] *= 4 * factor
			}
			near(t, "the result", graphtest.Floats(y.Value()), want, 0)
		}
	}
}

func TestResidentValuesCanBeBound(t *testing.T) {
	needGPU(t)
	inner, step := innerNode(t)
	want, err := tensor.Mul(step(), 2.0)
	ok(t, err)
	ok(t, gorgonia.Let(inner.Graph().ByName("x")[0], inner.Value()))
	for range 2 {
		run(t, inner.Graph())
		equal(t, "the sum", inner.Value(), want)
	}
}

func TestResidentSumsByHandAreTheUsersOwn(t *testing.T) {
	needGPU(t)
	inner, step := innerNode(t)
	want, err := tensor.Mul(step(), 2.0)
	ok(t, err)
	kept, err := tensor.Add(inner.Value(), inner.Value())
	ok(t, err)
	step()
	_, err = tensor.Add(inner.Value(), inner.Value())
	ok(t, err)
	equal(t, "the first sum", kept, want)
}
