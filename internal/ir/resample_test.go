package ir_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/ir"
)

// copies returns rows that each copy one element.
func copies(indices ...int) (rows [][]ir.Tap) {
	for _, i := range indices {
		rows = append(rows, []ir.Tap{{Index: i, Weight: 1}})
	}
	return rows
}

func TestSlicesAndRepeatsAreViews(t *testing.T) {
	x := new(ir.Graph).Input(0, conv.Float32, []int{4, 4})
	for _, rows := range [][][]ir.Tap{copies(1, 3), copies(0, 0, 1, 1), copies(2, 2, 2)} {
		if got := x.Resample(1, rows).Base(); got.Kind != ir.View || got.Inputs[0] != x {
			t.Errorf("%v gives %v, want a view", rows, got)
		}
	}
}

func TestEqualResamplingsMerge(t *testing.T) {
	x := new(ir.Graph).Input(0, conv.Float32, []int{4, 4})
	reversed := x.Resample(1, copies(3, 2, 1, 0))
	for name, c := range map[string]struct {
		got, other *ir.Value
		same       bool
	}{
		"an equal table": {x.Resample(1, copies(3, 2, 1, 0)), reversed, true},
		"another table":  {x.Resample(1, copies(3, 2, 0, 1)), reversed, false},
		"another axis":   {x.Resample(0, copies(3, 2, 1, 0)), reversed, false},
		"the identity":   {x.Resample(0, copies(0, 1, 2, 3)), x, true},
		"empty rows":     {x.Resample(1, make([][]ir.Tap, 4)), x.Filled(0), true},
	} {
		if (c.got == c.other) != c.same {
			t.Errorf("%s: got %v, beside %v", name, c.got, c.other)
		}
	}
}
