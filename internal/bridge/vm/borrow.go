package vm

import (
	"fmt"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// borrowFrom has the machine use another's weights and running statistics in place of its own of the same names.
func (m *Machine) borrowFrom(lender *Machine) error {
	lender.mu.Lock()
	defer lender.mu.Unlock()
	theirs := map[string]gorgonia.Nodes{}
	for _, n := range lender.all {
		if n.IsVar() {
			theirs[n.Name()] = append(theirs[n.Name()], n)
		}
	}
	roles := rolesOf(m.nodes)
	for _, n := range m.nodes {
		if !n.IsVar() || bridge.IsStateInput(n) || len(theirs[n.Name()]) == 0 {
			continue
		}
		donor := sameShape(theirs[n.Name()], n)
		isWeight := roles[n] == parameter || m.lowering.Frozen[n] ||
			roles[n] != data && (isTrained(donor) || lender.lowering.Frozen[donor])
		_, isFloat := bridge.TypeOf(n.Dtype())
		switch {
		case donor == n || !isWeight || !isFloat:
		case fits(donor, n):
			m.borrow(n, donor)
		case isTrained(donor) || lender.lowering.Frozen[donor]:
			return errors.Wrapf(ErrShape, "weight %q is %v %v here, and %v %v in the other machine's graph",
				n.Name(), n.Dtype(), n.Shape(), donor.Dtype(), donor.Shape())
		}
	}
	return m.borrowStatistics(lender)
}

func fits(a, b *gorgonia.Node) bool { return a.Dtype() == b.Dtype() && a.Shape().Eq(b.Shape()) }

// sameShape picks from namesakes the one that fits a node, or else any.
func sameShape(namesakes gorgonia.Nodes, n *gorgonia.Node) *gorgonia.Node {
	for _, other := range namesakes {
		if fits(other, n) {
			return other
		}
	}
	return namesakes[0]
}

func (m *Machine) borrow(n, donor *gorgonia.Node) {
	w := weightOf(donor)
	m.input(n).weight, m.borrowed = w, append(m.borrowed, m.input(n))
	weights.Lock()
	defer weights.Unlock()
	register(n, w) // so that a solver which is given this node steps the lender's weight
}

// showBorrowed binds the lender's values to the machine's own nodes, for Value and for ops that run through their Do.
func (m *Machine) showBorrowed() {
	for _, in := range m.borrowed {
		if value := in.value(); value != nil && value != in.node.Value() {
			bridge.Bind(in.node, value)
		}
	}
}

// role is what a graph's wiring says that a variable is for.
type role uint8

const (
	unknown   role = iota
	data           // the input of a layer
	parameter      // a filter, a scale, a bias, or the right factor of a product
)

func rolesOf(nodes gorgonia.Nodes) map[*gorgonia.Node]role {
	roles := map[*gorgonia.Node]role{}
	mark := func(n *gorgonia.Node, r role) {
		for bridge.OpType(n) == "gorgonia.reshapeOp" || bridge.OpType(n) == "gorgonia.transposeOp" {
			n = bridge.Children(n)[0]
		}
		if roles[n] == unknown { // the output's use comes before those of the gradients
			roles[n] = r
		}
	}
	for _, n := range nodes {
		inputs := bridge.Inputs(n)
		o, isOurs := n.Op().(*bridge.Op)
		isLayer := isOurs && o.IsOutput() && (o.Layer.Options != nil || o.Layer.Running != nil)
		switch kind := bridge.OpType(n); {
		case isLayer || kind == "gorgonia.im2colOp":
			mark(inputs[0], data)
			fallthrough
		case isOurs && o.IsOutput() && o.Layer.Name == "Mul" || kind == "gorgonia.linAlgBinOp":
			for _, input := range inputs[1:] {
				mark(input, parameter)
			}
		case kind == "gorgonia.repeatOp":
			mark(inputs[0], parameter)
		}
	}
	return roles
}

// borrowStatistics pairs batch norms by their scale's name, and those without a scale by their order.
func (m *Machine) borrowStatistics(lender *Machine) error {
	theirs := batchNorms(lender.all)
	m.lowering.Donors = map[gorgonia.Op]gorgonia.Op{}
	for name, n := range batchNorms(m.all) {
		donor := theirs[name]
		if donor == nil || donor.Op() == n.Op() {
			continue
		}
		if donor.Dtype() != n.Dtype() || donor.Shape()[1] != n.Shape()[1] {
			return errors.Wrapf(ErrShape, "batch norm %q is %v %v here, and %v %v in the other machine's graph",
				n.Name(), n.Dtype(), n.Shape(), donor.Dtype(), donor.Shape())
		}
		m.lowering.Donors[n.Op()] = donor.Op()
		if first := lender.lowering.Donors[donor.Op()]; first != nil {
			m.lowering.Donors[n.Op()] = first
		}
	}
	return nil
}

func batchNorms(nodes gorgonia.Nodes) map[string]*gorgonia.Node {
	norms, counts := map[string]*gorgonia.Node{}, map[string]int{}
	for _, n := range nodes {
		name := bridge.OpType(n)
		o, isOurs := n.Op().(*bridge.Op)
		_, isGorgonias := n.Op().(*gorgonia.BatchNormOp)
		if !isGorgonias && !(isOurs && o.IsOutput() && o.Layer.Running != nil) {
			continue
		}
		if inputs := bridge.Inputs(n); isOurs && len(inputs) > 1 && inputs[1].IsVar() {
			name += " " + inputs[1].Name()
		}
		counts[name]++
		norms[fmt.Sprint(name, " ", counts[name])] = n
	}
	return norms
}
