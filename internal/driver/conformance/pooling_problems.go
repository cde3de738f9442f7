package conformance

import (
	"math"
	"math/rand/v2"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/window"
)

// poolShapes has N·C, then In, Window, Stride, and the padding before and after.
var poolShapes = []struct {
	planes                            int
	in, window, stride, before, after conv.Axes
}{
	{1, conv.Axes{1, 1, 1}, conv.Axes{1, 1, 1}, conv.Axes{1, 1, 1}, conv.Axes{}, conv.Axes{}},
	{6, conv.Axes{1, 7, 7}, conv.Axes{1, 2, 2}, conv.Axes{1, 2, 2}, conv.Axes{}, conv.Axes{}},
	{3, conv.Axes{1, 6, 70}, conv.Axes{1, 2, 2}, conv.Axes{1, 2, 2}, conv.Axes{}, conv.Axes{}},
	{2, conv.Axes{1, 5, 33}, conv.Axes{1, 2, 2}, conv.Axes{1, 2, 2}, conv.Axes{0, 1, 1}, conv.Axes{0, 1, 1}},
	{4, conv.Axes{1, 13, 13}, conv.Axes{1, 2, 2}, conv.Axes{1, 1, 1}, conv.Axes{}, conv.Axes{0, 1, 1}},
	{2, conv.Axes{1, 9, 40}, conv.Axes{1, 3, 3}, conv.Axes{1, 2, 2}, conv.Axes{0, 1, 1}, conv.Axes{0, 1, 1}},
	{2, conv.Axes{1, 8, 23}, conv.Axes{1, 2, 1}, conv.Axes{1, 3, 4}, conv.Axes{}, conv.Axes{}},
	{5, conv.Axes{1, 7, 7}, conv.Axes{1, 7, 7}, conv.Axes{1, 50, 1 << 40}, conv.Axes{}, conv.Axes{}},
	{2, conv.Axes{1, 3, 4}, conv.Axes{1, 9, 9}, conv.Axes{1, 1, 1}, conv.Axes{0, 4, 8}, conv.Axes{0, 4, 8}},
	{2, conv.Axes{5, 6, 19}, conv.Axes{2, 2, 2}, conv.Axes{2, 2, 2}, conv.Axes{}, conv.Axes{}},
	{2, conv.Axes{4, 5, 21}, conv.Axes{3, 2, 3}, conv.Axes{2, 1, 1}, conv.Axes{1, 0, 2}, conv.Axes{2, 1, 0}},
	{1, conv.Axes{1, 256, 256}, conv.Axes{1, 256, 256}, conv.Axes{1, 1, 1}, conv.Axes{}, conv.Axes{}},
	{180, conv.Axes{1, 14, 14}, conv.Axes{1, 2, 2}, conv.Axes{1, 2, 2}, conv.Axes{}, conv.Axes{}},
	{1, conv.Axes{1, 1, 34001}, conv.Axes{1, 1, 5}, conv.Axes{1, 1, 2}, conv.Axes{0, 0, 2}, conv.Axes{0, 0, 2}},
	{1, conv.Axes{1, 1, 33001}, conv.Axes{1, 2, 2}, conv.Axes{1, 1, 3}, conv.Axes{0, 1, 0}, conv.Axes{0, 1, 0}},
	{2, conv.Axes{1, 183, 182}, conv.Axes{1, 3, 3}, conv.Axes{1, 2, 2}, conv.Axes{0, 1, 1}, conv.Axes{0, 1, 1}},
	{1, conv.Axes{23, 40, 41}, conv.Axes{3, 2, 2}, conv.Axes{1, 2, 3}, conv.Axes{1, 0, 0}, conv.Axes{1, 0, 0}},
}

// PoolingProblems returns the suite's problems for pooling, with the Random ones of the options.
func PoolingProblems(o Options) (problems []window.Problem) {
	for _, s := range poolShapes {
		problems = append(problems, pooled(o.Type, s.planes, s.in, s.window, s.stride, s.before, s.after)...)
	}
	rng := rand.New(rand.NewPCG(o.Seed, 0))
	for range o.Random {
		var in, window, stride, before, after conv.Axes
		for axis, most := range (conv.Axes{3, 6, 40}) {
			window[axis], stride[axis] = 1+rng.IntN(3), 1+rng.IntN(3)
			before[axis], after[axis] = rng.IntN(window[axis]), rng.IntN(window[axis])
			in[axis] = max(1+rng.IntN(most), window[axis]-before[axis]-after[axis])
		}
		problems = append(problems, pooled(o.Type, 1+rng.IntN(4), in, window, stride, before, after)...)
	}
	return problems
}

func pooled(t conv.Type, planes int, in, size, stride, before, after conv.Axes) []window.Problem {
	forward := window.Problem{
		Kind: window.MaxPool, Type: t, N: 1, C: planes, In: in, Window: size, Stride: stride, Pad: before,
	}
	if planes%2 == 0 {
		forward.N, forward.C = 2, planes/2
	}
	for axis := range in {
		forward.Out[axis] = (in[axis]+before[axis]+after[axis]-size[axis])/stride[axis] + 1
	}
	backward := forward
	backward.Kind = window.MaxPoolGradient
	return []window.Problem{forward, backward}
}

// filling gives the values of a tensor, which float32 holds exactly.
type filling struct {
	name string
	at   func(p window.Problem, seed, i int) float64
}

var (
	// plain is off centre, so that no sum is all rounding.
	plain = filling{"plain", func(_ window.Problem, seed, i int) float64 { return conv.Seeded(seed, i)/2 + 0.125 }}

	// special is nothing but ties and the values that comparisons get wrong.
	special = filling{"special", func(_ window.Problem, seed, i int) float64 {
		values := []float64{
			math.Inf(-1), math.Inf(-1), math.Inf(-1), -1, -1, math.Copysign(0, -1), 0, 1, math.Inf(1), math.NaN(),
		}
		return values[int((conv.Seeded(seed, i)+1)/2*float64(len(values)))]
	}}
	allNegativeInfinity = filling{"-Inf", func(window.Problem, int, int) float64 { return math.Inf(-1) }}
	rising              = filling{"rising", func(p window.Problem, _, i int) float64 { return float64(i - p.Len()) }}
)

// fillings has what to try in each kind's first tensor.
var fillings = [window.Kinds][]filling{
	window.MaxPool:         {plain, special, allNegativeInfinity, rising},
	window.MaxPoolGradient: {plain, special},
}

// poolingInputs returns a problem's inputs as window.Reference takes them.
func poolingInputs(p window.Problem, first filling) [][]float64 {
	fill := func(f filling, seed, n int) []float64 {
		values := make([]float64, n)
		for i := range values {
			values[i] = f.at(p, seed, i)
		}
		return values
	}
	if p.Kind == window.MaxPool {
		return [][]float64{fill(first, 1, p.Len())}
	}
	forward := p
	forward.Kind = window.MaxPool
	places := window.Reference(forward, [][]float64{fill(plain, 2, p.Len())})[1]
	return [][]float64{fill(first, 1, len(places)), places}
}
