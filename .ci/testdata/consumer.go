// A program of another module, for .ci/consumer. It prints a convolution, and its filter after one step of descent.
package main

import (
	"fmt"
	"log"

	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"github.com/findconv/findconv/optim"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func main() {
	g := gorgonia.NewGraph()
	image := tensor.New(tensor.WithShape(1, 1, 3, 3), tensor.WithBacking([]float32{1, 2, 3, 4, 5, 6, 7, 8, 9}))
	filter := tensor.New(tensor.WithShape(1, 1, 2, 2), tensor.WithBacking([]float32{1, 0, 0, 1}))
	w := gorgonia.NodeFromAny(g, filter)
	y, err := op.Conv2D(gorgonia.NodeFromAny(g, image), w, nil, nil, nil, nil)
	check(err)
	var result gorgonia.Value
	gorgonia.Read(y, &result)
	_, err = gorgonia.Grad(gorgonia.Must(gorgonia.Sum(y)), w)
	check(err)

	vm, err := machine.New(g)
	check(err)
	solver, err := optim.NewSGD(0.25)
	check(err)
	check(vm.RunAll())
	check(solver.Step([]gorgonia.ValueGrad{w}))
	check(vm.Close())
	fmt.Println(result.Data(), filter.Data())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
