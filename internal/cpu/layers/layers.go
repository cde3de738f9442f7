// Package layers is the CPU's driver.Layers. How a problem is cut into tasks never
// depends on the number of threads, so neither do the results.
package layers

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/layer"
	"github.com/findconv/findconv/internal/parallel"
	"github.com/pkg/errors"
)

// taskElements is about how much of a tensor one task takes.
const taskElements = 1 << 15

// New returns the layers on an instruction set.
func New(isa simd.ISA) driver.Layers { return layers{isa} }

type layers struct{ isa simd.ISA }

func (layers) Workspace(p layer.Problem) int { return channelWorkspace(p) }

func (l layers) Prepare(p layer.Problem) (driver.LayerPlan, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	prepared := &plan{problem: p, needs: driver.NeedsOf(p, l.Workspace(p))}
	if p.Type == conv.Float32 {
		prepared.run = prepare(l.isa.Float32, p)
	} else {
		prepared.run = prepare(l.isa.Float64, p)
	}
	return prepared, nil
}

func prepare[T conv.Float](k *simd.Kernels[T], p layer.Problem) func(call) error {
	e, c, w := &elements[T]{k, p}, &channels[T]{k, p, newTiling(p)}, &windows[T]{k, p}
	return [layer.Kinds]func(call) error{
		layer.Add: e.add, layer.Rectify: e.rectify, layer.Signs: e.signs, layer.Draw: e.draw, layer.Select: e.choose,
		layer.Sum: c.sum, layer.Spread: c.spread, layer.Moments: c.moments,
		layer.Normalize: c.normalize, layer.NormalizeSums: c.normalizeSums, layer.NormalizeGradient: c.normalizeGradient,
		layer.MaxPool: w.maxPool, layer.MaxPoolGradient: w.maxPoolGradient,
	}[p.Kind]
}

// call is the arguments of a run.
type call struct {
	driver.LayerArgs
	limit parallel.Limit
}

type plan struct {
	problem layer.Problem
	needs   driver.LayerNeeds
	run     func(call) error
}

func (p *plan) Run(s driver.Stream, args driver.LayerArgs) error {
	if err := p.needs.Check(args); err != nil {
		return errors.Wrap(err, p.problem.String())
	}
	return p.run(call{args, parallel.LimitOf(s)})
}

// span is the numbers from lo up to hi.
type span struct{ lo, hi int }

func (s span) len() int { return s.hi - s.lo }

// cut is [0, total) in pieces of one size, and a last that may be shorter.
type cut struct{ total, size int }

func newCut(total, size int) cut { return cut{total, min(max(size, 1), total)} }

func (c cut) pieces() int      { return conv.CeilDiv(c.total, c.size) }
func (c cut) piece(i int) span { return span{i * c.size, min((i+1)*c.size, c.total)} }

// each shares the pieces among the threads.
func (c cut) each(limit parallel.Limit, do func(span)) error {
	return parallel.For(limit, c.pieces(), func(i int) { do(c.piece(i)) })
}
