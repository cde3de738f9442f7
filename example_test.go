package findconv_test

import (
	"fmt"
	"log"

	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func Example() {
	g := gorgonia.NewGraph()
	x := gorgonia.NodeFromAny(g, tensor.Ones(tensor.Float32, 1, 1, 3, 3), gorgonia.WithName("x"))
	w := gorgonia.NodeFromAny(g, tensor.Ones(tensor.Float32, 1, 1, 3, 3), gorgonia.WithName("w"))

	// This was gorgonia.Conv2d, which takes the same kernel, pad, stride and dilation.
	y := gorgonia.Must(op.Conv2D(x, w, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1}))

	vm := gorgonia.NewTapeMachine(g)
	defer vm.Close()
	if err := vm.RunAll(); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.0f\n", y.Value().Data())
	// Output: [4 6 4 6 9 6 4 6 4]
}
