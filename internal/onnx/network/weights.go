package network

import (
	"slices"

	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/onnx/file"
)

// learned lists the inputs of an operator at which a constant is a weight. A batch norm's statistics are not.
var learned = map[string][]int{
	"Conv": {1, 2}, "ConvTranspose": {1, 2}, "Gemm": {0, 1, 2}, "MatMul": {0, 1}, "PRelu": {1},
	"BatchNormalization": {1, 2}, "InstanceNormalization": {1, 2},
	"GroupNormalization": {1, 2}, "LayerNormalization": {1, 2},
}

// rearranges lists the operators that exporters put between a weight and its use.
var rearranges = []string{"Identity", "Cast", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten"}

// classify names a graph's constants, and tells which are weights: those in a place for one,
// and the tensors of more than one number that are added to data or multiply it.
func classify(g *file.Graph) (names map[*file.Tensor]string, trainable map[*file.Tensor]bool) {
	names, trainable = map[*file.Tensor]string{}, map[*file.Tensor]bool{}
	tensors := map[string]*file.Tensor{}
	for _, t := range g.Initializers {
		names[t], tensors[t.Name] = t.Name, t
	}
	onData := map[string]bool{}
	for _, in := range g.Inputs {
		onData[in.Name] = tensors[in.Name] == nil
	}
	for _, n := range g.Nodes {
		readsData := slices.ContainsFunc(n.Inputs, func(name string) bool { return onData[name] })
		for _, name := range n.Outputs {
			onData[name] = readsData && n.Op != "Shape" && n.Op != "Size"
		}
		if value := n.Attributes["value"]; n.Op == "Constant" && value != nil && value.Tensor != nil {
			names[value.Tensor], tensors[n.Outputs[0]] = n.Outputs[0], value.Tensor
		}
		if slices.Contains(rearranges, n.Op) && len(n.Inputs) > 0 {
			tensors[n.Outputs[0]] = tensors[n.Inputs[0]]
		}
		for i, name := range n.Inputs {
			t := tensors[name]
			if t == nil || !t.Type.IsFloat() || !readsData {
				continue
			}
			if slices.Contains(learned[n.Op], i) || (n.Op == "Add" || n.Op == "Mul") && ir.Size(t.Shape) > 1 {
				trainable[t] = true
			}
		}
	}
	return names, trainable
}
