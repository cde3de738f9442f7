// Package randomgraph builds seeded random Gorgonia graphs, and works out beside each
// node what its value and gradient should be, in plain float64 and without Gorgonia.
package randomgraph

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/findconv/findconv/internal/testkit/graphtest"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Graph is a Gorgonia graph with its expected values.
type Graph struct {
	*gorgonia.ExprGraph
	Rand  *rand.Rand
	Dtype tensor.Dtype

	// Inputs holds the variables that have gradients.
	Inputs []*Tensor
	// Tensors holds the first input and then each Op's result.
	Tensors []*Tensor
	// Cost is a scalar that depends on all of them.
	Cost *Tensor
	// Variables holds the Inputs, and those without gradients.
	Variables []*Tensor
	// Margin is the least change of a number that could make a result or a gradient jump, as at a ReLU's kink.
	// Arithmetic that is less accurate than this may rightly give other results.
	Margin float64

	numbers []*Number // each after its operands
}

// Tensor is a node, and its expected elements in row-major order.
type Tensor struct {
	*gorgonia.Node
	Elements []*Number

	used bool
}

// An Op adds nodes that read x, and returns the last, or nil if it does not suit x.
type Op func(g *Graph, x *Tensor) *Tensor

// maxElements bounds the tensors that Ops are given.
const maxElements = 400

// New builds a graph from a number of draws of the ops, with a cost and its gradients.
// It panics if Gorgonia refuses a node.
func New(seed uint64, dtype tensor.Dtype, draws int, ops []Op) *Graph {
	g := &Graph{ExprGraph: gorgonia.NewGraph(), Rand: rand.New(rand.NewPCG(seed, 0)), Dtype: dtype, Margin: 1}
	g.Tensors = []*Tensor{g.Input(2, 2+g.Rand.IntN(2), 3+g.Rand.IntN(2), 4)}
	for range draws {
		// Recent tensors make the graph deep, and give a tensor several readers.
		x := g.Tensors[len(g.Tensors)-1-g.Rand.IntN(min(3, len(g.Tensors)))]
		if len(x.Elements) > maxElements {
			continue
		}
		if y := ops[g.Rand.IntN(len(ops))](g, x); y != nil {
			x.used, g.Tensors = true, append(g.Tensors, y)
		}
	}
	g.addCost()
	g.differentiate(g.Cost.Elements[0])
	var inputs gorgonia.Nodes
	for _, input := range g.Inputs {
		inputs = append(inputs, input.Node)
	}
	if _, err := gorgonia.Grad(g.Cost.Node, inputs...); err != nil {
		panic(err)
	}
	return g
}

// addCost sums, with random weights, the elements of the tensors that nothing reads.
func (g *Graph) addCost() {
	for _, t := range g.Tensors {
		if t.used {
			continue
		}
		weighted := g.zip(gorgonia.HadamardProd, t, g.variable(t.Shape()), g.Product)
		sum := g.Tensor(gorgonia.Must(gorgonia.Sum(weighted.Node)), func([]int) *Number {
			return g.Sum(weighted.Elements...)
		})
		if g.Cost != nil {
			sum = g.zip(gorgonia.Add, g.Cost, sum, g.add)
		}
		g.Cost = sum
	}
}

// Input adds a variable of random numbers between −1 and 1, which gets a gradient.
func (g *Graph) Input(shape ...int) *Tensor {
	input := g.variable(shape)
	g.Inputs = append(g.Inputs, input)
	return input
}

func (g *Graph) variable(shape tensor.Shape) *Tensor {
	name := gorgonia.WithName(fmt.Sprint("v", len(g.Variables)))
	var node *gorgonia.Node
	if len(shape) == 0 {
		node = gorgonia.NewScalar(g.ExprGraph, g.Dtype, name)
	} else {
		node = gorgonia.NewTensor(g.ExprGraph, g.Dtype, len(shape), gorgonia.WithShape(shape...), name)
	}
	t := g.Tensor(node, func([]int) *Number { return g.Number(float64(2*g.Rand.Float32() - 1)) })
	g.Variables = append(g.Variables, t)
	return t
}

// Bind gives fresh values to the variables of the graph or of a clone. Call it before
// each run, since a TapeMachine may overwrite a variable through a view.
func (g *Graph) Bind(to *gorgonia.ExprGraph) error { return g.BindTimes(to, 1) }

// BindTimes is Bind with every number multiplied by a factor.
func (g *Graph) BindTimes(to *gorgonia.ExprGraph, factor float64) error {
	for _, v := range g.Variables {
		dense := tensor.New(tensor.Of(g.Dtype), tensor.WithShape(v.Shape()...))
		for i, n := range v.Elements {
			if g.Dtype == tensor.Float32 {
				dense.SetF32(i, float32(factor*n.Value))
			} else {
				dense.SetF64(i, factor*n.Value)
			}
		}
		var value any = dense
		if v.IsScalar() {
			value = dense.Get(0)
		}
		if err := gorgonia.Let(to.ByName(v.Name())[0], value); err != nil {
			return err
		}
	}
	return nil
}

// Results returns, after a run of the graph or of a clone, the cost and then each input's
// gradient, as they are and as they should be.
func (g *Graph) Results(of *gorgonia.ExprGraph) (got, want []float64, err error) {
	got, want = graphtest.Floats(of.Node(g.Cost.ID()).(*gorgonia.Node).Value()), []float64{g.Cost.Elements[0].Value}
	for _, input := range g.Inputs {
		grad, err := of.ByName(input.Name())[0].Grad()
		if err != nil {
			return nil, nil, err
		}
		got = append(got, graphtest.Floats(grad)...)
		for _, n := range input.Elements {
			want = append(want, n.Grad)
		}
	}
	return got, want, nil
}

// Like returns another tensor of x's shape for an Op to read, or else x itself.
func (g *Graph) Like(x *Tensor) *Tensor {
	like := slices.DeleteFunc(slices.Clone(g.Tensors), func(t *Tensor) bool {
		return t == x || !slices.Equal(t.Shape(), x.Shape())
	})
	if len(like) == 0 {
		return x
	}
	other := like[g.Rand.IntN(len(like))]
	other.used = true
	return other
}

// Tensor pairs a node with the element that it should have at each index.
func (g *Graph) Tensor(node *gorgonia.Node, element func(index []int) *Number) *Tensor {
	t := &Tensor{Node: node}
	for _, index := range Indices(node.Shape()...) {
		t.Elements = append(t.Elements, element(index))
	}
	return t
}

// At returns the element at an index, or nil if that is outside the tensor.
func (t *Tensor) At(index ...int) *Number {
	offset := 0
	for axis, size := range t.Shape() {
		if index[axis] < 0 || index[axis] >= size {
			return nil
		}
		offset = offset*size + index[axis]
	}
	return t.Elements[offset]
}

// Indices lists the indices of a shape in row-major order.
func Indices(shape ...int) [][]int {
	indices := make([][]int, tensor.Shape(shape).TotalSize())
	for i := range indices {
		indices[i] = make([]int, len(shape))
		rest := i
		for axis, size := range slices.Backward(shape) {
			indices[i][axis], rest = rest%size, rest/size
		}
	}
	return indices
}

// String lists the graph's nodes, for a failed test to print.
func (g *Graph) String() (text string) {
	for _, n := range g.AllNodes() {
		text += fmt.Sprintf("%%%x = %s %v\n", n.ID(), n.Name(), n.Shape())
	}
	return text
}
