package solver

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/findconv/findconv/internal/conv"
)

func TestDivisorsAreExact(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 100000 {
		value := 1 + rng.IntN(maxIndex>>rng.IntN(31))
		d := divisorOf(value)
		multiple := math.MaxInt32 / value * value
		for _, n := range []int{0, value - 1, value, rng.IntN(math.MaxInt32), multiple - 1, multiple, math.MaxInt32} {
			high := uint32(uint64(n) * uint64(uint32(d.magic)) >> 32)
			if got := int((high + uint32(n)) >> d.shift); got != n/value {
				t.Fatalf("%d / %d = %d, want %d", n, value, got, n/value)
			}
		}
	}
}

func TestCookToomCorrelates(t *testing.T) {
	apply := func(m transform, values []float64) []float64 {
		out := make([]float64, len(m))
		for i, row := range m {
			for j, entry := range row {
				out[i] += entry * values[j]
			}
		}
		return out
	}
	for _, f := range []cookToom{{2, 3}, {4, 3}, {6, 3}, {4, 5}} {
		x, w := conv.SeededSlice[float64](1, f.points()), conv.SeededSlice[float64](2, f.taps)
		products := apply(f.input(), x)
		for i, v := range apply(f.filter(), w) {
			products[i] *= v
		}
		want := make([]float64, f.outputs)
		for i := range want {
			for tap, weight := range w {
				want[i] += x[i+tap] * weight
			}
		}
		if got := apply(f.output().transposed(), products); conv.RelativeError(got, want) > 1e-14 {
			t.Errorf("%+v gives %v, want %v", f, got, want)
		}
	}
}
