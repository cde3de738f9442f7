package op_test

import (
	"fmt"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

func TestEdgeCasesMatchPyTorch(t *testing.T) {
	// TestEdgeCasesOnTheDouble reruns this test in a child, whose simulated GPU is slow on large layers.
	const mostFLOPOnTheDouble = 1e8
	for _, c := range cases.Edges() {
		for _, c.Type = range types {
			t.Run(fmt.Sprint(c.Name, "/", c.Type), func(t *testing.T) {
				if p, err := c.Problem(conv.Forward); err == nil && p.FLOP() > mostFLOPOnTheDouble && testenv.InChild() {
					testenv.Slow(t)
				}
				m := newModel(t, c.Layer)
				ok(t, m.Backpropagate())
				ok(t, m.Run())
				tolerance := map[conv.Type]float64{conv.Float32: 1e-4, conv.Float64: 1e-11}[c.Type]
				for i, want := range []cases.Digest{c.Want.Y, c.Want.DX, c.Want.DW} {
					got := m.Results()[i]
					if err := cases.Verify(want, got.Shape(), graphtest.Floats(got), tolerance); err != nil {
						t.Errorf("%v: %v", conv.Passes[i], err)
					}
				}
			})
		}
	}
}
