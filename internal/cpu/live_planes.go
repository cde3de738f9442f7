package cpu

import (
	"slices"

	"github.com/findconv/findconv/internal/cpu/simd"
)

// livePlanes leaves out of a slab's sums the planes of the filter that meet only padding.
// Volumes are often shallow, so those are a good part of the products.
type livePlanes struct {
	lo, hi, all int // of the taps along the depth
	kept        []simd.Pair
}

// place finds the planes of a slab. It keeps all of them where a sum might be left with no term.
func (l *livePlanes) place(s *stencil, b slab) {
	taps := s.taps[0]
	l.lo, l.hi, l.all = 0, len(taps), len(taps)
	first, last := b.origin[0]*s.step[0], (b.origin[0]+b.extent[0]-1)*s.step[0]
	live := func(t tap) bool { return last+t.shift >= 0 && first+t.shift < s.source[0] }
	if lo := slices.IndexFunc(taps, live); lo >= 0 && s.phases[0] == 1 {
		for l.lo = lo; !live(taps[l.hi-1]); {
			l.hi--
		}
	}
}

// of returns the live steps of a tapTable that has so many for each channel.
func (l *livePlanes) of(steps []simd.Pair, perChannel int) []simd.Pair {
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

// liveShare estimates the share of the products that livePlanes leaves.
func (s *stencil) liveShare(cut slabs) float64 {
	if s.phases[0] > 1 || cut.axes[0].size > 1 {
		return 1
	}
	live := 0.0
	for _, t := range s.taps[0] {
		lo, hi := s.Outputs(0, t.index)
		live += float64(hi - lo)
	}
	return live / times(s.cells[0], len(s.taps[0]))
}
