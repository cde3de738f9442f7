package indirect

import (
	"fmt"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/parallel"
)

func (p *plan[T]) PackedBytes() int { return cost.BytesOf[T](p.packedLen()) }

func (p *plan[T]) Layout() string { return fmt.Sprintln("indirect", p.FilterName(), p.k.Lanes) }

func (p *plan[T]) Pack(stream driver.Stream, w, packed driver.Buffer) error {
	return p.pack(parallel.LimitOf(stream), driver.Elements[T](w)[:p.Len(conv.W)], driver.Elements[T](packed))
}

// packing has the tables that packing a filter takes.
type packing[T conv.Float] struct {
	lanes         stencil.LaneFilter[T]
	taps, filters []int // where a depthwise filter's taps go, and where each channel's come from
}

func (c *blocking[T]) newPacking() *packing[T] {
	taps := c.Filter.Volume()
	if c.depthwise() {
		return &packing[T]{taps: grid.Multiples(taps, c.tapLen()), filters: grid.Multiples(c.Groups, taps)}
	}
	places := grid.Table(c.terms(), func(i int) int {
		term := i%taps*c.Sources + i/taps
		return c.stripAt(0, term/c.termBlocks.Size, 0) + c.placeOf(term)
	})
	return &packing[T]{lanes: stencil.NewLaneFilter(c.k, c.Stencil, c.ResultLanes(c.k.Lanes), places)}
}

func (p *plan[T]) pack(limit parallel.Limit, filter, packed []T) error {
	tables := p.packing()
	if p.depthwise() {
		p.k.Transpose(packed, tables.taps, filter, tables.filters)
		return nil
	}
	cycles := float64(p.PackedBytes()) * cost.CyclesPerUnexpectedByte
	return work.Each(limit, p.Groups*p.vectors(), cycles, packVector[T]{p, &tables.lanes, filter, packed})
}

// packVector packs the strips of one vector of a group's results.
type packVector[T conv.Float] struct {
	*plan[T]
	lanes          *stencil.LaneFilter[T]
	filter, packed []T
}

func (p packVector[T]) Do(unit int) {
	group, vector := unit/p.vectors(), unit%p.vectors()
	dst := p.packed[p.stripAt(group, 0, vector):]
	result := vector * p.k.Lanes
	if p.overlaps() {
		result = min(result, p.Results-p.k.Lanes)
	}
	if p.Filter != grid.Ones || p.Pass == conv.Forward || result+p.k.Lanes > p.Results {
		p.lanes.Gather(dst, p.filter, group, result, 0, p.Sources)
		return
	}
	// The results are adjacent already. Gather would copy them as if to one strip.
	for block := range p.termBlocks.Count {
		first, count := p.termBlocks.At(block)
		p.k.Copy(simd.Rows[T]{
			Dst: dst[p.stripAt(0, block, 0):], Src: p.filter[(group*p.Sources+first)*p.Results+result:],
			DstStride: p.k.Lanes, SrcStride: p.Results, Count: count, Width: p.k.Lanes,
		})
	}
}
