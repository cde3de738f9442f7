package vm

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// After a GPU has failed, one error lists all that only the GPU held. A lost weight fails every
// run until it is bound again. The rest starts afresh once it has been listed, so that training can go on.

// lossKind is a kind of tensor that can be lost.
type lossKind int

const (
	lostWeight lossKind = iota
	lostStatistics
	lostMoments
	lostGradient
)

var lossFormats = [...]string{
	lostWeight:     "the weights %s (bind or load them again)",
	lostStatistics: "the running statistics of %s (set them again, or training starts them from its next batch)",
	lostMoments:    "the solver's state for %s (it starts again from zero)",
	lostGradient:   "the gradients of %s",
}

// losses lists the nodes whose tensors could not be brought to the host, by kind.
type losses [len(lossFormats)]gorgonia.Nodes

func mayHaveLost(err error) bool {
	return errors.Is(err, driver.ErrDeviceLost) || errors.Is(err, engine.ErrLost)
}

// withLosses adds to an error, which may be nil, what only a failed GPU held.
func (m *Machine) withLosses(err error) error {
	if !mayHaveLost(err) {
		return err
	}
	var lost losses
	for _, in := range m.variables() {
		lost.checkWeight(in.weight, m.gradients[in.node])
	}
	lost.checkNorms(m.norms)
	return lost.explain(err)
}

// withLosses does the same for a step. It checks the running statistics too, so that the next run need not fail.
func (s *Solver) withLosses(err error) error {
	if !mayHaveLost(err) {
		return err
	}
	var lost losses
	var norms []norm
	for _, p := range s.stepping {
		if p.weight != nil {
			lost.checkWeight(p.weight, p.owner)
		} else {
			_ = p.restartIfLost() // the error has no node to name
		}
		if p.owner != nil {
			norms = p.owner.norms
		}
	}
	lost.checkNorms(norms)
	return lost.explain(err)
}

// checkWeight looks at a weight, its moments and its gradient, which may be nil.
func (l *losses) checkWeight(w *Weight, g *gradient) {
	if r := w.residence(); r != nil {
		l.note(lostWeight, w.node, r.variable.Err())
	}
	var moments error
	for _, h := range w.liveHistories() {
		moments = cmp.Or(moments, h.restartIfLost())
	}
	l.note(lostMoments, w.node, moments)
	if g != nil {
		l.note(lostGradient, w.node, g.withdrawIfLost())
	}
}

func (l *losses) checkNorms(norms []norm) {
	for _, norm := range norms {
		l.note(lostStatistics, norm.node, norm.running.AbandonIfLost())
	}
}

func (l *losses) note(kind lossKind, n *gorgonia.Node, err error) {
	if err != nil {
		l[kind] = append(l[kind], n)
	}
}

// explain returns an error that lists the losses and wraps driver.ErrDeviceLost. With none, it returns the failure.
func (l *losses) explain(failure error) error {
	var lists []string
	for kind, nodes := range l {
		if len(nodes) > 0 {
			lists = append(lists, fmt.Sprintf(lossFormats[kind], listNames(nodes)))
		}
	}
	if lists == nil {
		return failure
	}
	return errors.Wrapf(driver.ErrDeviceLost, "%v; lost with the GPU: %s", failure, strings.Join(lists, "; "))
}

func listNames(nodes gorgonia.Nodes) string {
	const named = 8
	var names []string
	for _, n := range nodes[:min(named, len(nodes))] {
		names = append(names, strconv.Quote(n.Name()))
	}
	list := strings.Join(names, ", ")
	if len(nodes) > named {
		list += fmt.Sprintf(" and %d more", len(nodes)-named)
	}
	return list
}
