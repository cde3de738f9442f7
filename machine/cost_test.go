package machine_test

import (
	"testing"

	"github.com/findconv/findconv/machine"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// A mean ends in a division. Only the divisor's gradient reads the quotient, and nothing needs that gradient.
func TestACostThatNoGradientNeedsHasItsValue(t *testing.T) {
	g := gorgonia.NewGraph()
	w := gorgonia.NodeFromAny(g, tensor.New(tensor.WithBacking([]float64{1, 2, 6})), gorgonia.WithName("w"))
	cost := gorgonia.Must(gorgonia.Mean(w))
	if _, err := gorgonia.Grad(cost, w); err != nil {
		t.Fatal(err)
	}
	vm, err := machine.New(g)
	if err != nil {
		t.Fatal(err)
	}
	defer vm.Close()
	if err := vm.RunAll(); err != nil {
		t.Fatal(err)
	}
	if got := cost.Value(); got == nil || got.Data() != 3.0 {
		t.Errorf("the cost is %v, want 3", got)
	}
}
