package machine_test

import (
	"fmt"
	"log"

	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"github.com/findconv/findconv/optim"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// A machine takes the place of a TapeMachine. This one fits y = 2x.
func Example() {
	g := gorgonia.NewGraph()
	x := gorgonia.NodeFromAny(g, tensor.New(tensor.WithBacking([]float64{1, 2, 3})), gorgonia.WithName("x"))
	y := gorgonia.NodeFromAny(g, tensor.New(tensor.WithBacking([]float64{2, 4, 6})), gorgonia.WithName("y"))
	w := gorgonia.NodeFromAny(g, 0.0, gorgonia.WithName("w"))
	difference := gorgonia.Must(gorgonia.Sub(gorgonia.Must(gorgonia.Mul(x, w)), y))
	cost := gorgonia.Must(gorgonia.Mean(gorgonia.Must(gorgonia.Square(difference))))
	if _, err := gorgonia.Grad(cost, w); err != nil {
		log.Fatal(err)
	}

	vm, err := machine.New(g)
	if err != nil {
		log.Fatal(err)
	}
	defer vm.Close()
	solver, err := optim.NewSGD(0.1)
	if err != nil {
		log.Fatal(err)
	}
	for range 10 {
		if err := vm.RunAll(); err != nil {
			log.Fatal(err)
		}
		if err := solver.Step([]gorgonia.ValueGrad{w}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("w = %.3f\n", w.Value().Data())
	// Output: w = 2.000
}

// For inference, frozen weights let the machine fold a batch norm into its convolution.
func ExampleWithFrozen() {
	g := gorgonia.NewGraph()
	input := func(name string, shape ...int) *gorgonia.Node {
		return gorgonia.NewTensor(g, gorgonia.Float32, len(shape),
			gorgonia.WithShape(shape...), gorgonia.WithName(name), gorgonia.WithInit(gorgonia.Ones()))
	}
	x, filter, scale, bias := input("x", 1, 3, 8, 8), input("filter", 4, 3, 3, 3), input("scale", 4), input("bias", 4)
	y, _, _, _, err := op.BatchNorm(gorgonia.Must(op.Conv2D(x, filter, nil, nil, nil, nil)), scale, bias, 0.1, 1e-5)
	if err != nil {
		log.Fatal(err)
	}
	y = gorgonia.Must(op.Rectify(y))

	vm, err := machine.New(g, machine.WithEval(), machine.WithOutputs(y), machine.WithFrozen(filter, scale, bias))
	if err != nil {
		log.Fatal(err)
	}
	defer vm.Close()
	for range 2 { // the first run does the folding
		if err := vm.RunAll(); err != nil {
			log.Fatal(err)
		}
	}
	for _, step := range vm.Profile() {
		fmt.Println(step.Kind)
	}
	// Output: convolution
}
