package optim_test

import (
	"fmt"
	"log"
	"math"

	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/optim"
	"gorgonia.org/gorgonia"
)

// This finds the minimum of (w − 3)², with a rate that falls along a cosine.
func Example() {
	g := gorgonia.NewGraph()
	w := gorgonia.NodeFromAny(g, 0.0, gorgonia.WithName("w"))
	cost := gorgonia.Must(gorgonia.Square(gorgonia.Must(gorgonia.Sub(w, gorgonia.NewConstant(3.0)))))
	if _, err := gorgonia.Grad(cost, w); err != nil {
		log.Fatal(err)
	}
	vm, err := machine.New(g)
	if err != nil {
		log.Fatal(err)
	}
	defer vm.Close()

	const rate, steps = 0.2, 200
	solver, err := optim.NewAdam(rate, optim.WithClipNorm(1))
	if err != nil {
		log.Fatal(err)
	}
	for step := range steps {
		if err := solver.SetRate(rate * math.Cos(math.Pi/2*float64(step)/steps)); err != nil {
			log.Fatal(err)
		}
		if err := vm.RunAll(); err != nil {
			log.Fatal(err)
		}
		if err := solver.Step([]gorgonia.ValueGrad{w}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("w = %.2f\n", w.Value().Data())
	// Output: w = 3.00
}
