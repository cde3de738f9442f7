package winograd

import (
	"iter"
	"sync"
	"sync/atomic"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/direct"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/implicit"
	"github.com/findconv/findconv/internal/cpu/schedule"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/driver"
)

// repairMargin is the share of the direct solver's estimated time within which Winograd and its
// repairs must end, to be worth running. It allows for the estimates' error.
// A test raises it, so that every output at risk is repaired.
var repairMargin = 0.85

// fallbacks are the schedules that sum windows directly, for data that Winograd would get wrong.
type fallbacks[T conv.Float] struct {
	whole schedule.Schedule // the cheapest, for the whole pass
	// repair has small slabs, of which it can redo only some. Backward-weights has none.
	repair *implicit.Data[T]
}

// smallSlabs lists the schedules that can repair a result.
func smallSlabs[T conv.Float](k *simd.Kernels[T], p conv.Problem) iter.Seq[schedule.Schedule] {
	const mostCells = 64
	return func(yield func(schedule.Schedule) bool) {
		for s := range implicit.Dense(k, p) {
			if data, ok := s.(*implicit.Data[T]); ok && data.Slabs.Full().Cells() > mostCells {
				continue
			}
			if s.Estimate().Feasible() && !yield(s) {
				return
			}
		}
	}
}

// newFallbacks returns nil if there are none. Otherwise it puts off choosing them, which takes a while.
func newFallbacks[T conv.Float](k *simd.Kernels[T], p conv.Problem) func() fallbacks[T] {
	for range smallSlabs(k, p) {
		return sync.OnceValue(func() (f fallbacks[T]) {
			best := schedule.Shortlist(implicit.Dense(k, p))[0]
			for _, other := range []schedule.Algorithm[T]{direct.Schedules[T], implicit.Depthwise[T]} {
				if list := schedule.Shortlist(other(k, p)); len(list) > 0 && list[0].Score() < best.Score() {
					best = list[0]
				}
			}
			f.whole = best.Schedule
			if p.Pass != conv.BackwardWeights {
				f.repair = schedule.Shortlist(smallSlabs(k, p))[0].Schedule.(*implicit.Data[T])
			}
			return f
		})
	}
	return nil
}

// Workspace serves each stage of a run in turn.
func (c *blocking[T]) Workspace() int {
	f := c.fallbacks()
	bytes := max(c.transformsWorkspace(), c.screen().workspace(), f.whole.Workspace())
	if f.repair != nil {
		bytes = max(bytes, f.repair.Workspace())
	}
	return bytes
}

// Prepare returns a run that screens its data first. Where few outputs are at risk, it sums those
// again directly after Winograd has run. Where many are, it sums everything directly.
func (c *blocking[T]) Prepare() func(driver.Stream, driver.Args) error {
	f, screen, transformed := c.fallbacks(), c.screen().prepare(), c.prepareTransforms()
	whole := sync.OnceValue(f.whole.Prepare)
	if c.Pass == conv.BackwardWeights {
		return func(stream driver.Stream, args driver.Args) error {
			safe, err := screen.tapsAreSafe(stencil.TensorsOf[T](&c.Problem, stream, args))
			switch {
			case err != nil:
				return err
			case safe:
				return transformed(stream, args)
			}
			return whole()(stream, args)
		}
	}

	repair, slabs := sync.OnceValue(f.repair.Plan), &f.repair.Slabs
	packing := f.repair.Packing().Cycles()
	spare := repairMargin*f.whole.Estimate().Cycles - c.Estimate().Cycles - packing
	mostRepairs := int(max(spare, 0) / (f.repair.Estimate().Cycles - packing) * grid.Times(c.Groups, slabs.Count()))
	return func(stream driver.Stream, args driver.Args) error {
		t := stencil.TensorsOf[T](&c.Problem, stream, args)
		if hasUnusedTap(t.Filter, c.Filter.Volume()) {
			return whole()(stream, args)
		}
		atRisk := newSlabSet(slabs, c.Groups, mostRepairs)
		if err := screen.markOutputs(t, atRisk); err != nil {
			return err
		}
		if atRisk.overflowed() {
			return whole()(stream, args)
		}
		if err := transformed(stream, args); err != nil || atRisk.count.Load() == 0 {
			return err
		}
		return repair().RunSlabs(t, atRisk.has)
	}
}

// hasUnusedTap reports whether some tap is zero in every channel. Such a mask, as PixelCNN's, narrows the window.
func hasUnusedTap[T conv.Float](filter []T, taps int) bool {
	for tap := range taps {
		i := tap
		for i < len(filter) && filter[i] == 0 {
			i += taps
		}
		if i >= len(filter) {
			return true
		}
	}
	return false
}

// slabSet is a set of slabs of each group, to which threads add at once.
type slabSet struct {
	slabs *grid.Slabs
	bits  []atomic.Uint64
	count atomic.Int64
	limit int
}

func newSlabSet(s *grid.Slabs, groups, limit int) *slabSet {
	return &slabSet{slabs: s, bits: make([]atomic.Uint64, conv.CeilDiv(groups*s.Count(), 64)), limit: limit}
}

// add adds the slab that holds a cell.
func (s *slabSet) add(group, image int, cell conv.Axes) {
	i := group*s.slabs.Count() + s.slabs.Holding(image, cell)
	word, bit := &s.bits[i/64], uint64(1)<<(i%64)
	if word.Load()&bit == 0 && word.Or(bit)&bit == 0 {
		s.count.Add(1)
	}
}

func (s *slabSet) has(group, slab int) bool {
	i := group*s.slabs.Count() + slab
	return s.bits[i/64].Load()>>(i%64)&1 != 0
}

// overflowed reports whether the set is past its limit. In the end that does not depend on the threads.
func (s *slabSet) overflowed() bool { return s.count.Load() > int64(s.limit) }
