package layer

import (
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
)

// Reference computes a problem's outputs straight from the definitions, in float64.
// A mask is a 0 or a 1 for each element, and places are numbers too.
func Reference(p Problem, inputs [][]float64, seed uint64) [][]float64 {
	r := reference{p, inputs}
	switch p.Kind {
	case Add:
		return r.tensors(func(i, _ int) float64 { return inputs[0][i] + inputs[1][i] })
	case Rectify:
		negative := func(i int) bool { return inputs[0][i] < 0 }
		return r.tensors(
			func(i, _ int) float64 { return inputs[0][i] * either(negative(i), p.Factor, 1) },
			func(i, _ int) float64 { return either(negative(i), 1, 0) })
	case Signs:
		return r.tensors(func(i, _ int) float64 { return either(math.Signbit(inputs[0][i]), 1, 0) })
	case Draw:
		return r.tensors(func(i, _ int) float64 { return either(drawn(seed, i) < p.Odds(), 1, 0) })
	case Select:
		return r.tensors(func(i, _ int) float64 { return inputs[0][i] * either(inputs[1][i] == 1, p.Factor, p.Otherwise) })
	case Sum:
		return [][]float64{r.sums(func(i, _ int) float64 { return inputs[0][i] * p.Factor })}
	case Spread:
		return r.tensors(func(_, c int) float64 { return inputs[0][c] * p.Factor })
	case MaxPool:
		return r.maxPool()
	case MaxPoolGradient:
		return r.maxPoolGradient()
	case Moments:
		return r.moments()
	case Normalize:
		return r.tensors(func(i, c int) float64 { return r.normal(i, c)*inputs[2][c] + inputs[3][c] })
	case NormalizeSums:
		return [][]float64{slices.Concat(
			r.sums(func(i, _ int) float64 { return inputs[2][i] }),
			r.sums(func(i, c int) float64 { return inputs[2][i] * r.normal(i, c) }))}
	}
	dy, scale, sums := inputs[2], inputs[3], inputs[4]
	return r.tensors(func(i, c int) float64 {
		return (dy[i] - p.Factor*(sums[c]+r.normal(i, c)*sums[p.C+c])) * scale[c] / r.deviation(c)
	})
}

type reference struct {
	Problem
	inputs [][]float64
}

// formula gives a value for element i, which is in channel c.
type formula func(i, c int) float64

func either(first bool, a, b float64) float64 {
	if first {
		return a
	}
	return b
}

func drawn(seed uint64, i int) (number uint64) {
	for digit := range Digits {
		number |= Noise(Noise(seed, 0), uint64(i/64*Digits+digit)) >> (i % 64) & 1 << digit
	}
	return number
}

func (r reference) channel(i int) int { return i / r.In.Volume() % r.C }

func (r reference) tensors(formulas ...formula) (outputs [][]float64) {
	for _, f := range formulas {
		values := make([]float64, r.Len())
		for i := range values {
			values[i] = f(i, r.channel(i))
		}
		outputs = append(outputs, values)
	}
	return outputs
}

func (r reference) sums(f formula) []float64 {
	sums := make([]float64, r.C)
	for i := range r.Len() {
		sums[r.channel(i)] += f(i, r.channel(i))
	}
	return sums
}

func (r reference) deviation(c int) float64 { return math.Sqrt(r.inputs[1][r.C+c] + r.Epsilon) }
func (r reference) normal(i, c int) float64 {
	return (r.inputs[0][i] - r.inputs[1][c]) / r.deviation(c)
}

func (r reference) moments() [][]float64 {
	x, count := r.inputs[0], float64(r.Len()/r.C)
	means := r.sums(func(i, _ int) float64 { return x[i] })
	for c := range means {
		means[c] /= count
	}
	variances := r.sums(func(i, c int) float64 { return (x[i] - means[c]) * (x[i] - means[c]) / count })
	return [][]float64{slices.Concat(means, variances)}
}

// source returns the element at a place in an output's window, unless that is padding.
func (r reference) source(output, place int) (i int, inside bool) {
	var at conv.Axes
	for axis := len(at) - 1; axis >= 0; axis-- {
		at[axis] = output%r.Out[axis]*r.Stride[axis] - r.Pad[axis] + place%r.Window[axis]
		if at[axis] < 0 || at[axis] >= r.In[axis] {
			return 0, false
		}
		output, place = output/r.Out[axis], place/r.Window[axis]
	}
	return ((output*r.In[0]+at[0])*r.In[1]+at[1])*r.In[2] + at[2], true
}

func (r reference) maxPool() [][]float64 {
	y, places := make([]float64, r.N*r.C*r.Out.Volume()), make([]float64, r.N*r.C*r.Out.Volume())
	var values, candidates []float64
	for o := range y {
		values, candidates = values[:0], candidates[:0]
		for place := range r.Window.Volume() {
			if i, inside := r.source(o, place); inside {
				values, candidates = append(values, r.inputs[0][i]), append(candidates, float64(place))
			}
		}
		first := slices.IndexFunc(values, math.IsNaN)
		if first < 0 {
			first = slices.Index(values, slices.Max(values))
		}
		y[o], places[o] = values[first], candidates[first]
	}
	return [][]float64{y, places}
}

func (r reference) maxPoolGradient() [][]float64 {
	dx := make([]float64, r.Len())
	for o, place := range r.inputs[1] {
		i, _ := r.source(o, int(place))
		dx[i] += r.inputs[0][o]
	}
	return [][]float64{dx}
}
