package findconv_test

import (
	"fmt"
	"log"

	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/optim"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func Example() {
	// An ordinary Gorgonia graph: learn a 2×2 filter that turns an image of ones into fours.
	g := G.NewGraph()
	x := G.NodeFromAny(g, tensor.Ones(G.Float32, 1, 1, 8, 8), G.WithName("x"))
	w := G.NewTensor(g, G.Float32, 4, G.WithShape(1, 1, 2, 2), G.WithName("w"), G.WithInit(G.Zeroes()))
	y := G.Must(G.Conv2d(x, w, tensor.Shape{2, 2}, []int{0, 0}, []int{1, 1}, []int{1, 1}))
	cost := G.Must(G.Mean(G.Must(G.Square(G.Must(G.Sub(y, G.NewConstant(float32(4))))))))
	_, err := G.Grad(cost, w)
	check(err)

	vm, err := machine.New(g) // was G.NewTapeMachine(g, G.BindDualValues(w))
	check(err)
	solver, err := optim.NewSGD(0.1) // Gorgonia's solvers work too
	check(err)
	for range 10 {
		check(vm.RunAll())
		check(solver.Step([]G.ValueGrad{w}))
	}
	check(vm.Close())
	fmt.Printf("%.2f\n", w.Value().Data())
	// Output: [1.00 1.00 1.00 1.00]
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
