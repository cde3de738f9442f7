package onnx_test

import (
	"fmt"
	"log"

	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/onnx"
	"github.com/findconv/findconv/op"
	"github.com/findconv/findconv/optim"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// This replaces a classifier's last layer by one with two classes, and trains the whole network.
func ExampleModel_Build() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	model, err := onnx.Open("testdata/classifier.onnx")
	check(err)
	defer model.Close()

	// Two pictures, one light and one dark.
	pixels := make([]float32, 2*3*8*8)
	for i := range len(pixels) / 2 {
		pixels[i] = 1
	}
	g := gorgonia.NewGraph()
	images := gorgonia.NodeFromAny(g, tensor.New(tensor.WithShape(2, 3, 8, 8), tensor.WithBacking(pixels)))
	classes := gorgonia.NodeFromAny(g, tensor.New(tensor.WithBacking([]int{0, 1})))

	network, err := model.Build(g, "body.", map[string]*gorgonia.Node{"image": images})
	check(err)
	features := network.Values["features"] // the input of the old last layer
	head := gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithShape(2, features.Shape()[1]),
		gorgonia.WithName("head"), gorgonia.WithInit(gorgonia.Zeroes()))
	bias := gorgonia.NewVector(g, tensor.Float32, gorgonia.WithShape(2),
		gorgonia.WithName("bias"), gorgonia.WithInit(gorgonia.Zeroes()))
	loss := gorgonia.Must(op.CrossEntropy(gorgonia.Must(op.Linear(features, head, bias)), classes))
	weights := append(network.WeightsOf(features), head, bias)
	_, err = gorgonia.Grad(loss, weights...)
	check(err)

	vm, err := machine.New(g)
	check(err)
	defer vm.Close()
	solver, err := optim.NewAdam(0.05)
	check(err)
	for step := range 101 {
		check(vm.RunAll())
		check(solver.Step(gorgonia.NodesToValueGrads(weights)))
		if step%100 == 0 {
			fmt.Printf("step %d: loss %.1f\n", step, loss.Value().Data())
		}
	}
	// Output:
	// step 0: loss 0.7
	// step 100: loss 0.0
}
