package stencil

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// LaneMap deals channels to the lanes of vectors. Vectors that are convolved with each
// other form a set. Either a set is a group, and a vector holds some of its channels; or,
// across groups, a set has as many groups as lanes, and a vector holds one channel of each.
type LaneMap struct {
	Lanes, Groups, Channels int
	Across                  bool
}

// SourceLanes deals the source's channels to vectors within each group.
func (s *Stencil) SourceLanes(lanes int) LaneMap { return LaneMap{lanes, s.Groups, s.Sources, false} }

// ResultLanes does the same for the result's.
func (s *Stencil) ResultLanes(lanes int) LaneMap { return LaneMap{lanes, s.Groups, s.Results, false} }

// Sets returns the number of sets.
func (m LaneMap) Sets() int {
	if m.Across {
		return conv.CeilDiv(m.Groups, m.Lanes)
	}
	return m.Groups
}

// Planar reports whether each channel is on its own, as in the tensors.
func (m LaneMap) Planar() bool { return m.Lanes == 1 }

// PerVector returns how many of a group's channels share a vector.
func (m LaneMap) PerVector() int {
	if m.Across {
		return 1
	}
	return m.Lanes
}

// Vectors returns how many vectors hold so many channels of a set.
func (m LaneMap) Vectors(channels int) int { return conv.CeilDiv(channels, m.PerVector()) }

// Offset returns where a channel starts among vectors that are a distance apart.
func (m LaneMap) Offset(channel, distance int) int {
	return channel/m.PerVector()*distance + channel%m.PerVector()
}

// laneRows finds the lanes of a laneMap in a tensor.
type laneRows struct {
	LaneMap
	groupStride, channelStride int
	// Where each lane is from the first. In a vector that is not full, the last in use repeats.
	full, partial []int
}

func (m LaneMap) in(groupStride, channelStride int) laneRows {
	stride, count := channelStride, m.Channels
	if m.Across {
		stride, count = groupStride, m.Groups
	}
	return laneRows{
		m, groupStride, channelStride,
		grid.Multiples(m.Lanes, stride),
		grid.Table(m.Lanes, func(i int) int { return min(i, (count-1)%m.Lanes) * stride }),
	}
}

// vector returns where the vector that starts at a channel is, and how many lanes it uses.
func (r *laneRows) vector(set, channel int) (start int, rows []int, used int) {
	used = r.Channels - channel
	if r.Across {
		set *= r.Lanes
		used = r.Groups - set
	}
	start = set*r.groupStride + channel*r.channelStride
	if used < r.Lanes {
		return start, r.partial, used
	}
	return start, r.full, r.Lanes
}

// LaneFilter moves a filter to and from vectors of the result's channels.
type LaneFilter[T conv.Float] struct {
	k *simd.Kernels[T]
	laneRows
	taps, sourceStride int
	places             []int // of the vector for each tap of each source channel
}

// NewLaneFilter takes the place in packed memory of each tap of each source channel.
func NewLaneFilter[T conv.Float](k *simd.Kernels[T], s *Stencil, results LaneMap, places []int) LaneFilter[T] {
	return LaneFilter[T]{
		k, results.in(s.Len(conv.W)/s.Groups, s.ResultStride), s.Filter.Volume(), s.SourceStride, places,
	}
}

// Gather packs one vector of result channels for some source channels.
func (f *LaneFilter[T]) Gather(dst, filter []T, set, result, source, sources int) {
	fastTaps := 4 // it is quicker to transpose a whole block
	if f.taps > f.Lanes/2 {
		fastTaps = f.Lanes
	}
	start, rows, used := f.vector(set, result)
	filter = filter[start+source*f.sourceStride:]
	switch {
	case f.sourceStride == f.taps:
		f.k.Transpose(dst, f.places[:sources*f.taps], filter, rows)
	case f.taps == 1 && !f.Across && used == f.Lanes:
		f.k.Copy(simd.Rows[T]{
			Dst: dst, Src: filter, DstStride: f.Lanes, SrcStride: f.sourceStride, Count: sources, Width: used,
		})
	default:
		for c := range sources {
			// What is packed past a channel's taps is overwritten by the next channel's.
			places := f.places[c*f.taps : min(c*f.taps+max(f.taps, fastTaps), sources*f.taps)]
			f.k.Transpose(dst, places, filter[c*f.sourceStride:], rows)
		}
	}
}

// Expect queues the prefetching of a block of a group's filter.
func (f *LaneFilter[T]) Expect(l *simd.Lookahead, filter []T, group, result, results, source, sources int) {
	filter = filter[group*f.groupStride+result*f.channelStride+source*f.sourceStride:]
	if f.sourceStride == f.taps {
		simd.Expect(l, filter, results, sources*f.taps, f.channelStride)
	} else {
		simd.Expect(l, filter, sources, results*f.taps, f.sourceStride)
	}
}

// Scatter undoes gather, for a stencil in the form of forward.
func (f *LaneFilter[T]) Scatter(filter, src []T, set, result, source, sources int) {
	start, rows, used := f.vector(set, result)
	f.k.Transpose(filter[start+source*f.taps:], rows[:used], src, f.places[:sources*f.taps])
}
