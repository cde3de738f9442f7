package op_test

import (
	"fmt"
	"log"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// input adds a named input that holds the given numbers.
func input(g *gorgonia.ExprGraph, name string, shape tensor.Shape, data ...float32) *gorgonia.Node {
	value := tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data))
	return gorgonia.NodeFromAny(g, value, gorgonia.WithName(name))
}

func execute(g *gorgonia.ExprGraph) {
	machine := gorgonia.NewTapeMachine(g)
	defer machine.Close()
	if err := machine.RunAll(); err != nil {
		log.Fatal(err)
	}
}

func ExampleConv2D() {
	g := gorgonia.NewGraph()
	x := input(g, "x", tensor.Shape{1, 1, 3, 3}, 1, 2, 3, 4, 5, 6, 7, 8, 9)
	w := input(g, "w", tensor.Shape{1, 1, 2, 2}, 1, 0, 0, 1)

	y, err := op.Conv2D(x, w, tensor.Shape{2, 2}, []int{0, 0}, []int{1, 1}, []int{1, 1})
	if err != nil {
		log.Fatal(err)
	}
	grads, err := gorgonia.Grad(gorgonia.Must(gorgonia.Sum(y)), w)
	if err != nil {
		log.Fatal(err)
	}
	execute(g)
	fmt.Printf("y  %.1f\ndw %.1f\n", y.Value().Data(), grads[0].Value().Data())
	// Output:
	// y  [6.0 8.0 12.0 14.0]
	// dw [12.0 16.0 24.0 28.0]
}

func ExampleConv3D() {
	g := gorgonia.NewGraph()
	clips := gorgonia.NewTensor(g, tensor.Float32, 5, gorgonia.WithName("clips"),
		gorgonia.WithShape(2, 3, 16, 112, 112))
	w := gorgonia.NewTensor(g, tensor.Float32, 5, gorgonia.WithName("w"), gorgonia.WithShape(64, 3, 3, 7, 7))

	y, err := op.Conv3D(clips, w, nil, nil, []int{1, 2, 2}, nil, op.WithAutoPad(op.SameUpper))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(y.Shape())
	// Output: (2, 64, 16, 56, 56)
}

func ExampleConvTranspose1D() {
	g := gorgonia.NewGraph()
	x := input(g, "x", tensor.Shape{1, 1, 3}, 2, 4, 8)
	w := input(g, "w", tensor.Shape{1, 1, 3}, 0.5, 1, 0.5)

	y, err := op.ConvTranspose1D(x, w, nil, []int{1}, []int{2}, nil)
	if err != nil {
		log.Fatal(err)
	}
	execute(g)
	fmt.Printf("%.1f\n", y.Value().Data())
	// Output: [2.0 3.0 4.0 6.0 8.0]
}

// A depthwise layer, with its bias and activation in the same kernel.
func ExampleWithGroups() {
	g := gorgonia.NewGraph()
	x := input(g, "x", tensor.Shape{1, 2, 3}, 1, 2, 3, 10, 20, 30)
	w := input(g, "w", tensor.Shape{2, 1, 2}, 1, 1, -1, 0)
	bias := input(g, "bias", tensor.Shape{2}, 0.5, 15)

	y, err := op.Conv1D(x, w, nil, nil, nil, nil, op.WithGroups(2), op.WithBias(bias), op.WithLeakyReLU(0.1))
	if err != nil {
		log.Fatal(err)
	}
	execute(g)
	fmt.Printf("%.1f\n", y.Value().Data())
	// Output: [3.5 5.5 5.0 -0.5]
}

func ExampleChoices() {
	g := gorgonia.NewGraph()
	x := input(g, "x", tensor.Shape{1, 1, 4}, 1, 2, 3, 4)
	w := input(g, "w", tensor.Shape{1, 1, 2}, 1, -1)
	_, err := op.Conv1D(x, w, nil, nil, nil, nil, op.WithDevice("cpu"), op.WithFindMode(findmode.Normal))
	if err != nil {
		log.Fatal(err)
	}
	execute(g)

	// op.Table(op.Choices(g)) prints every field.
	for _, c := range op.Choices(g) {
		fmt.Println(c.Pass, c.Device, c.Source, c.Mode)
	}
	// Output: forward cpu search NORMAL
}

// Validating during training. Making a machine that is not in EvalMode resets the running
// statistics, so both machines are made once, and SetTraining switches between them.
func ExampleSetTraining() {
	g := gorgonia.NewGraph()
	x := gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithShape(2, 1), gorgonia.WithName("x"))
	weight := func(name string, init gorgonia.InitWFn) *gorgonia.Node {
		return gorgonia.NewVector(g, tensor.Float32,
			gorgonia.WithShape(1), gorgonia.WithName(name), gorgonia.WithInit(init))
	}
	weights := gorgonia.Nodes{weight("scale", gorgonia.Ones()), weight("bias", gorgonia.Zeroes())}
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	y, _, _, norm, err := op.BatchNorm(x, weights[0], weights[1], 0.5, 1e-5)
	check(err)
	cost := gorgonia.Must(gorgonia.Mean(gorgonia.Must(gorgonia.Square(y))))
	_, err = gorgonia.Grad(cost, weights...)
	check(err)

	trainer := gorgonia.NewTapeMachine(g, gorgonia.BindDualValues(weights...))
	defer trainer.Close()
	validator := gorgonia.NewTapeMachine(g.SubgraphRoots(cost), gorgonia.EvalMode())
	defer validator.Close()
	solver := gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.1))
	run := func(machine gorgonia.VM, batch ...float32) {
		check(gorgonia.Let(x, tensor.New(tensor.WithShape(2, 1), tensor.WithBacking(batch))))
		machine.Reset()
		check(machine.RunAll())
	}

	for range 3 {
		check(op.SetTraining(g, true))
		run(trainer, 7, 9)
		check(solver.Step(gorgonia.NodesToValueGrads(weights)))

		check(op.SetTraining(g, false))
		run(validator, 6, 10)
		mean, _ := norm.Stats()
		fmt.Printf("running mean %v, validation cost %.2f\n", mean.Data(), cost.Value().Data())
	}
	// Output:
	// running mean [4], validation cost 8.53
	// running mean [6], validation cost 1.87
	// running mean [7], validation cost 0.70
}
