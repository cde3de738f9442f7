package importer

import (
	"math"

	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/onnx/file"
)

// operator returns a node's first output. That has the type of its first input, unless it sets dtype.
type operator func(n *node) *ir.Value

// operators is keyed by ONNX's names. Each family adds its own.
var operators = map[string]operator{}

func register(family map[string]operator) {
	for name, op := range family {
		operators[name] = op
	}
}

// node is what an operator works with.
type node struct {
	*Graph
	*file.Node
	scope  map[string]Value
	inputs []Value

	dtype file.Type
	more  []Value // the outputs after the first
}

func (n *node) has(i int) bool { return i < len(n.inputs) && n.inputs[i].Value != nil }

// wants reports whether the model uses an output.
func (n *node) wants(i int) bool { return i < len(n.Node.Outputs) && n.Node.Outputs[i] != "" }

// maybeEmpty returns an input that must be there.
func (n *node) maybeEmpty(i int) *ir.Value {
	require(n.has(i), "its input %d is missing", i+1)
	return n.inputs[i].Value
}

// in returns an input that must have elements.
func (n *node) in(i int) *ir.Value {
	v := n.maybeEmpty(i)
	require(v.Size() > 0, "its input %d is empty, with the shape %v", i+1, v.Shape)
	return v
}

// float returns an input that must be of the first input's floating-point type.
func (n *node) float(i int) *ir.Value {
	v := n.in(i)
	require(n.inputs[i].Dtype.IsFloat(), "its input %d is %v: only floats are supported", i+1, n.inputs[i].Dtype)
	return n.convert(v, n.in(0).Type)
}

// floatOr is float for an optional input. It returns a scalar in place of one that is missing.
func (n *node) floatOr(i int, missing float64) *ir.Value {
	if n.has(i) {
		return n.float(i)
	}
	return n.Constant(missing, n.in(0).Type, nil)
}

// numbers returns the elements of an input that must be known in advance, or nil if it is missing.
func (n *node) numbers(i int) []float64 {
	if !n.has(i) {
		return nil
	}
	return n.evaluate(n.inputs[i].Value)
}

func (n *node) number(i int, missing float64) float64 {
	if numbers := n.numbers(i); len(numbers) > 0 {
		return numbers[0]
	}
	return missing
}

// integers is numbers for whole ones. Those near the ends of int64, which stand for "all the way", are pulled in.
func (n *node) integers(i int) []int {
	const far = math.MaxInt >> 2
	numbers := n.numbers(i)
	if numbers == nil {
		return nil
	}
	integers := make([]int, len(numbers))
	for j, number := range numbers {
		require(!math.IsNaN(number), "its input %d holds a NaN", i+1)
		integers[j] = int(max(min(number, far), -far))
	}
	return integers
}

// list returns a list that was an attribute until an opset, and since then is an input.
func (n *node) list(name string, since, input int) []int {
	if n.opset < since {
		return n.attribute(name).Ints
	}
	return n.integers(input)
}

// attribute returns an empty one in place of one that is missing.
func (n *node) attribute(name string) *file.Attribute {
	if a := n.Attributes[name]; a != nil {
		return a
	}
	return new(file.Attribute)
}

func (n *node) int(name string, missing int) int {
	if ints := n.attribute(name).Ints; len(ints) > 0 {
		return ints[0]
	}
	if n.Attributes[name] != nil { // a writer may leave out a zero
		return 0
	}
	return missing
}

func (n *node) flag(name string, missing bool) bool {
	if n.Attributes[name] == nil {
		return missing
	}
	return n.int(name, 0) != 0
}

func (n *node) real(name string, missing float64) float64 {
	if floats := n.attribute(name).Floats; len(floats) > 0 {
		return floats[0]
	}
	if n.Attributes[name] != nil {
		return 0
	}
	return missing
}

func (n *node) text(name, missing string) string {
	if text := n.attribute(name).Text; text != "" {
		return text
	}
	return missing
}

// axisOf counts a negative axis from the end.
func axisOf(axis, rank int) int {
	require(axis >= -rank && axis < rank, "axis %d is not one of %d", axis, rank)
	return (axis + rank) % rank
}

func axesOf(axes []int, rank int) []int {
	seen := map[int]bool{}
	resolved := make([]int, len(axes))
	for i, axis := range axes {
		resolved[i] = axisOf(axis, rank)
		require(!seen[resolved[i]], "the axes %v hold one twice", axes)
		seen[resolved[i]] = true
	}
	return resolved
}

// span lists the numbers from start up to end.
func span(start, end int) []int {
	numbers := []int{}
	for i := start; i < end; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}
