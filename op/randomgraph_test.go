package op_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/testkit/randomgraph"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func TestRandomGraphsOfLayersAndViews(t *testing.T) {
	seeds := uint64(200)
	if os.Getenv("FINDCONV_TEST_SLOW") != "" {
		seeds = 10000
	}
	ops := slices.Concat(randomgraph.Layers, randomgraph.Views, randomgraph.Views, randomgraph.Arithmetic)

	hazards := map[randomgraph.Hazard]int{}
	for seed := range seeds {
		g := randomgraph.New(seed, tensor.Float64, 9, ops)
		hazard, err := g.TapeHazard()
		ok(t, err)
		if hazards[hazard]++; hazard == randomgraph.TapeIsWrong {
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
	if hazards[randomgraph.LayerHazard] < 10 {
		t.Errorf("too few graphs overwrite a layer's input: %v", hazards)
	}
}
