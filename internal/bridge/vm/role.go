package vm

import (
	"github.com/findconv/findconv/internal/bridge"
	"gorgonia.org/gorgonia"
)

// role is what a graph's wiring says that a variable is for.
type role uint8

const (
	unknown   role = iota
	data           // the input of a layer
	parameter      // a filter, a scale, a bias, or the right factor of a product
)

// rolesOf guesses the variables' roles. isWeight reports those that are known to be weights.
func rolesOf(nodes gorgonia.Nodes, isWeight func(*gorgonia.Node) bool) map[*gorgonia.Node]role {
	roles := map[*gorgonia.Node]role{}
	mark := func(n *gorgonia.Node, r role) {
		n = behindViews(n)
		if roles[n] == unknown { // the output's use comes before those of the gradients
			roles[n] = r
		}
	}
	for _, n := range nodes {
		inputs := bridge.Inputs(n)
		o, isOurs := n.Op().(*bridge.Op)
		isLayer := isOurs && o.IsOutput() && (o.Layer.Options != nil || o.Layer.Running != nil)
		kind := bridge.OpType(n)
		isProduct := isOurs && o.IsOutput() && o.Layer.Name == "Mul" || kind == "gorgonia.linAlgBinOp"
		switch {
		case isProduct && weighsFromTheLeft(inputs, isWeight):
			mark(inputs[1], data)
		case isLayer || kind == "gorgonia.im2colOp":
			mark(inputs[0], data)
			fallthrough
		case isProduct:
			for _, input := range inputs[1:] {
				mark(input, parameter)
			}
		case kind == "*gorgonia.repeatOp":
			mark(inputs[0], parameter)
		}
	}
	return roles
}

// weighsFromTheLeft reports whether a product is W·x, and not the usual x·W.
func weighsFromTheLeft(factors gorgonia.Nodes, isWeight func(*gorgonia.Node) bool) bool {
	left, right := behindViews(factors[0]), behindViews(factors[1])
	return left.IsVar() && right.IsVar() && isWeight(left) && !isWeight(right)
}

func behindViews(n *gorgonia.Node) *gorgonia.Node {
	for bridge.OpType(n) == "gorgonia.reshapeOp" || bridge.OpType(n) == "gorgonia.transposeOp" {
		n = bridge.Children(n)[0]
	}
	return n
}
