package onnx_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/onnxtest"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/onnx"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

var machines = map[string]func(g *gorgonia.ExprGraph) (gorgonia.VM, error){
	"tape":    func(g *gorgonia.ExprGraph) (gorgonia.VM, error) { return gorgonia.NewTapeMachine(g), nil },
	"machine": func(g *gorgonia.ExprGraph) (gorgonia.VM, error) { return machine.New(g) },
}

// built is the classifier in a graph of its own.
type built struct {
	*onnx.Network
	model *onnx.Model
	graph *gorgonia.ExprGraph
	image *gorgonia.Node
}

func buildClassifier(t *testing.T) built {
	model, err := onnx.Open(classifierPath)
	ok(t, err)
	t.Cleanup(func() { model.Close() })
	b := built{model: model, graph: gorgonia.NewGraph()}
	b.image = graphtest.Variable(b.graph, "image", graphtest.Seeded(conv.Float32, 1, 2, 3, 7, 6))
	b.Network, err = model.Build(b.graph, "a.", map[string]*gorgonia.Node{"image": b.image})
	ok(t, err)
	return b
}

// logits runs the model itself, and not the graph.
func (b built) logits(t *testing.T) []float64 {
	outputs, err := b.model.Run(t.Context(), map[string]tensor.Tensor{"image": b.image.Value().(tensor.Tensor)})
	ok(t, err)
	return graphtest.Floats(outputs["logits"])
}

func start(t *testing.T, name string, g *gorgonia.ExprGraph) (run func()) {
	vm, err := machines[name](g)
	ok(t, err)
	t.Cleanup(func() { vm.Close() })
	return func() {
		vm.Reset()
		ok(t, vm.RunAll())
	}
}

func wantClose(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || !(conv.RelativeError(got, want) <= tolerance) {
		t.Errorf("%s is %v: want %v", what, got, want)
	}
}

func TestBuildGivesWhatRunDoes(t *testing.T) {
	for name := range machines {
		b := buildClassifier(t)
		start(t, name, b.graph)()
		wantClose(t, name, graphtest.Floats(b.Values["logits"].Value()), b.logits(t), 1e-5)
	}
}

func TestBuildListsTheWeights(t *testing.T) {
	b := buildClassifier(t)
	want := []string{
		"a.block.bias", "a.block.weight", "a.bn.bias", "a.bn.weight", "a.stem.weight", "a.fc.bias", "a.fc.weight",
	}
	check := func(weights gorgonia.Nodes, want []string) {
		var names []string
		for _, w := range weights {
			names = append(names, w.Name())
		}
		if slices.Sort(names); !slices.Equal(names, slices.Sorted(slices.Values(want))) {
			t.Errorf("the weights are %q: want %q", names, want)
		}
	}
	check(b.Weights, want)
	check(b.WeightsOf(b.Values["features"]), want[:5])
}

func TestBuiltGradientsMatchDifferences(t *testing.T) {
	for name := range machines {
		t.Run(name, func(t *testing.T) {
			b := buildClassifier(t)
			loss := gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.Square(b.Values["logits"]))))
			var lossValue gorgonia.Value
			gorgonia.Read(loss, &lossValue)
			variables := append(slices.Clone(b.Weights), b.image)
			grads, err := gorgonia.Grad(loss, variables...)
			ok(t, err)
			run := start(t, name, b.graph)
			run()
			var got [][]float64
			for _, grad := range grads {
				got = append(got, graphtest.Floats(grad.Value()))
			}
			for i, v := range variables {
				const step, sampled = 1.0 / 1024, 12
				data := v.Value().Data().([]float32)
				var sample, want []float64
				for j := 0; j < len(data); j += conv.CeilDiv(len(data), sampled) {
					old := data[j]
					lossAt := func(x float32) float64 {
						data[j] = x
						run()
						data[j] = old
						return graphtest.Floats(lossValue)[0]
					}
					sample, want = append(sample, got[i][j]), append(want, (lossAt(old+step)-lossAt(old-step))/(2*step))
				}
				wantClose(t, "the gradient of "+v.Name(), sample, want, 1e-2)
			}
		})
	}
}

func TestBuiltModelsShareNothing(t *testing.T) {
	for name := range machines {
		t.Run(name, func(t *testing.T) {
			a := buildClassifier(t)
			want, inputs := a.logits(t), map[string]*gorgonia.Node{"image": a.image}
			before := len(a.graph.AllNodes())
			_, err := a.model.Build(a.graph, "a.", inputs)
			wantError(t, err, "a prefix of its own")
			b, err := a.model.Build(a.graph, "b.", inputs)
			ok(t, err)
			// They share the image, and the input that holds findconv's state.
			if added := len(a.graph.AllNodes()) - before; added != before-2 {
				t.Errorf("the first model has %d nodes, and the second %d", before-2, added)
			}

			for _, w := range a.Weights {
				clear(w.Value().Data().([]float32))
			}
			start(t, name, a.graph)()
			if zeroed := graphtest.Floats(a.Values["logits"].Value()); slices.Max(zeroed) != 0 {
				t.Errorf("with no weights, the logits are %v", zeroed)
			}
			wantClose(t, "the other network", graphtest.Floats(b.Values["logits"].Value()), want, 1e-5)
			wantClose(t, "the model", a.logits(t), want, 0)
		})
	}
}

// Layers with no weights, on one input, differ only in what Gorgonia cannot see.
func TestBuiltLayersThatLookAlikeAreNotMerged(t *testing.T) {
	for name := range machines {
		g := gorgonia.NewGraph()
		x := graphtest.Variable(g, "x", tensor.New(tensor.WithBacking([]float32{-4, 8})))
		outputs := map[float64]*gorgonia.Node{}
		for _, slope := range []float64{0.25, 0.5} {
			layer := onnxtest.Node("y", "LeakyRelu", []string{"x"}, onnxtest.Attribute("alpha", slope))
			model, err := openBytes(onnxtest.Model(onnxtest.Input("x", 2), layer, onnxtest.Output("y")))
			ok(t, err)
			network, err := model.Build(g, "", map[string]*gorgonia.Node{"x": x})
			ok(t, errors.Join(err, model.Close()))
			outputs[slope] = network.Values["y"]
		}
		start(t, name, g)()
		for slope, y := range outputs {
			wantClose(t, name, graphtest.Floats(y.Value()), []float64{-4 * slope, 8}, 0)
		}
	}
}

func TestBuildRefusesBadArguments(t *testing.T) {
	b := buildClassifier(t)
	build := func(g *gorgonia.ExprGraph, image *gorgonia.Node) error {
		_, err := b.model.Build(g, "b.", map[string]*gorgonia.Node{"image": image})
		return err
	}
	wantError(t, build(nil, b.image), "the graph is nil")
	wantError(t, build(b.graph, nil), `"image" is not a tensor of the graph`)
	wantError(t, build(gorgonia.NewGraph(), b.image), `"image" is not a tensor of the graph`)
	wantError(t, build(b.graph, b.Values["logits"]), `"image" is float32 [2 5]: want float32 [-1 3 -1 -1]`)
	ok(t, b.model.Close())
	if err := build(b.graph, b.image); !errors.Is(err, onnx.ErrClosed) {
		t.Errorf("after Close, the error is %v", err)
	}
}
