package vm

import (
	"fmt"
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// loan is a variable whose value is another graph's.
type loan struct {
	*input
	// guessed says that only the wiring makes it a weight. If the user binds it, it was data after all.
	guessed bool
	shown   gorgonia.Value // what its node was last seen to hold
}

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
	// isDeclared tells the variables that are known to be weights from those that the wiring only suggests.
	isDeclared := func(n *gorgonia.Node) bool {
		return m.lowering.Frozen[n] || slices.ContainsFunc(theirs[n.Name()], lender.isWeight)
	}
	roles := rolesOf(m.nodes, isDeclared)
	for _, n := range m.nodes {
		if !n.IsVar() || bridge.IsStateInput(n) || len(theirs[n.Name()]) == 0 {
			continue
		}
		donor := sameShape(theirs[n.Name()], n)
		isWeight := roles[n] == parameter || m.lowering.Frozen[n] || roles[n] != data && lender.isWeight(donor)
		_, isFloat := bridge.TypeOf(n.Dtype())
		switch {
		case donor == n || !isWeight || !isFloat:
		case fits(donor, n):
			in := m.input(n)
			in.weight = lender.weightOf(donor)
			m.borrowed = append(m.borrowed, &loan{input: in, guessed: !isDeclared(n), shown: n.Value()})
		case lender.isWeight(donor):
			return errors.Wrapf(ErrShape, "weight %q is %v %v here, and %v %v in the other machine's graph",
				n.Name(), n.Dtype(), n.Shape(), donor.Dtype(), donor.Shape())
		}
	}
	return m.borrowStatistics(lender)
}

func (m *Machine) isWeight(n *gorgonia.Node) bool { return isTrained(n) || m.lowering.Frozen[n] }

// weightOf returns the Weight that the machine uses for a variable, which it may itself have borrowed.
func (m *Machine) weightOf(n *gorgonia.Node) *Weight {
	if in := m.inputs[n]; in != nil {
		return in.weight
	}
	return weightOf(n)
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

// showBorrowed binds the lender's values to the machine's own nodes, for Value and for ops that run through their Do.
func (m *Machine) showBorrowed() {
	for _, l := range m.borrowed {
		held := l.node.Value()
		if l.guessed && held != l.shown && held != l.value() {
			l.weight = l.own
		}
		if l.shown = l.value(); l.shown != held {
			bridge.Bind(l.node, l.shown)
		}
	}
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
