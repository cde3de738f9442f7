package mpi

import (
	"strconv"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/ir"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Solver returns a solver whose Step replaces each gradient with its mean over all processes, and then calls
// the Step of an inner one, package optim's or Gorgonia's. So clipping applies to the means. Keep the inner
// solver for setting the rate, which must be the same everywhere, and for checkpoints.
//
// The gradients of one type travel together, in one call for up to 67 million elements.
// If Step fails in one process, it fails in all.
func (w *World) Solver(inner gorgonia.Solver) gorgonia.Solver { return &solver{world: w, inner: inner} }

type solver struct {
	world  *World
	inner  gorgonia.Solver
	packed [2]driver.Buffer // by type, the gradients end to end
}

// gradient is one weight's gradient, and its place among the packed ones.
type gradient struct {
	view         bridge.View
	typ          conv.Type
	offset, size int
}

func (s *solver) Step(model []gorgonia.ValueGrad) (err error) {
	defer bridge.Explain("mpi.Step", &err)
	w := s.world
	w.mu.Lock()
	defer w.mu.Unlock()
	gradients, tensors, failure := s.pack(model)
	if err := w.agree(intent{Call: "Step", Tensors: tensors}, failure); err != nil {
		return err
	}
	average(w, driver.Elements[float32](s.packed[conv.Float32]))
	average(w, driver.Elements[float64](s.packed[conv.Float64]))
	for _, g := range gradients {
		g.view.Set(s.packed[g.typ].Slice(g.offset, g.size))
	}
	// A process whose step has failed no longer has the others' weights, which they must be told.
	return w.agree(intent{Call: "Step"}, s.stepInner(model))
}

// stepInner turns a panic into an error, so that the other processes hear of it.
func (s *solver) stepInner(model []gorgonia.ValueGrad) (err error) {
	defer bridge.Explain("the inner solver", &err)
	return s.inner.Step(model)
}

// pack checks and describes the gradients, and copies them end to end.
func (s *solver) pack(model []gorgonia.ValueGrad) (gradients []gradient, tensors []string, err error) {
	defer bridge.Explain("reading the gradients", &err)
	if s.inner == nil {
		return nil, nil, errors.New("the inner solver is nil")
	}
	var sizes [len(s.packed)]int
	for i, pair := range model {
		n, isNode := pair.(*gorgonia.Node)
		name := strconv.Itoa(i + 1)
		switch {
		case pair == nil || isNode && n == nil:
			return nil, nil, errors.Errorf("weight %d of %d is nil", i+1, len(model))
		case isNode && bridge.IsStateInput(n):
			continue
		case isNode:
			name = n.Name()
		}
		g, err := gradientOf(pair)
		if err != nil {
			return nil, nil, errors.WithMessagef(err, "weight %q", name)
		}
		g.offset, sizes[g.typ] = sizes[g.typ], sizes[g.typ]+g.size
		gradients, tensors = append(gradients, g), append(tensors, describe(name, g.typ, pair.Value().Shape()))
	}
	for t, size := range sizes {
		if s.packed[t].Size() != size {
			s.packed[t] = emptyBuffer(size)
		}
	}
	for _, g := range gradients {
		place := s.packed[g.typ].Slice(g.offset, g.size)
		g.view.RowMajor(&place, true)
	}
	return gradients, tensors, nil
}

// gradientOf brings a gradient to the host. The weight may remain on a GPU.
func gradientOf(pair gorgonia.ValueGrad) (g gradient, err error) {
	weight := pair.Value()
	if weight == nil {
		return g, errors.New("it has no value")
	}
	t, isFloat := bridge.TypeOf(weight.Dtype())
	if !isFloat {
		return g, errors.Errorf("it is %v: want float32 or float64", weight.Dtype())
	}
	value, err := pair.Grad()
	if err != nil || value == nil {
		return g, errors.New("it has no gradient: call gorgonia.Grad, and run the machine before each step")
	}
	view, err := bridge.ViewOf(t, value, weight.Shape(), false)
	g = gradient{view: view, typ: t, size: ir.Size(weight.Shape()) * t.Size()}
	return g, errors.WithMessage(err, "its gradient")
}
