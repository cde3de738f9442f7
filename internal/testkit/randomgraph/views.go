package randomgraph

import (
	"fmt"
	"hash"
	"slices"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Views holds ops that only select or rearrange elements, and so may share their input's memory.
// Gorgonia's Dropout of 0 is one, but is left out: its gradient is 0.
var Views = []Op{reshape, transpose, slice, concatOfOne, concat, usersView}

// reshape goes to a matrix and back, or permutes the sizes.
func reshape(g *Graph, x *Tensor) *Tensor {
	shape := x.Shape()
	node := gorgonia.Must(gorgonia.Reshape(x.Node, tensor.Shape{shape[0], len(x.Elements) / shape[0]}))
	if g.Rand.IntN(3) == 0 {
		g.Rand.Shuffle(len(shape), func(i, j int) { shape[i], shape[j] = shape[j], shape[i] })
	}
	return &Tensor{Node: gorgonia.Must(gorgonia.Reshape(node, shape)), Elements: x.Elements}
}

func transpose(g *Graph, x *Tensor) *Tensor {
	axes := g.Rand.Perm(x.Dims())
	if slices.IsSorted(axes) {
		return nil
	}
	return g.Tensor(gorgonia.Must(gorgonia.Transpose(x.Node, axes...)), func(index []int) *Number {
		from := make([]int, len(index))
		for i, axis := range axes {
			from[axis] = index[i]
		}
		return x.At(from...)
	})
}

// slice keeps at least two places, since Gorgonia drops an axis that it slices to one.
func slice(g *Graph, x *Tensor) *Tensor {
	axis := g.Rand.IntN(x.Dims())
	size := x.Shape()[axis]
	if size < 2 {
		return nil
	}
	start := g.Rand.IntN(size - 1)
	ranges := make([]tensor.Slice, axis+1)
	ranges[axis] = gorgonia.S(start, size)
	return g.Tensor(gorgonia.Must(gorgonia.Slice(x.Node, ranges...)), func(index []int) *Number {
		index[axis] += start
		return x.At(index...)
	})
}

func concatOfOne(g *Graph, x *Tensor) *Tensor {
	return &Tensor{Node: gorgonia.Must(gorgonia.Concat(g.Rand.IntN(x.Dims()), x.Node)), Elements: x.Elements}
}

func concat(g *Graph, x *Tensor) *Tensor {
	axis := g.Rand.IntN(x.Dims())
	size := x.Shape()[axis]
	if size >= longestSliced {
		return nil
	}
	other := g.Like(x)
	return g.Tensor(gorgonia.Must(gorgonia.Concat(axis, x.Node, other.Node)), func(index []int) *Number {
		if index[axis] < size {
			return x.At(index...)
		}
		index[axis] -= size
		return other.At(index...)
	})
}

func usersView(g *Graph, x *Tensor) *Tensor {
	return &Tensor{Node: gorgonia.Must(gorgonia.ApplyOp(Second{}, g.Tensors[0].Node, x.Node)), Elements: x.Elements}
}

// Second is an op such as a user might write. It returns the second of its two inputs,
// and nothing that it declares gives that away.
type Second struct{}

func (Second) Arity() int            { return 2 }
func (Second) ReturnsPtr() bool      { return false }
func (Second) CallsExtern() bool     { return false }
func (Second) OverwritesInput() int  { return -1 }
func (Second) String() string        { return "second" }
func (Second) WriteHash(h hash.Hash) { fmt.Fprint(h, "second") }
func (Second) Hashcode() uint32      { return 2 }
func (Second) DiffWRT(int) []bool    { return []bool{false, true} }

func (Second) Type() hm.Type {
	return hm.NewFnType(hm.TypeVariable('a'), hm.TypeVariable('b'), hm.TypeVariable('b'))
}

func (Second) InferShape(inputs ...gorgonia.DimSizer) (tensor.Shape, error) {
	return inputs[1].(tensor.Shape).Clone(), nil
}

func (Second) Do(inputs ...gorgonia.Value) (gorgonia.Value, error) { return inputs[1], nil }

func (Second) SymDiff(_ gorgonia.Nodes, _, grad *gorgonia.Node) (gorgonia.Nodes, error) {
	return gorgonia.Nodes{nil, grad}, nil
}
