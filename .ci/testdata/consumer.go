// A program of another module, for .ci/consumer.
package main

import (
	"fmt"
	"log"

	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func main() {
	g := gorgonia.NewGraph()
	x := tensor.New(tensor.WithShape(1, 1, 3, 3), tensor.WithBacking([]float32{1, 2, 3, 4, 5, 6, 7, 8, 9}))
	w := tensor.New(tensor.WithShape(1, 1, 2, 2), tensor.WithBacking([]float32{1, 0, 0, 1}))
	y, err := op.Conv2D(gorgonia.NodeFromAny(g, x), gorgonia.NodeFromAny(g, w), nil, nil, nil, nil)
	if err == nil {
		err = gorgonia.NewTapeMachine(g).RunAll()
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(y.Value().Data())
}
