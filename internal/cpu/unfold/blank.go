package unfold

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/driver"
)

// blank is the schedule of a problem whose taps meet only padding, so that every sum is empty.
type blank[T conv.Float] struct {
	k *simd.Kernels[T]
	conv.Problem
}

func (c *blank[T]) Params() driver.Params { return "blank" }
func (c *blank[T]) Workspace() int        { return 0 }
func (c *blank[T]) Prepare() driver.Plan  { return c }

func (c *blank[T]) Estimate() cost.Estimate {
	return cost.Estimate{Cycles: sweepCycles[T](c.Len(c.Pass.Result())), Units: c.N * c.K}
}

func (c *blank[T]) Run(stream driver.Stream, args driver.Args) error {
	t := stencil.TensorsOf[T](&c.Problem, stream, args)
	s := sweep[T]{k: c.k, data: t.Result, channels: c.K, volume: c.Out.Volume(), clears: true, epilogue: t.Epilogue}
	switch c.Pass {
	case conv.BackwardData:
		s.channels, s.volume = c.C, c.In.Volume()
	case conv.BackwardWeights:
		s.data, s.channels, s.volume = t.Filter, 1, len(t.Filter)
	}
	return s.run(t.Limit)
}
