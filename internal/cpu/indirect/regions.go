package indirect

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
)

// maxRuns bounds the runs along an axis. Long filters with wide padding have more, and are left to other solvers.
const maxRuns = 64

// run is cells of one phase along an axis, at all of which the same taps meet the source and not its padding.
type run struct {
	phase, lo, hi int
	taps          []stencil.Tap
}

// runsAlong cuts an axis into runs. It returns nil if they would be too many.
func runsAlong(s *stencil.Stencil, axis int) (runs []run) {
	step, size := s.Step[axis], s.Source[axis]
	for phase := range s.Phases[axis] {
		cells := conv.CeilDiv(s.Result[axis]-phase, s.Phases[axis])
		taps := slices.DeleteFunc(slices.Clone(s.AxisTaps[axis]), func(t stencil.Tap) bool { return t.Phase != phase })
		ends := []int{0, cells}
		for _, t := range taps {
			for _, edge := range []int{0, size} {
				ends = append(ends, min(conv.CeilDiv(max(edge-t.Shift, 0), step), cells))
			}
		}
		slices.Sort(ends)
		ends = slices.Compact(ends)
		if len(runs)+len(ends)-1 > maxRuns {
			return nil
		}
		for i, lo := range ends[:len(ends)-1] {
			padded := func(t stencil.Tap) bool { return lo*step+t.Shift < 0 || lo*step+t.Shift >= size }
			runs = append(runs, run{phase, lo, ends[i+1], slices.DeleteFunc(slices.Clone(taps), padded)})
		}
	}
	return runs
}

// within returns the run's cells whose results are in a range, given the phases of the axis.
func (r *run) within(first, count, phases int) (lo, hi int) {
	lo, hi = first, first+count
	if phases > 1 {
		lo, hi = conv.CeilDiv(max(lo-r.phase, 0), phases), conv.CeilDiv(max(hi-r.phase, 0), phases)
	}
	return max(lo, r.lo), min(hi, r.hi)
}

// span is a range of a plan's steps.
type span struct{ lo, hi int }

// region is one run of each axis: pixels whose sums have the same terms.
type region []span

// regions lists each region's terms, in row-major order of the runs. A tap takes stepsPerTap steps.
func (c *blocking[T]) regions(stepsPerTap int) []region {
	counts := conv.Axes{len(c.runs[0]), len(c.runs[1]), len(c.runs[2])}
	return grid.Table(counts.Volume(), func(i int) (r region) {
		at := grid.PointAt(i, counts)
		for _, d := range c.runs[0][at[0]].taps {
			for _, h := range c.runs[1][at[1]].taps {
				for _, w := range c.runs[2][at[2]].taps {
					lo := grid.IndexOf(conv.Axes{d.Index, h.Index, w.Index}, c.Filter) * stepsPerTap
					if len(r) == 0 || r[len(r)-1].hi != lo {
						r = append(r, span{lo, lo})
					}
					r[len(r)-1].hi += stepsPerTap
				}
			}
		}
		return r
	})
}

// steps returns the region's steps that lie in a span of all the steps. It may put them in spare memory.
func (r region) steps(all []simd.Pair, within span, spare []simd.Pair) []simd.Pair {
	spare = spare[:0]
	for _, s := range r {
		lo, hi := max(s.lo, within.lo), min(s.hi, within.hi)
		if lo < hi && len(r) == 1 {
			return all[lo:hi]
		}
		if lo < hi {
			spare = append(spare, all[lo:hi]...)
		}
	}
	return spare
}

// listPixels appends, for each region that meets a slab, a header and then its pixels there. The header has the
// region's number and how many pixels follow. A pixel's pair has its offset in the source, counted from the
// pixel firstSource, and its offset in the slab's sums, whose pixels are pitch elements apart.
func (c *blocking[T]) listPixels(list []simd.Pair, b grid.Slab, firstSource, pitch int) []simd.Pair {
	var lo, hi, phase conv.Axes
	meets := func(axis, i int) bool {
		r := &c.runs[axis][i]
		lo[axis], hi[axis] = r.within(b.Origin[axis], b.Extent[axis], c.Phases[axis])
		phase[axis] = r.phase
		return lo[axis] < hi[axis]
	}
	for d := range c.runs[0] {
		for h := 0; h < len(c.runs[1]) && meets(0, d); h++ {
			for w := 0; w < len(c.runs[2]) && meets(1, h); w++ {
				if meets(2, w) {
					header := len(list)
					list = c.listBox(append(list, simd.Pair{}), b, grid.Box{Lo: lo, Hi: hi}, phase, firstSource, pitch)
					list[header] = simd.Pair{(d*len(c.runs[1])+h)*len(c.runs[2]) + w, len(list) - header - 1}
				}
			}
		}
	}
	return list
}

// listBox appends the pixels of one phase of a box of cells.
func (c *blocking[T]) listBox(
	list []simd.Pair, b grid.Slab, cells grid.Box, phase conv.Axes, firstSource, pitch int,
) []simd.Pair {
	channels, width, height := c.Groups*c.Sources, cells.Hi[2]-cells.Lo[2], cells.Hi[1]-cells.Lo[1]
	sourceStep, resultStep := c.Step[2]*channels, c.Phases[2]*pitch
	sourceLine, resultLine := c.Step[1]*c.Source[2]*channels, c.Phases[1]*b.Extent[2]*pitch
	for image := range b.Images {
		for d := cells.Lo[0]; d < cells.Hi[0]; d++ {
			cell, at := conv.Axes{d, cells.Lo[1], cells.Lo[2]}, phase
			for axis := range at {
				at[axis] += cell[axis]*c.Phases[axis] - b.Origin[axis]
			}
			pixel := grid.IndexOf(grid.Scaled(cell, c.Step), c.Source)
			source := ((b.Image+image)*c.Source.Volume() + pixel - firstSource) * channels
			result := (image*b.Extent.Volume() + grid.IndexOf(at, b.Extent)) * pitch
			for h := range height {
				list = slices.Grow(list, width)[:len(list)+width]
				row, from, to := list[len(list)-width:], source+h*sourceLine, result+h*resultLine
				for i := range row {
					row[i][0], row[i][1] = from+i*sourceStep, to+i*resultStep
				}
			}
		}
	}
	return list
}
