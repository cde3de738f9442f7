package cpu

import (
	"cmp"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// rowWindow lays out what a slab within one plane needs of a source channel, so that
// for every tap adjacent cells read adjacent elements. It is a stack of padded patches:
// taps share one if they are near each other and a multiple of the step apart.
type rowWindow struct {
	shifts  [3][]int // where in the source each axis's patches start, from the slab's first cell
	places  [3][]tapPlace
	extent  conv.Axes // of a patch
	reach   box       // of all patches, from the slab's first cell
	patch   int       // elements from one to the next
	patches conv.Axes
}

type tapPlace struct{ patch, offset int }

// newRowWindow lays out a window for slabs of an extent. Unfolding gives each tap
// along a row its own patch, so that a patch's rows are as long as the slab's.
func newRowWindow(s *stencil, cells conv.Axes, unfold bool, lanes int) *rowWindow {
	w := &rowWindow{}
	for axis, taps := range s.taps {
		step, near := s.step[axis], cells[axis]
		if axis == 2 && unfold {
			near = 1
		}
		order := table(len(taps), func(i int) int { return i })
		slices.SortFunc(order, func(i, j int) int {
			a, b := taps[i].shift, taps[j].shift
			return cmp.Or(cmp.Compare(modulo(a, step), modulo(b, step)), cmp.Compare(a, b))
		})
		w.places[axis] = make([]tapPlace, len(taps))
		for n, i := range order {
			shift := taps[i].shift
			if gap := shift - taps[order[max(n-1, 0)]].shift; n == 0 || gap%step != 0 || gap/step >= near {
				w.shifts[axis] = append(w.shifts[axis], shift)
			}
			patch := len(w.shifts[axis]) - 1
			w.places[axis][i] = tapPlace{patch, (shift - w.shifts[axis][patch]) / step}
			w.extent[axis] = max(w.extent[axis], cells[axis]+w.places[axis][i].offset)
		}
		w.patches[axis] = len(w.shifts[axis])
		w.reach.lo[axis], w.reach.hi[axis] = slices.Min(w.shifts[axis]), slices.Max(w.shifts[axis])+(w.extent[axis]-1)*step+1
	}
	w.patch = conv.RoundUp(int(min(times(w.extent[:]...), maxTileBytes)), lanes)
	return w
}

// pitch returns the elements from one row of a patch to the next.
func (w *rowWindow) pitch() int { return w.extent[2] }

// run returns the elements from a slab's first cell to its last, with the gaps between rows.
func (w *rowWindow) run(cells conv.Axes) int { return (cells[1]-1)*w.pitch() + cells[2] }

// channelLen leaves a vector of zeros, into which the last of a run may reach.
func channelLen[T conv.Float](w *rowWindow, lanes int) int {
	return inLines[T](int(min(times(w.patches.Volume(), w.patch), maxTileBytes)) + lanes)
}

// place returns a tap's share, along one axis, of its offset in a channel's window.
func (w *rowWindow) place(axis, tap int) int {
	var patch, offset conv.Axes
	patch[axis], offset[axis] = w.places[axis][tap].patch, w.places[axis][tap].offset
	return indexOf(patch, w.patches)*w.patch + indexOf(offset, w.extent)
}

func rowWindowCycles[T conv.Float](k *simd.Kernels[T], s *stencil, w *rowWindow) float64 {
	perPatch := copyCycles(k, w.extent[1], w.extent[2]*min(s.step[2], 2)) + float64(w.patch/k.Lanes)/2
	if s.step[2] > 2 {
		perPatch += float64(w.patch) * cyclesPerScalar
	}
	return float64(w.patches.Volume()) * perPatch
}

// rowPacker fills a thread's row windows.
type rowPacker[T conv.Float] struct {
	k *simd.Kernels[T]
	s *stencil
	*rowWindow
	windows []T
	padded  bool
	overrun box // how far the windows reached past the source when they were last zeroed
}

// fill packs some channels, from the first in source, for the slab that starts at a cell.
func (p *rowPacker[T]) fill(source []T, channels int, cell conv.Axes) {
	s, origin := p.s, scaled(cell, p.s.step)
	p.pad(origin)
	distance, volume := channelLen[T](p.rowWindow, p.k.Lanes), s.source.Volume()
	for patch := range points(conv.Axes{}, p.patches) {
		var first conv.Axes
		for axis, i := range patch {
			first[axis] = origin[axis] + p.shifts[axis][i]
		}
		valid := inside(first, s.step, p.extent, s.source)
		extent := valid.extent()
		if extent.Volume() == 0 {
			continue
		}
		dst := p.windows[indexOf(patch, p.patches)*p.patch+indexOf(valid.lo, p.extent):]
		src := source[indexOf(first, s.source)+indexOf(scaled(valid.lo, s.step), s.source):]
		rows := simd.Rows[T]{DstStride: p.pitch(), SrcStride: s.step[1] * s.source[2], Count: extent[1], Width: extent[2]}
		for c := range channels {
			rows.Dst, rows.Src = dst[c*distance:], src[c*volume:]
			p.k.Gather(rows, s.step[2])
		}
	}
}

// expect looks ahead to what fill will read. Of several planes it takes the last, as
// the slab before has read the others.
func (p *rowPacker[T]) expect(l *simd.Lookahead, source []T, channels int, cell conv.Axes) {
	origin, extent := scaled(cell, p.s.step), p.reach.extent()
	for axis := range origin {
		origin[axis] += p.reach.lo[axis]
	}
	origin[0], extent[0] = origin[0]+extent[0]-1, 1
	valid := inside(origin, ones, extent, p.s.source)
	if n := valid.extent().Volume(); n > 0 && n <= 2*p.patches.Volume()*p.patch {
		expectBox(l, source[indexOf(origin, p.s.source)+indexOf(valid.lo, p.s.source):], channels, p.s.source.Volume(), valid.extent(), ones, p.s.source)
	}
}

// pad zeroes the windows, unless their padding lies within that of the last slab.
func (p *rowPacker[T]) pad(origin conv.Axes) {
	var overrun box
	for axis := range origin {
		overrun.lo[axis] = min(origin[axis]+p.reach.lo[axis], 0)
		overrun.hi[axis] = max(origin[axis]+p.reach.hi[axis]-p.s.source[axis], 0)
	}
	if !p.padded || !p.overrun.contains(overrun) {
		clear(p.windows)
	}
	p.padded, p.overrun = true, overrun
}
