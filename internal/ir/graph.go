// Package ir is the graph of tensor operations that package nn writes and package
// schedule turns into a program.
//
// Values never change, and building the same one twice gives the same pointer. The
// constructors simplify as they go. They panic on shapes that do not fit, which is a
// fault of the caller: users' arguments are checked before they get here.
package ir

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/expr"
)

// Kind is how a value is computed.
type Kind uint8

// The kinds.
const (
	Input    Kind = iota // the program's input number Index
	Constant             // Number, at every element
	Scalar               // the run's scalar number Index, at every element
	Random               // uniform in [0, 1), from the run's key number Index

	Elementwise // Op, on inputs of the value's own shape
	Reshape     // the input's elements, in the same order
	View        // the input's elements that Views[0] picks: a broadcast, a transpose or a slice
	Reduce      // Reduction, along the axes where the value's size is 1
	Join        // each input placed by its view, and zeros elsewhere

	Step   // Work, such as a convolution
	Places // the second result of its input, a max pooling: where each maximum was, as a uint16
)

func (k Kind) String() string {
	return [...]string{
		"input", "constant", "scalar", "random", "elementwise", "reshape", "view", "reduce", "join", "step", "places",
	}[k]
}

// Value is a row-major tensor.
type Value struct {
	Kind   Kind
	Type   conv.Type
	Shape  []int
	Inputs []*Value

	Index     int
	Number    float64
	Op        expr.Op
	Reduction expr.Reduction
	Views     []expr.View
	Work      engine.Work

	// ID is the value's place in its graph, which is after all its inputs.
	ID int
	// Origin is the graph's Origin at the time that the value was first built.
	Origin int
	// Frozen values depend on frozen inputs and constants alone.
	Frozen bool

	graph       *Graph
	elementSize int
}

// Graph holds values. The zero value is empty.
type Graph struct {
	// Origin tags the values that are built from now on, so that a profile or an error can name their source.
	Origin int

	values []*Value
	known  map[identity]*Value
}

// identity is equal for values that are computed in the same way.
type identity struct {
	work    engine.Work
	numbers string
}

// Values lists the graph's values by ID.
func (g *Graph) Values() []*Value { return g.values }

// Input returns the program's input with an index.
func (g *Graph) Input(index int, t conv.Type, shape []int) *Value {
	return g.add(Value{Kind: Input, Index: index, Type: t, Shape: shape})
}

// FrozenInput is Input for a tensor that seldom changes, so that what depends on it alone is computed once.
func (g *Graph) FrozenInput(index int, t conv.Type, shape []int) *Value {
	return g.add(Value{Kind: Input, Index: index, Type: t, Shape: shape, Frozen: true})
}

// InputLike returns an input that can hold a value of another graph.
func (g *Graph) InputLike(index int, v *Value) *Value {
	return g.add(Value{Kind: Input, Index: index, Type: v.Type, Shape: v.Shape, elementSize: v.elementSize})
}

// Constant returns a tensor that is filled with one number. It takes no memory.
func (g *Graph) Constant(number float64, t conv.Type, shape []int) *Value {
	if t == conv.Float32 {
		number = float64(float32(number))
	}
	return g.add(Value{Kind: Constant, Number: number, Type: t, Shape: shape, Frozen: true})
}

// Scalar is Constant for a number that each run gives anew.
func (g *Graph) Scalar(index int, t conv.Type, shape []int) *Value {
	return g.add(Value{Kind: Scalar, Index: index, Type: t, Shape: shape})
}

// Random returns uniform numbers, which are the same wherever a run uses them.
func (g *Graph) Random(index int, t conv.Type, shape []int) *Value {
	return g.add(Value{Kind: Random, Index: index, Type: t, Shape: shape})
}

func (g *Graph) add(v Value) *Value {
	key := v.identity()
	if known := g.known[key]; known != nil {
		return known
	}
	if g.known == nil {
		g.known = map[identity]*Value{}
	}
	if len(v.Inputs) > 0 {
		_, isHost := v.Work.(*engine.Host)
		v.Frozen = !isHost && !slices.ContainsFunc(v.Inputs, func(in *Value) bool { return !in.Frozen })
	}
	if v.elementSize == 0 {
		v.elementSize = v.Type.Size()
	}
	v.graph, v.ID, v.Origin, v.Shape = g, len(g.values), g.Origin, slices.Clone(v.Shape)
	g.values, g.known[key] = append(g.values, &v), &v
	return &v
}

func (v *Value) identity() identity {
	text := []byte{byte(v.Kind), byte(v.Type), byte(v.Op), byte(v.Reduction)}
	write := func(numbers ...int) {
		text = binary.AppendVarint(text, int64(len(numbers)))
		for _, n := range numbers {
			text = binary.AppendVarint(text, int64(n))
		}
	}
	text = binary.AppendUvarint(text, math.Float64bits(v.Number))
	write(v.Index, len(v.Inputs))
	write(v.Shape...)
	for _, in := range v.Inputs {
		write(in.ID)
	}
	for _, view := range v.Views {
		write(view.Offset)
		write(view.Strides...)
	}
	if r, ok := v.Work.(engine.Resample); ok { // whose table counts by its contents, not by its address
		write(r.Problem.Inner)
		digest := r.Problem.Table.Digest()
		return identity{nil, string(append(text, digest[:]...))}
	}
	return identity{v.Work, string(text)}
}

// Graph returns the graph that holds the value.
func (v *Value) Graph() *Graph { return v.graph }

// Size returns the number of elements.
func (v *Value) Size() int { return Size(v.Shape) }

// Bytes returns the memory that the value takes when it is stored.
func (v *Value) Bytes() int { return v.Size() * v.elementSize }

// Size returns the number of elements of a shape.
func Size(shape []int) int {
	size := 1
	for _, n := range shape {
		size *= n
	}
	return size
}

func (v *Value) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "v%d %v%v = ", v.ID, v.Type, v.Shape)
	switch v.Kind {
	case Input, Scalar, Random:
		fmt.Fprint(&text, v.Kind, " ", v.Index)
	case Constant:
		fmt.Fprint(&text, v.Number)
	case Elementwise:
		fmt.Fprint(&text, v.Op)
	case Reduce:
		fmt.Fprint(&text, v.Reduction)
	case View, Join:
		fmt.Fprint(&text, v.Kind, v.Views)
	case Step:
		fmt.Fprintf(&text, "{%v}", v.Work)
	default:
		fmt.Fprint(&text, v.Kind)
	}
	for _, in := range v.Inputs {
		fmt.Fprintf(&text, " v%d", in.ID)
	}
	return text.String()
}

func require(holds bool, format string, args ...any) {
	if !holds {
		panic("ir: " + fmt.Sprintf(format, args...))
	}
}
