package direct

import (
	"cmp"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
)

// rowWindow lays out what a slab within one plane needs of a source channel, so that
// for every tap adjacent cells read adjacent elements. It is a stack of padded patches:
// taps share one if they are near each other and a multiple of the step apart.
type rowWindow struct {
	shifts  [3][]int // where in the source each axis's patches start, from the slab's first cell
	places  [3][]tapPlace
	extent  conv.Axes // of a patch
	reach   grid.Box  // of all patches, from the slab's first cell
	patch   int       // elements from one to the next
	patches conv.Axes
}

type tapPlace struct{ patch, offset int }

// newRowWindow lays out a window for slabs of an extent. Unfolding gives each tap
// along a row its own patch, so that a patch's rows are as long as the slab's.
func newRowWindow(s *stencil.Stencil, cells conv.Axes, unfold bool, lanes int) *rowWindow {
	w := &rowWindow{}
	for axis, taps := range s.AxisTaps {
		step, near := s.Step[axis], cells[axis]
		if axis == 2 && unfold {
			near = 1
		}
		order := grid.Table(len(taps), func(i int) int { return i })
		slices.SortFunc(order, func(i, j int) int {
			a, b := taps[i].Shift, taps[j].Shift
			return cmp.Or(cmp.Compare(grid.Modulo(a, step), grid.Modulo(b, step)), cmp.Compare(a, b))
		})
		w.places[axis] = make([]tapPlace, len(taps))
		for n, i := range order {
			shift := taps[i].Shift
			gap := shift - taps[order[max(n-1, 0)]].Shift
			if n == 0 || gap%step != 0 || gap/step >= near {
				w.shifts[axis] = append(w.shifts[axis], shift)
			}
			patch := len(w.shifts[axis]) - 1
			w.places[axis][i] = tapPlace{patch, (shift - w.shifts[axis][patch]) / step}
			w.extent[axis] = max(w.extent[axis], cells[axis]+w.places[axis][i].offset)
		}
		w.patches[axis] = len(w.shifts[axis])
		w.reach.Lo[axis] = slices.Min(w.shifts[axis])
		w.reach.Hi[axis] = slices.Max(w.shifts[axis]) + (w.extent[axis]-1)*step + 1
	}
	w.patch = conv.RoundUp(int(min(grid.Times(w.extent[:]...), cost.MaxTileBytes)), lanes)
	return w
}

// pitch returns the elements from one row of a patch to the next.
func (w *rowWindow) pitch() int { return w.extent[2] }

// run returns the elements from a slab's first cell to its last, with the gaps between rows.
func (w *rowWindow) run(cells conv.Axes) int { return (cells[1]-1)*w.pitch() + cells[2] }

// channelLen leaves a vector of zeros, into which the last of a run may reach.
func channelLen[T conv.Float](w *rowWindow, lanes int) int {
	return work.InLines[T](int(min(grid.Times(w.patches.Volume(), w.patch), cost.MaxTileBytes)) + lanes)
}

// place returns a tap's share, along one axis, of its offset in a channel's window.
func (w *rowWindow) place(axis, tap int) int {
	var patch, offset conv.Axes
	patch[axis], offset[axis] = w.places[axis][tap].patch, w.places[axis][tap].offset
	return grid.IndexOf(patch, w.patches)*w.patch + grid.IndexOf(offset, w.extent)
}

func rowWindowCycles[T conv.Float](k *simd.Kernels[T], s *stencil.Stencil, w *rowWindow) float64 {
	perPatch := cost.CopyCycles(k, w.extent[1], w.extent[2]*min(s.Step[2], 2)) + float64(w.patch/k.Lanes)/2
	if s.Step[2] > 2 {
		perPatch += float64(w.patch) * cost.CyclesPerScalar
	}
	return float64(w.patches.Volume()) * perPatch
}

// rowPacker fills a thread's row windows.
type rowPacker[T conv.Float] struct {
	k *simd.Kernels[T]
	s *stencil.Stencil
	*rowWindow
	windows []T
	padded  bool
	overrun grid.Box // how far the windows reached past the source when they were last zeroed
}

// fill packs some channels, from the first in source, for the slab that starts at a cell.
func (p *rowPacker[T]) fill(source []T, channels int, cell conv.Axes) {
	s, origin := p.s, grid.Scaled(cell, p.s.Step)
	p.pad(origin)
	distance, volume := channelLen[T](p.rowWindow, p.k.Lanes), s.Source.Volume()
	for patch := range grid.Points(conv.Axes{}, p.patches) {
		var first conv.Axes
		for axis, i := range patch {
			first[axis] = origin[axis] + p.shifts[axis][i]
		}
		valid := grid.Inside(first, s.Step, p.extent, s.Source)
		extent := valid.Extent()
		if extent.Volume() == 0 {
			continue
		}
		dst := p.windows[grid.IndexOf(patch, p.patches)*p.patch+grid.IndexOf(valid.Lo, p.extent):]
		src := source[grid.IndexOf(first, s.Source)+grid.IndexOf(grid.Scaled(valid.Lo, s.Step), s.Source):]
		rows := simd.Rows[T]{
			DstStride: p.pitch(), SrcStride: s.Step[1] * s.Source[2], Count: extent[1], Width: extent[2],
		}
		for c := range channels {
			rows.Dst, rows.Src = dst[c*distance:], src[c*volume:]
			p.k.Gather(rows, s.Step[2])
		}
	}
}

// expect queues the prefetching of what fill will read. Of several planes it takes the last, as
// the slab before has read the others.
func (p *rowPacker[T]) expect(l *simd.Lookahead, source []T, channels int, cell conv.Axes) {
	origin, extent := grid.Scaled(cell, p.s.Step), p.reach.Extent()
	for axis := range origin {
		origin[axis] += p.reach.Lo[axis]
	}
	origin[0], extent[0] = origin[0]+extent[0]-1, 1
	valid := grid.Inside(origin, grid.Ones, extent, p.s.Source)
	if n := valid.Extent().Volume(); n > 0 && n <= 2*p.patches.Volume()*p.patch {
		start := grid.IndexOf(origin, p.s.Source) + grid.IndexOf(valid.Lo, p.s.Source)
		stencil.ExpectBox(l, source[start:], channels, p.s.Source.Volume(), valid.Extent(), grid.Ones, p.s.Source)
	}
}

// pad zeroes the windows, unless their padding lies within that of the last slab.
func (p *rowPacker[T]) pad(origin conv.Axes) {
	var overrun grid.Box
	for axis := range origin {
		overrun.Lo[axis] = min(origin[axis]+p.reach.Lo[axis], 0)
		overrun.Hi[axis] = max(origin[axis]+p.reach.Hi[axis]-p.s.Source[axis], 0)
	}
	if !p.padded || !p.overrun.Contains(overrun) {
		clear(p.windows)
	}
	p.padded, p.overrun = true, overrun
}
