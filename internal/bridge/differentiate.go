package bridge

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Differentiate adds the gradients of the sum of y's elements, which have the type t, with respect to some nodes.
// Unlike Backpropagate it gives no node a Deriv, which a later Backpropagate would take for its own.
func Differentiate(y *gorgonia.Node, t conv.Type, wrt gorgonia.Nodes) (gorgonia.Nodes, error) {
	d := differentiation{varies: map[*gorgonia.Node]bool{}, grads: map[*gorgonia.Node]*gorgonia.Node{}}
	if err := d.visit(y, wrt); err != nil {
		return nil, err
	}
	for _, n := range wrt {
		if !d.varies[n] {
			return nil, errors.Errorf("%q does not vary smoothly with %q: want nodes that it does", y.Name(), n.Name())
		}
	}

	g := y.Graph()
	before := len(g.AllNodes())
	// Whatever Gorgonia's ops build for their other inputs, or before an error, is to be left uncomputed.
	var results gorgonia.Nodes
	defer func() {
		for _, n := range g.AllNodes()[before:] {
			setGroup(n, gradientGroup)
		}
		for _, n := range results {
			setGroup(n, wantedGroup)
		}
	}()

	var err error
	ones := nn.Elementwise("Ones", t, y.Shape(), func(y *ir.Value) *ir.Value { return y.Filled(1) })
	if d.grads[y], err = addPlain(ones, y); err != nil {
		return nil, err
	}
	for _, n := range slices.Backward(d.order) {
		if err := d.passOn(n); err != nil {
			return nil, errors.WithMessagef(err, "node %q", n.Name())
		}
	}
	results = gorgonia.Nodes{y}
	for _, n := range wrt {
		results = append(results, d.grads[n])
	}
	return results[1:], nil
}

type differentiation struct {
	// varies has the nodes that y varies with, and tells whether each varies with one of wrt.
	varies map[*gorgonia.Node]bool
	order  gorgonia.Nodes // those that do through an input, each after its inputs
	grads  map[*gorgonia.Node]*gorgonia.Node
}

func (d *differentiation) visit(n *gorgonia.Node, wrt gorgonia.Nodes) error {
	if _, seen := d.varies[n]; seen {
		return nil
	}
	throughInput := false
	for i, child := range Children(n) {
		if isDifferentiable(n, i) {
			if err := d.visit(child, wrt); err != nil {
				return err
			}
			throughInput = throughInput || d.varies[child]
		}
	}
	d.varies[n] = throughInput || slices.Contains(wrt, n)
	if !throughInput {
		return nil
	}
	if _, ok := n.Op().(gorgonia.SDOp); !ok {
		return errors.Errorf("node %q is a %v, which has no gradient", n.Name(), n.Op())
	}
	if slices.Contains(differentiableOnce, OpType(n)) {
		return errors.Errorf("node %q is Gorgonia's %v, whose gradient it cannot differentiate again: "+
			"use a layer of package op", n.Name(), n.Op())
	}
	d.order = append(d.order, n)
	return nil
}

// isDifferentiable reports whether a node varies smoothly with a child. An op without gradients is taken to.
func isDifferentiable(n *gorgonia.Node, child int) bool {
	o, ok := n.Op().(gorgonia.SDOp)
	if !ok {
		return true
	}
	flags := o.DiffWRT(len(Children(n)))
	return child < len(flags) && flags[child]
}

// passOn adds a node's part to the gradients of its children.
func (d *differentiation) passOn(n *gorgonia.Node) (err error) {
	children := Children(n)
	wanted := func(i int) bool { return d.varies[children[i]] && isDifferentiable(n, i) }
	var parts gorgonia.Nodes
	if o, ours := n.Op().(*Op); ours {
		parts, err = o.gradients(children, n, d.grads[n], wanted)
	} else {
		parts, err = foreignGradients(n, d.grads[n])
	}
	for i := 0; err == nil && i < len(children); i++ {
		switch child := children[i]; {
		case !wanted(i):
		case d.grads[child] == nil:
			d.grads[child] = parts[i]
		default:
			// Gorgonia's Add works in place, which would spoil a part that shares its memory with another.
			t, _ := TypeOf(child.Dtype())
			d.grads[child], err = addPlain(nn.Add(t, child.Shape()), d.grads[child], parts[i])
		}
	}
	return err
}

func addPlain(l *nn.Layer, inputs ...*gorgonia.Node) (*gorgonia.Node, error) {
	layer, err := NewLayer(l, "")
	if err != nil {
		return nil, err
	}
	return layer.AddTo(inputs[0].Graph(), inputs...)
}
