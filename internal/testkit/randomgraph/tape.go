package randomgraph

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
)

// Hazard is what a TapeMachine's work in place does to a graph. The machine overwrites a
// node that has no later reader, even if another node, which has one, shares its memory.
type Hazard int

const (
	// NoHazard means that no node is read after it has been overwritten.
	NoHazard Hazard = iota
	// LayerHazard means that only layers of package op read such a node, having read it
	// intact before. They must have kept a copy.
	LayerHazard
	// TapeIsWrong means that the machine would be wrong whatever the layers did.
	TapeIsWrong
)

// TapeHazard follows the program that a TapeMachine compiles from the graph.
func (g *Graph) TapeHazard() (Hazard, error) {
	_, registers, err := gorgonia.Compile(g.ExprGraph)
	if err != nil {
		return 0, err
	}
	order, err := gorgonia.Sort(g.ExprGraph)
	if err != nil {
		return 0, err
	}

	// contents is a block of memory after a number of writes.
	type contents struct {
		block  *gorgonia.Node
		writes int
	}
	values, writes := map[*gorgonia.Node]contents{}, map[*gorgonia.Node]int{}
	intact := func(n *gorgonia.Node) bool { return values[n].writes == writes[values[n].block] }
	hasRead := map[[2]*gorgonia.Node]bool{} // by layer and input
	hazard := NoHazard
	for _, n := range slices.Backward(order) {
		layer, inputs := g.reads(n)
		for _, input := range inputs {
			key := [2]*gorgonia.Node{layer, input}
			switch {
			case intact(input):
				hasRead[key] = layer != nil
			case hasRead[key]:
				hazard = LayerHazard
			default:
				return TapeIsWrong, nil
			}
		}
		block := n
		switch kind := fmt.Sprintf("%T", n.Op()); {
		case kind == "gorgonia.reshapeOp", kind == "gorgonia.concatOp" && len(inputs) == 1, n.Op() == Second{}:
			block = values[inputs[len(inputs)-1]].block
		case kind == "gorgonia.elemBinOp": // unary ops take their input's register too, but not its memory
			if i := n.Op().OverwritesInput(); i >= 0 && registers[n] == registers[inputs[i]] {
				block = values[inputs[i]].block
				writes[block]++
			}
		}
		values[n] = contents{block, writes[block]}
	}
	if slices.ContainsFunc(g.Inputs, func(input *Tensor) bool { return !intact(input.Deriv()) }) {
		return TapeIsWrong, nil
	}
	return hazard, nil
}

// reads returns the nodes whose elements a node reads and, if it is one of package op's, its layer's output.
// Those have the hidden input after their operands, and a gradient has its layer's output after that.
func (g *Graph) reads(n *gorgonia.Node) (layer *gorgonia.Node, inputs gorgonia.Nodes) {
	for children := g.From(n.ID()); children.Next(); {
		inputs = append(inputs, children.Node().(*gorgonia.Node))
	}
	hidden := slices.IndexFunc(inputs, func(input *gorgonia.Node) bool { return input.Name() == "findconv" })
	switch kind := fmt.Sprintf("%T", n.Op()); {
	case kind == "gorgonia.sizeOp":
		return nil, nil
	case kind == "gorgonia.sliceIncrOp", n.Op() == Second{}:
		return nil, inputs[1:]
	case hidden < 0:
		return nil, inputs
	case hidden == len(inputs)-1:
		return n, inputs[:hidden]
	}
	return inputs[hidden+1], inputs[:hidden]
}
