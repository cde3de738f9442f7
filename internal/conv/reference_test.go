package conv_test

import (
	"math"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/cases"
)

func TestReferenceMatchesPyTorch(t *testing.T) {
	for _, c := range cases.Edges() {
		t.Run(c.Name, func(t *testing.T) {
			xSeed, ySeed := cases.SeedX, cases.SeedDY
			if c.Transposed {
				xSeed, ySeed = ySeed, xSeed
			}
			for pass, want := range []cases.Digest{c.Want.Y, c.Want.DX, c.Want.DW} {
				p, err := c.Problem(conv.Pass(pass))
				if err != nil {
					t.Fatal(err)
				}
				got := conv.Reference(p, conv.Tensors[float64]{
					X: conv.SeededSlice[float64](xSeed, p.Len(conv.X)),
					W: conv.SeededSlice[float64](cases.SeedW, p.Len(conv.W)),
					Y: conv.SeededSlice[float64](ySeed, p.Len(conv.Y)),
				})
				if err := cases.Verify(want, p.Shape(p.Pass.Result(), len(c.X)-2), got, 1e-11); err != nil {
					t.Errorf("%v: %v", conv.Pass(pass), err)
				}
			}
		})
	}
}

func TestRelativeErrorNeverPassesNaN(t *testing.T) {
	for _, c := range []struct {
		got, want []float64
		relative  float64
	}{
		{[]float64{3, 5}, []float64{3, 4}, 0.2},
		{[]float64{0, 0}, []float64{0, 0}, 0},
		{[]float64{1, 0}, []float64{0, 0}, math.Inf(1)},
		{[]float64{math.NaN(), 4}, []float64{3, 4}, math.Inf(1)},
	} {
		if relative := conv.RelativeError(c.got, c.want); relative != c.relative {
			t.Errorf("RelativeError(%v, %v) = %v, want %v", c.got, c.want, relative, c.relative)
		}
	}
}
