package conformance

import (
	"math"
	"math/rand/v2"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/layer"
)

// layerShapes has N, C and In. They fall on both sides of each size at which a device
// changes its vectors, tiles or stages.
var layerShapes = [][5]int{
	{1, 1, 1, 1, 1}, {1, 5, 1, 1, 1}, {7, 1, 1, 1, 1}, {2, 3, 1, 1, 3}, {2, 2, 1, 4, 4}, {3, 5, 1, 7, 7},
	{9, 37, 1, 1, 1}, {1, 300, 1, 2, 2}, {2, 3, 3, 5, 9}, {20, 70, 1, 4, 4}, {270, 291, 1, 1, 1}, {2100, 3, 1, 1, 2},
	{1, 1, 1, 99, 101}, {10, 2, 1, 32, 32}, {2, 2, 13, 25, 28},
}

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

// LayerProblems returns the suite's problems for the layers: every kind, with the
// Random ones of the options.
func LayerProblems(o Options) (problems []layer.Problem) {
	for i, s := range layerShapes {
		problems = append(problems, unpooled(o.Type, s, i)...)
	}
	for _, s := range poolShapes {
		problems = append(problems, pooled(o.Type, s.planes, s.in, s.window, s.stride, s.before, s.after)...)
	}
	rng := rand.New(rand.NewPCG(o.Seed, 0))
	for i := range o.Random {
		var in, window, stride, before, after conv.Axes
		for axis, most := range (conv.Axes{3, 6, 40}) {
			window[axis], stride[axis] = 1+rng.IntN(3), 1+rng.IntN(3)
			before[axis], after[axis] = rng.IntN(window[axis]), rng.IntN(window[axis])
			in[axis] = max(1+rng.IntN(most), window[axis]-before[axis]-after[axis])
		}
		problems = append(problems, pooled(o.Type, 1+rng.IntN(4), in, window, stride, before, after)...)
		problems = append(problems, unpooled(o.Type, [5]int{1 + rng.IntN(9), 1 + rng.IntN(20), 1, in[1], in[2]}, i)...)
	}
	return problems
}

// unpooled returns the kinds that take any shape, with factors that change by turns.
func unpooled(t conv.Type, shape [5]int, turn int) (problems []layer.Problem) {
	for kind := range layer.Kinds {
		p := layer.Problem{Kind: kind, Type: t, N: shape[0], C: shape[1], In: conv.Axes(shape[2:])}
		switch kind {
		case layer.MaxPool, layer.MaxPoolGradient:
			continue
		case layer.Rectify, layer.Select:
			p.Factor, p.Otherwise = []float64{0, 0.125, -1.5}[turn%3], []float64{1, 1.25}[turn%2]
		case layer.Draw:
			p.Factor = []float64{0.2, 1, 0.55, 0, 0.999}[turn%5]
		case layer.Sum, layer.Spread:
			p.Factor = []float64{1, 1.0 / 49}[turn%2]
		case layer.Normalize, layer.NormalizeSums, layer.NormalizeGradient:
			p.Epsilon = []float64{1e-5, 0.1}[turn%2]
			if kind == layer.NormalizeGradient && turn%4 != 3 {
				p.Factor = float64(p.C) / float64(p.Len())
			}
		}
		problems = append(problems, p)
	}
	return problems
}

func pooled(t conv.Type, planes int, in, window, stride, before, after conv.Axes) []layer.Problem {
	forward := layer.Problem{Kind: layer.MaxPool, Type: t, N: 1, C: planes, In: in, Window: window, Stride: stride, Pad: before}
	if planes%2 == 0 {
		forward.N, forward.C = 2, planes/2
	}
	for axis := range in {
		forward.Out[axis] = (in[axis]+before[axis]+after[axis]-window[axis])/stride[axis] + 1
	}
	backward := forward
	backward.Kind = layer.MaxPoolGradient
	return []layer.Problem{forward, backward}
}

// filling gives the values of a tensor, which float32 holds exactly.
type filling struct {
	name string
	at   func(p layer.Problem, seed, i int) float64
}

