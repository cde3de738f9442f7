package stencil

import (
	"slices"

	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// LivePlanes leaves out of a slab's sums the planes of the filter that meet only padding.
// Volumes are often shallow, so those are a good part of the products.
type LivePlanes struct {
	lo, hi, all int // of the taps along the depth
	kept        []simd.Pair
}

// Place finds the planes of a slab. It keeps all of them where a sum might be left with no term.
func (l *LivePlanes) Place(s *Stencil, b grid.Slab) {
	taps := s.AxisTaps[0]
	l.lo, l.hi, l.all = 0, len(taps), len(taps)
	first, last := b.Origin[0]*s.Step[0], (b.Origin[0]+b.Extent[0]-1)*s.Step[0]
	live := func(t Tap) bool { return last+t.Shift >= 0 && first+t.Shift < s.Source[0] }
	if lo := slices.IndexFunc(taps, live); lo >= 0 && s.Phases[0] == 1 {
		for l.lo = lo; !live(taps[l.hi-1]); {
			l.hi--
		}
	}
}

// Of returns the live steps of a tapTable that has so many for each channel.
func (l *LivePlanes) Of(steps []simd.Pair, perChannel int) []simd.Pair {
	if l.hi-l.lo == l.all {
		return steps
	}
	perPlane := perChannel / l.all
	l.kept = slices.Grow(l.kept[:0], len(steps))
	for channel := range slices.Chunk(steps, perChannel) {
		l.kept = append(l.kept, channel[l.lo*perPlane:l.hi*perPlane]...)
	}
	return l.kept
}

// LiveShare estimates the share of the products that livePlanes leaves.
func (s *Stencil) LiveShare(cut grid.Slabs) float64 {
	if s.Phases[0] > 1 || cut.Axes[0].Size > 1 {
		return 1
	}
	live := 0.0
	for _, t := range s.AxisTaps[0] {
		lo, hi := s.Outputs(0, t.Index)
		live += float64(hi - lo)
	}
	return live / grid.Times(s.Cells[0], len(s.AxisTaps[0]))
}
