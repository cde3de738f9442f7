package op_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/testkit/randomgraph"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func TestRandomGraphsOfLayersAndViews(t *testing.T) {
	seeds := shortOrLong[uint64](200, 10000)
	if testenv.InChild() { // on the GPU double, which compiles each new kernel
		seeds = shortOrLong[uint64](40, 10000)
	}
	ops := slices.Concat(randomgraph.Layers, randomgraph.Views, randomgraph.Views, randomgraph.Arithmetic)

	hazards := map[randomgraph.Hazard]int{}
	for seed := range seeds {
		g := randomgraph.New(seed, tensor.Float64, 9, ops)
		hazard, err := g.TapeHazard()
		ok(t, err)
		hazards[hazard]++
		if hazard == randomgraph.TapeIsWrong {
			continue
		}
		for i, graph := range []*gorgonia.ExprGraph{g.ExprGraph, g.ExprGraph, g.Clone().(*gorgonia.ExprGraph)} {
			ok(t, g.Bind(graph))
			run(t, graph)
			got, want, err := g.Results(graph)
			ok(t, err)
			which := [...]string{"first run", "second run", "clone"}[i]
			near(t, fmt.Sprint("seed ", seed, ", ", which), got, want, 1e-9)
		}
		if t.Failed() {
			t.Fatal(g)
		}
	}
	t.Logf("graphs by hazard: %v", hazards)
	if hazards[randomgraph.LayerHazard] < int(min(seeds/20, 10)) {
		t.Errorf("too few graphs overwrite a layer's input: %v", hazards)
	}
}
