package cpu

import (
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/conv"
)

// carryEvery is the most blocks that are added up in a tile. Like terms round the same
// way each time, so the error of a running sum grows with its length.
const carryEvery = 128

var spareTotals = sync.Pool{New: func() any { return new([]float64) }}

// carry keeps a tile's long sums accurate, by moving them to float64 totals now and then.
type carry[T conv.Float] struct {
	blocks int
	totals *[]float64
}

// added counts a block that has been added to the sums, and may leave them zero.
func (c *carry[T]) added(sums []T) {
	if c.blocks++; c.blocks%carryEvery != 0 {
		return
	}
	if c.totals == nil {
		c.totals = spareTotals.Get().(*[]float64)
		*c.totals = slices.Grow((*c.totals)[:0], len(sums))[:len(sums)]
		clear(*c.totals)
	}
	totals := (*c.totals)[:len(sums)]
	for i, sum := range sums {
		totals[i] += float64(sum)
	}
	clear(sums)
}

// settle puts back what was moved.
func (c *carry[T]) settle(sums []T) {
	if c.totals == nil {
		return
	}
	for i, total := range *c.totals {
		sums[i] = T(total + float64(sums[i]))
	}
	spareTotals.Put(c.totals)
	c.totals = nil
}