var (
	// plain is off centre, so that no sum is all rounding.
	plain = filling{"plain", func(_ layer.Problem, seed, i int) float64 { return conv.Seeded(seed, i)/2 + 0.125 }}

	// special is nothing but ties and the values that comparisons get wrong.
	special = filling{"special", func(_ layer.Problem, seed, i int) float64 {
		values := []float64{math.Inf(-1), math.Inf(-1), math.Inf(-1), -1, -1, math.Copysign(0, -1), 0, 1, math.Inf(1), math.NaN()}
		return values[int((conv.Seeded(seed, i)+1)/2*float64(len(values)))]
	}}
	bottomless = filling{"-Inf", func(layer.Problem, int, int) float64 { return math.Inf(-1) }}
	rising     = filling{"rising", func(p layer.Problem, _, i int) float64 { return float64(i - p.Len()) }}

	oneNaN = filling{"one NaN", func(p layer.Problem, seed, i int) float64 {
		if i == p.Len()*4/7 {
			return math.NaN()
		}
		return plain.at(p, seed, i)
	}}
	farMean = filling{"far mean", func(_ layer.Problem, seed, i int) float64 {
		return float64(float32(30000 + conv.Seeded(seed, i)))
	}}
	// outlier misleads a variance that trusts a channel's first element to be near its mean.
	outlier = filling{"outlier", func(p layer.Problem, seed, i int) float64 {
		if i%p.In.Volume() == 0 && i < p.C*p.In.Volume() {
			return 1000.1875
		}
		return plain.at(p, seed, i)
	}}
)

// fillings returns what to try in a kind's first tensor.
func fillings(kind layer.Kind) []filling {
	switch kind {
	case layer.Draw, layer.Spread:
		return []filling{plain}
	case layer.Add, layer.Rectify, layer.Signs, layer.Select, layer.MaxPoolGradient:
		return []filling{plain, special}
	case layer.MaxPool:
		return []filling{plain, special, bottomless, rising}
	case layer.Sum:
		return []filling{plain, oneNaN}
	case layer.Moments:
		return []filling{plain, oneNaN, farMean, outlier}
	}
	return []filling{plain, oneNaN, farMean}
}

// layerInputs returns a problem's inputs as layer.Reference takes them, rounded to its type.
func layerInputs(p layer.Problem, first filling) [][]float64 {
	fill := func(f filling, seed, n int) []float64 {
		values := make([]float64, n)
		for i := range values {
			values[i] = f.at(p, seed, i)
		}
		return values
	}
	from := func(kind layer.Kind, inputs ...[]float64) [][]float64 {
		earlier := p
		earlier.Kind = kind
		outputs := layer.Reference(earlier, inputs, 0)
		if p.Type == conv.Float32 {
			for i, v := range outputs[0] {
				outputs[0][i] = float64(float32(v))
			}
		}
		return outputs
	}
	x, other, scale := fill(first, 1, p.Len()), fill(plain, 2, p.Len()), fill(plain, 3, p.C)
	switch p.Kind {
	case layer.Add:
		return [][]float64{x, other}
	case layer.Draw:
		return nil
	case layer.Select:
		return [][]float64{x, from(layer.Signs, other)[0]}
	case layer.Spread:
		return [][]float64{scale}
	case layer.MaxPoolGradient:
		places := from(layer.MaxPool, other)[1]
		return [][]float64{fill(first, 1, len(places)), places}
	case layer.Normalize:
		return [][]float64{x, from(layer.Moments, x)[0], scale, fill(plain, 4, p.C)}
	case layer.NormalizeSums:
		// A gradient that follows x keeps the products from cancelling to nothing.
		return [][]float64{x, from(layer.Moments, x)[0], fill(plain, 1, p.Len())}
	case layer.NormalizeGradient:
		// Sums from another gradient keep the result from cancelling to nothing.
		stats := from(layer.Moments, x)[0]
		return [][]float64{x, stats, other, scale, from(layer.NormalizeSums, x, stats, fill(plain, 4, p.Len()))[0]}
	}
	return [][]float64{x}
}
