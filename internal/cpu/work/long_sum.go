package work

import (
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/conv"
)

// FlushEvery is the most blocks that are added up in a tile. Like terms round the same
// way each time, so the error of a running sum grows with its length.
const FlushEvery = 128

var spareTotals = sync.Pool{New: func() any { return new([]float64) }}

// LongSum keeps a tile's long sums accurate, by moving them to float64 totals now and then.
type LongSum[T conv.Float] struct {
	blocks int
	totals *[]float64
}

// Added counts a block that has been added to the sums, and may leave them zero.
func (c *LongSum[T]) Added(sums []T) {
	c.blocks++
	if c.blocks%FlushEvery != 0 {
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

// Finish adds the totals back to the sums.
func (c *LongSum[T]) Finish(sums []T) {
	if c.totals == nil {
		return
	}
	for i, total := range *c.totals {
		sums[i] = T(total + float64(sums[i]))
	}
	spareTotals.Put(c.totals)
	c.totals = nil
}

// Total sums an even number of values.
func Total[T conv.Float](values []T) float64 {
	var even, odd float64
	for i := 1; i < len(values); i += 2 {
		even, odd = even+float64(values[i-1]), odd+float64(values[i])
	}
	return even + odd
}
