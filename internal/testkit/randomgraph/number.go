package randomgraph

import (
	"math"
	"slices"
)

// Number is one element of a tensor, in float64, with the derivative of the graph's cost.
// An Op states only how its elements are computed, and its gradient follows.
type Number struct {
	Value, Grad float64
	terms       []Term
}

// Term is an operand of a Number, with the Number's partial derivative by it.
type Term struct {
	Of    *Number
	Slope float64
}

// Number returns a new number that depends on earlier ones.
func (g *Graph) Number(value float64, terms ...Term) *Number {
	n := &Number{Value: value, terms: terms}
	g.numbers = append(g.numbers, n)
	return n
}

// Sum returns the sum of numbers.
func (g *Graph) Sum(numbers ...*Number) *Number {
	sum := g.Number(0)
	for _, n := range numbers {
		sum.Value, sum.terms = sum.Value+n.Value, append(sum.terms, Term{n, 1})
	}
	return sum
}

// Product returns a·b.
func (g *Graph) Product(a, b *Number) *Number {
	return g.Number(a.Value*b.Value, Term{a, b.Value}, Term{b, a.Value})
}

// Scale returns n times a constant.
func (g *Graph) Scale(n *Number, factor float64) *Number {
	return g.Number(n.Value*factor, Term{n, factor})
}

// nearKink notes how close a value comes to a point where some result or slope jumps. Any
// arithmetic is taken to agree on an exact 0.
func (g *Graph) nearKink(value, kink float64) {
	if value != 0 || kink != 0 {
		g.Margin = min(g.Margin, math.Abs(value-kink)/max(1, math.Abs(kink)))
	}
}

// nearTie is nearKink for two numbers that are compared.
func (g *Graph) nearTie(a, b *Number) {
	if a != b {
		g.nearKink(a.Value, b.Value)
	}
}

// differentiate sets every number's Grad to the derivative of cost by it.
func (g *Graph) differentiate(cost *Number) {
	cost.Grad = 1
	for _, n := range slices.Backward(g.numbers) {
		for _, term := range n.terms {
			term.Of.Grad += n.Grad * term.Slope
		}
	}
}
