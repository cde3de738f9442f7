package randomgraph

import (
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"
)

var reductionOps = map[string]Op{
	"Sum":        reduction(gorgonia.Sum, math.MaxInt, (*Graph).Sum),
	"Mean":       reduction(gorgonia.Mean, math.MaxInt, (*Graph).mean),
	"Max":        reduction(gorgonia.Max, broadcastAxes, (*Graph).greatest), // whose gradient is a broadcast
	"SoftMax":    softmax(false),
	"LogSoftMax": softmax(true),
	"BatchNorm":  gorgoniaBatchNorm,
	"GroupNorm":  groupNorm,
}

type reductionBuilder = func(*gorgonia.Node, ...int) (*gorgonia.Node, error)

// reduction leaves at least one axis.
func reduction(build reductionBuilder, firstAxes int, combine func(*Graph, ...*Number) *Number) Op {
	return func(g *Graph, x *Tensor) *Tensor {
		axes := g.someAxes(min(x.Dims(), firstAxes))
		if len(axes) == x.Dims() {
			return nil
		}
		return g.reduce(x, axes, build, func(numbers ...*Number) *Number { return combine(g, numbers...) })
	}
}

// reduce combines along axes, or with none along all.
func (g *Graph) reduce(x *Tensor, axes []int, build reductionBuilder, combine func(...*Number) *Number) *Tensor {
	y := &Tensor{Node: must(build(x.Node, axes...))}
	for _, places := range groups(x, axes) {
		y.Elements = append(y.Elements, combine(x.at(places)...))
	}
	return y
}

// groups lists, in row-major order, the places of the elements that differ only along axes, or with none of them all.
func groups(x *Tensor, axes []int) (all [][]int) {
	known := map[string]int{}
	for place, index := range Indices(x.Shape()...) {
		for axis := range index {
			if axes == nil || slices.Contains(axes, axis) {
				index[axis] = 0
			}
		}
		key := fmt.Sprint(index)
		if _, ok := known[key]; !ok {
			known[key], all = len(all), append(all, nil)
		}
		all[known[key]] = append(all[known[key]], place)
	}
	return all
}

func (t *Tensor) at(places []int) (numbers []*Number) {
	for _, place := range places {
		numbers = append(numbers, t.Elements[place])
	}
	return numbers
}

// mapGroups returns x's elements with each group replaced by a function of it.
func mapGroups(x *Tensor, all [][]int, f func([]*Number) []*Number) *Tensor {
	y := &Tensor{Node: x.Node, Elements: make([]*Number, len(x.Elements))}
	for _, places := range all {
		for i, n := range f(x.at(places)) {
			y.Elements[places[i]] = n
		}
	}
	return y
}

func (g *Graph) mean(numbers ...*Number) *Number {
	return g.Scale(g.Sum(numbers...), 1/float64(len(numbers)))
}

// first returns the first of the greatest.
func (g *Graph) first(numbers ...*Number) *Number {
	best := numbers[0]
	for _, n := range numbers {
		if n.Value > best.Value {
			best = n
		}
	}
	for _, n := range numbers {
		g.nearTie(n, best)
	}
	return best
}

// greatest gives, as Gorgonia does, the whole gradient to each of equal maxima.
func (g *Graph) greatest(numbers ...*Number) *Number {
	y := g.Number(g.first(numbers...).Value)
	for _, n := range numbers {
		if n.Value == y.Value {
			y.terms = append(y.terms, Term{n, 1})
		}
	}
	return y
}

// fresh returns a new node with x's elements, on which an op cannot merge with a different one that hashes alike.
func (g *Graph) fresh(x *Tensor) *Tensor {
	return g.zip(gorgonia.Add, x, g.variable(x.Shape()), g.add)
}

func softmax(isLog bool) Op {
	return func(g *Graph, x *Tensor) *Tensor {
		axis, build := g.Rand.IntN(x.Dims()), gorgonia.SoftMax
		if isLog {
			x, build = g.fresh(x), gorgonia.LogSoftMax
		}
		y := mapGroups(x, groups(x, []int{axis}), func(numbers []*Number) (results []*Number) {
			shift := slices.MaxFunc(numbers, func(a, b *Number) int { return int(sign(a.Value - b.Value)) }).Value
			var powers []*Number
			for _, n := range numbers {
				powers = append(powers, g.Number(math.Exp(n.Value-shift), Term{n, math.Exp(n.Value - shift)}))
			}
			total := g.Sum(powers...)
			for i, n := range numbers {
				if isLog {
					logarithm := g.Number(math.Log(total.Value)+shift, Term{total, 1 / total.Value})
					results = append(results, g.subtract(n, logarithm))
				} else {
					results = append(results, g.quotient(powers[i], total))
				}
			}
			return results
		})
		y.Node = must(build(x.Node, axis))
		return y
	}
}

const normEpsilon = 0.1

func (g *Graph) standardize(numbers []*Number) (results []*Number) {
	mean := g.mean(numbers...)
	var deviations, squares []*Number
	for i, n := range numbers {
		deviations = append(deviations, g.subtract(n, mean))
		squares = append(squares, g.Product(deviations[i], deviations[i]))
	}
	variance := g.mean(squares...)
	root := math.Sqrt(variance.Value + normEpsilon)
	divisor := g.Number(root, Term{variance, 0.5 / root})
	for _, n := range deviations {
		results = append(results, g.quotient(n, divisor))
	}
	return results
}

// norm normalises groups of x's elements, and then scales and shifts each channel.
func (g *Graph) norm(x *Tensor, all [][]int, build func(scale, bias *gorgonia.Node) (*gorgonia.Node, error)) *Tensor {
	channels := x.Shape()[1]
	scale, bias, normal := g.Input(1, channels, 1, 1), g.Input(1, channels, 1, 1), mapGroups(x, all, g.standardize)
	return g.Tensor(must(build(scale.Node, bias.Node)), func(at []int) *Number {
		return g.Sum(g.Product(normal.At(at...), scale.Elements[at[1]]), bias.Elements[at[1]])
	})
}

func gorgoniaBatchNorm(g *Graph, x *Tensor) *Tensor {
	if x.Dims() != 4 {
		return nil
	}
	return g.norm(x, groups(x, []int{0, 2, 3}), func(scale, bias *gorgonia.Node) (*gorgonia.Node, error) {
		y, _, _, _, err := gorgonia.BatchNorm(x.Node, scale, bias, 0.1, normEpsilon)
		return y, err
	})
}

func groupNorm(g *Graph, x *Tensor) *Tensor {
	if x.Dims() != 4 {
		return nil
	}
	x = g.fresh(x)
	channels := x.Shape()[1]
	count := g.factors(channels, 2)[0]
	places := slices.Concat(groups(x, nil)...)
	all := slices.Collect(slices.Chunk(places, len(places)/x.Shape()[0]/count))
	return g.norm(x, all, func(scale, bias *gorgonia.Node) (*gorgonia.Node, error) {
		return gorgonia.GroupNorm(x.Node, scale, bias, count, channels, normEpsilon)
	})
}
