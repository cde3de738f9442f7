package layer

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
)

func TestReferenceOnSmallExamples(t *testing.T) {
	nan, minusZero := math.NaN(), math.Copysign(0, -1)
	row := Problem{N: 1, C: 1, In: conv.Axes{1, 1, 4}, Factor: 0.5, Otherwise: 3}
	dense := Problem{N: 2, C: 2, In: conv.Axes{1, 1, 1}, Factor: 0.5, Epsilon: 3}
	pool := row
	pool.Window, pool.Stride, pool.Pad, pool.Out = conv.Axes{1, 1, 2}, conv.Axes{1, 1, 1}, conv.Axes{0, 0, 1}, conv.Axes{1, 1, 5}
	for _, c := range []struct {
		kind   Kind
		p      Problem
		inputs [][]float64
		want   string
	}{
		{Rectify, row, [][]float64{{-2, minusZero, 3, nan}}, "[[-1 -0 3 NaN] [1 0 0 0]]"},
		{Signs, row, [][]float64{{-2, minusZero, 3, 0}}, "[[1 1 0 0]]"},
		{Select, row, [][]float64{{2, 2, 4, 4}, {1, 0, 0, 1}}, "[[1 6 12 2]]"},
		{MaxPool, pool, [][]float64{{-1, -1, nan, 5}}, "[[-1 -1 NaN NaN 5] [1 0 1 0 0]]"},
		{MaxPoolGradient, pool, [][]float64{{1, 2, 4, 8, 16}, {1, 0, 1, 0, 0}}, "[[3 0 12 16]]"},
		{Sum, dense, [][]float64{{1, 10, 3, 20}}, "[[2 15]]"},
		{Spread, dense, [][]float64{{2, 6}}, "[[1 3 1 3]]"},
		{Moments, dense, [][]float64{{1, 10, 3, 20}}, "[[2 15 1 25]]"},
		{Normalize, dense, [][]float64{{1, 10, 3, 20}, {2, 15, 1, 22}, {4, 1}, {0, 7}}, "[[-2 6 2 8]]"},
	} {
		c.p.Kind = c.kind
		if got := fmt.Sprint(Reference(c.p, c.inputs, 0)); got != c.want {
			t.Errorf("%v gives %s, want %s", c.kind, got, c.want)
		}
	}
}

func TestNormalizeGradientIsTheDerivative(t *testing.T) {
	p := Problem{N: 3, C: 2, In: conv.Axes{1, 1, 2}, Factor: 1.0 / 6, Epsilon: 0.1}
	run := func(kind Kind, inputs ...[]float64) []float64 {
		p.Kind = kind
		return Reference(p, inputs, 0)[0]
	}
	x, dy, scale := conv.SeededSlice[float64](1, p.Len()), conv.SeededSlice[float64](2, p.Len()), []float64{2, -3}
	loss := func(i int, step float64) (sum float64) {
		moved := slices.Clone(x)
		moved[i] += step
		for j, y := range run(Normalize, moved, run(Moments, moved), scale, scale) {
			sum += y * dy[j]
		}
		return sum
	}
	stats := run(Moments, x)
	for i, got := range run(NormalizeGradient, x, stats, dy, scale, run(NormalizeSums, x, stats, dy)) {
		const step = 1e-5
		if want := (loss(i, step) - loss(i, -step)) / (2 * step); math.Abs(got-want) > 1e-7 {
			t.Errorf("element %d is %v, and %v by differences", i, got, want)
		}
	}
}

// The conformance suite holds every device to the reference's bits, so this speaks for them all.
func TestDrawIsFairAndIndependent(t *testing.T) {
	const n = 1 << 16
	for _, probability := range []float64{0, 0.01, 0.2, 0.5, 0.55, 1} {
		draw := func(seed uint64) []float64 {
			return Reference(Problem{Kind: Draw, N: 1, C: 1, In: conv.Axes{1, 1, 2 * n}, Factor: probability}, nil, seed)[0]
		}
		bits := draw(0)
		expect := func(what string, other []float64, want float64) {
			var both float64
			for i := range n {
				both += bits[i] * other[i] / n
			}
			if math.Abs(both-want) > 5*math.Sqrt(want*(1-want)/n) {
				t.Errorf("at %v, a bit and %s are both set %.4f of the time, want %.4f", probability, what, both, want)
			}
		}
		expect("itself", bits, probability)
		for _, lag := range []int{1, 2, 8, 63, 64, 1024} {
			expect(fmt.Sprint("the one ", lag, " on"), bits[lag:], probability*probability)
		}
		expect("that of the next seed", draw(1), probability*probability)
		expect("that of a seed that differs in its top bit", draw(1<<63), probability*probability)
	}
}

func TestCheck(t *testing.T) {
	good := Problem{Kind: MaxPool, N: 1, C: 1, In: conv.Axes{1, 4, 4}, Window: conv.Axes{1, 2, 2}, Stride: conv.Axes{1, 2, 2}, Out: conv.Axes{1, 2, 2}}
	if err := good.Check(); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		want  string
		spoil func(*Problem)
	}{
		{"empty", func(p *Problem) { p.In[1] = 0 }},
		{"not a probability", func(p *Problem) { p.Kind, p.Factor = Draw, math.NaN() }},
		{"not a probability", func(p *Problem) { p.Kind, p.Factor = Draw, 1.01 }},
		{"below 1", func(p *Problem) { p.Stride[2] = 0 }},
		{"more than 65536", func(p *Problem) { p.Window = conv.Axes{1, 1 << 16, 1 << 62} }},
		{"wholly in the padding", func(p *Problem) { p.Pad[1] = 2 }},
		{"wholly in the padding", func(p *Problem) { p.Out[2] = 3 }},
	} {
		p := good
		c.spoil(&p)
		if err := p.Check(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v, want %q", p, err, c.want)
		}
	}
}
