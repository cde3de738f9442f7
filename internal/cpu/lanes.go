package cpu

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// laneMap deals channels to the lanes of vectors. Vectors that are convolved with each
// other form a set. Either a set is a group, and a vector holds some of its channels; or,
// across groups, a set has as many groups as lanes, and a vector holds one channel of each.
type laneMap struct {
	lanes, groups, channels int
	across                  bool
}

func (m laneMap) sets() int {
	if m.across {
		return conv.CeilDiv(m.groups, m.lanes)
	}
	return m.groups
}

// planar reports whether each channel is on its own, as in the tensors.
func (m laneMap) planar() bool { return m.lanes == 1 }

// perVector returns how many of a group's channels share a vector.
func (m laneMap) perVector() int {
	if m.across {
		return 1
	}
	return m.lanes
}

func (m laneMap) vectors(channels int) int { return conv.CeilDiv(channels, m.perVector()) }

// offset returns where a channel starts among vectors that are a distance apart.
func (m laneMap) offset(channel, distance int) int {
	return channel/m.perVector()*distance + channel%m.perVector()
}

// laneRows finds the lanes of a laneMap in a tensor.
type laneRows struct {
	laneMap
	groupStride, channelStride int
	// Where each lane is from the first. In a vector that is not full, the last in use repeats.
	full, partial []int
}

func (m laneMap) in(groupStride, channelStride int) laneRows {
	stride, count := channelStride, m.channels
	if m.across {
		stride, count = groupStride, m.groups
	}
	return laneRows{
		m, groupStride, channelStride,
		multiples(m.lanes, stride),
		table(m.lanes, func(i int) int { return min(i, (count-1)%m.lanes) * stride }),
	}
}

// vector returns where the vector that starts at a channel is, and how many lanes it uses.
func (r *laneRows) vector(set, channel int) (start int, rows []int, used int) {
	used = r.channels - channel
	if r.across {
		set *= r.lanes
		used = r.groups - set
	}
	start = set*r.groupStride + channel*r.channelStride
	if used < r.lanes {
		return start, r.partial, used
	}
	return start, r.full, r.lanes
}

// laneFilter moves a filter to and from vectors of the result's channels.
type laneFilter[T conv.Float] struct {
	k *simd.Kernels[T]
	laneRows
	taps, sourceStride int
	places             []int // of the vector for each tap of each source channel
}

func newLaneFilter[T conv.Float](k *simd.Kernels[T], s *stencil, results laneMap, places []int) laneFilter[T] {
	return laneFilter[T]{k, results.in(s.Len(conv.W)/s.Groups, s.resultStride), s.Filter.Volume(), s.sourceStride, places}
}

// gather packs one vector of result channels for some source channels.
func (f *laneFilter[T]) gather(dst, filter []T, set, result, source, sources int) {
	fastTaps := 4 // it is quicker to transpose a whole block
	if f.taps > f.lanes/2 {
		fastTaps = f.lanes
	}
	start, rows, used := f.vector(set, result)
	filter = filter[start+source*f.sourceStride:]
	switch {
	case f.sourceStride == f.taps:
		f.k.Transpose(dst, f.places[:sources*f.taps], filter, rows)
	case f.taps == 1 && !f.across && used == f.lanes:
		f.k.Copy(simd.Rows[T]{Dst: dst, Src: filter, DstStride: f.lanes, SrcStride: f.sourceStride, Count: sources, Width: used})
	default:
		for c := range sources {
			// What is packed past a channel's taps is overwritten by the next channel's.
			places := f.places[c*f.taps : min(c*f.taps+max(f.taps, fastTaps), sources*f.taps)]
			f.k.Transpose(dst, places, filter[c*f.sourceStride:], rows)
		}
	}
}

// expect looks ahead to a block of a group's filter.
func (f *laneFilter[T]) expect(l *simd.Lookahead, filter []T, group, result, results, source, sources int) {
	filter = filter[group*f.groupStride+result*f.channelStride+source*f.sourceStride:]
	if f.sourceStride == f.taps {
		simd.Expect(l, filter, results, sources*f.taps, f.channelStride)
	} else {
		simd.Expect(l, filter, sources, results*f.taps, f.sourceStride)
	}
}

// scatter undoes gather, for a stencil in the form of forward.
func (f *laneFilter[T]) scatter(filter, src []T, set, result, source, sources int) {
	start, rows, used := f.vector(set, result)
	f.k.Transpose(filter[start+source*f.taps:], rows[:used], src, f.places[:sources*f.taps])
}
