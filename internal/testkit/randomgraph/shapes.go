package randomgraph

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

var shapeOps = map[string]Op{
	"Reshape": refactor, "Transpose": transpose, "Slice": anySlice, "Concat": concatOfMany, "Broadcast": broadcast,
}

func reshaped(x *Tensor, shape ...int) *Tensor {
	return &Tensor{Node: must(gorgonia.Reshape(x.Node, slices.Clone(shape))), Elements: x.Elements}
}

// refactor deals the prime factors of x's size out to new axes, of which some may get none.
func refactor(g *Graph, x *Tensor) *Tensor {
	return reshaped(x, g.factors(len(x.Elements), pick(g, 1, 2, 3, 4, 4, 4, 5, 6))...)
}

func (g *Graph) factors(size, rank int) []int {
	shape := slices.Repeat([]int{1}, rank)
	for prime := 2; size > 1; prime++ {
		for ; size%prime == 0; size /= prime {
			shape[g.Rand.IntN(rank)] *= prime
		}
	}
	return shape
}

// longestSliced bounds an axis that is sliced, or joined along, since Gorgonia merges slices that lie 256 apart.
const longestSliced = 256

// anySlice takes whole steps, or one place, whose axis Gorgonia drops.
func anySlice(g *Graph, x *Tensor) *Tensor {
	axis, step := g.Rand.IntN(x.Dims()), pick(g, 1, 1, 2, 3)
	size := x.Shape()[axis]
	if size < step || size > longestSliced {
		return nil
	}
	count := 1 + g.Rand.IntN(size/step)
	start := g.Rand.IntN(size - count*step + 1)
	if count == 1 {
		step = 1
	}
	if count == 1 && len(x.Elements) == size {
		return nil
	}
	ranges := make([]tensor.Slice, axis+1)
	ranges[axis] = gorgonia.S(start, start+count*step, step)
	return g.Tensor(must(gorgonia.Slice(x.Node, ranges...)), func(index []int) *Number {
		if count == 1 {
			index = slices.Insert(index, axis, 0)
		}
		index[axis] = start + index[axis]*step
		return x.At(index...)
	})
}

// concatOfMany joins x with itself, with other tensors and with new inputs of any length.
func concatOfMany(g *Graph, x *Tensor) *Tensor {
	axis, parts := g.Rand.IntN(x.Dims()), []*Tensor{x}
	if 4*x.Shape()[axis] > longestSliced {
		return nil
	}
	for range 1 + g.Rand.IntN(3) {
		switch shape := x.Shape(); g.Rand.IntN(4) {
		case 0:
			parts = append(parts, x)
		case 1:
			parts = append(parts, tanh(g, x))
		case 2:
			parts = append(parts, g.Like(x))
		default:
			shape[axis] = 1 + g.Rand.IntN(3)
			parts = append(parts, g.Input(shape...))
		}
	}
	g.Rand.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	var nodes gorgonia.Nodes
	for _, part := range parts {
		nodes = append(nodes, part.Node)
	}
	return g.Tensor(must(gorgonia.Concat(axis, nodes...)), func(index []int) (n *Number) {
		for i := 0; n == nil; i++ {
			n = parts[i].At(index...)
			index[axis] -= parts[i].Shape()[axis]
		}
		return n
	})
}

// someAxes returns at least one of so many axes, in order.
func (g *Graph) someAxes(rank int) []int {
	axes := g.Rand.Perm(rank)[:1+g.Rand.IntN(rank)]
	slices.Sort(axes)
	return axes
}

// broadcastAxes is how many of the first axes Gorgonia can broadcast along.
const broadcastAxes = 4

// broadcast combines x with a new input, or with x's own mean, repeated along some axes.
func broadcast(g *Graph, x *Tensor) *Tensor {
	axes := g.someAxes(min(x.Dims(), broadcastAxes))
	shape := x.Shape()
	for _, axis := range axes {
		shape[axis] = 1
	}
	if g.Rand.IntN(3) == 0 {
		return g.arithmetic(x, g.repeated(reshaped(g.reduce(x, axes, gorgonia.Mean, g.mean), shape...), x, axes))
	}
	return g.arithmetic(x, g.repeated(g.Input(shape...), x, axes))
}

func byChannel(g *Graph, x *Tensor) *Tensor {
	return g.arithmetic(x, g.repeated(g.Input(1, x.Shape()[1], 1, 1), x, []int{0, 2, 3}))
}

// stretch repeats x along a new axis.
func stretch(g *Graph, x *Tensor) *Tensor {
	axis := g.Rand.IntN(min(x.Dims()+1, broadcastAxes))
	like := g.variable(slices.Insert(x.Shape(), axis, 2+g.Rand.IntN(2)))
	return g.repeated(reshaped(x, slices.Insert(x.Shape(), axis, 1)...), like, []int{axis})
}

// repeated broadcasts x along axes to the shape of another tensor.
func (g *Graph) repeated(x, like *Tensor, axes []int) *Tensor {
	var pattern []byte
	for _, axis := range axes {
		pattern = append(pattern, byte(axis))
	}
	node, _, err := gorgonia.Broadcast(x.Node, like.Node, gorgonia.NewBroadcastPattern(pattern, nil))
	return g.Tensor(must(node, err), func(index []int) *Number {
		for _, axis := range axes {
			index[axis] = 0
		}
		return x.At(index...)
	})
}
