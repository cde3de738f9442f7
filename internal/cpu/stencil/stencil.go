// Package stencil puts a convolution's passes in the one form that the CPU's solvers share, and moves
// parts of their tensors to and from scratch memory.
//
// The source is the image tensor that a pass reads, and the result the one that it writes: x and y for
// forward, the other way round for backward-data. Backward-weights names them as forward does.
package stencil

import (
	"fmt"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// Stencil puts forward and backward-data in one form. Along each axis the result is
// made of cells, each of a few phases, and
//
//	result[cell·phases + tap.phase] += source[cell·step + tap.shift] · filter[tap.index]
//
// Forward has one phase and steps by the stride. Backward-data has a phase for each
// unit of stride, and so multiplies no zeros. Backward-weights has the form of forward.
type Stencil struct {
	conv.Problem
	Sources, Results    int // channels in a group
	Source, Result      conv.Axes
	Cells, Phases, Step conv.Axes
	AxisTaps            [3][]Tap // without those that only ever meet padding

	// The distances in the filter between channels.
	SourceStride, ResultStride int
}

// FilterName tells apart the ways in which the same numbers can be a filter.
func (s *Stencil) FilterName() string {
	return fmt.Sprintln(s.Pass, s.Type, s.Groups, s.Sources, s.Results, s.Filter)
}

// Tap is one of an axis.
type Tap struct{ Index, Phase, Shift int }

// New returns nil if no tap meets the input.
func New(p conv.Problem) *Stencil {
	channels, taps := p.C/p.Groups, p.Filter.Volume()
	s := &Stencil{
		Problem: p, Sources: channels, Results: p.K / p.Groups, Source: p.In, Result: p.Out,
		Phases: grid.Ones, Step: grid.Ones, SourceStride: taps, ResultStride: channels * taps,
	}
	backward := p.Pass == conv.BackwardData
	if backward {
		s.Sources, s.Results, s.Source, s.Result = s.Results, s.Sources, s.Result, s.Source
		s.SourceStride, s.ResultStride = s.ResultStride, s.SourceStride
	}
	for axis, stride := range p.Stride {
		if backward {
			s.Phases[axis] = min(stride, p.In[axis])
		} else if p.Out[axis] > 1 {
			s.Step[axis] = stride
		}
		s.Cells[axis] = conv.CeilDiv(s.Result[axis], s.Phases[axis])
		for i := range p.Filter[axis] {
			t := Tap{Index: i, Shift: i*p.Dilation[axis] - p.Pad[axis]}
			if backward {
				t.Phase = grid.Modulo(t.Shift, stride)
				t.Shift = (t.Phase - t.Shift) / stride
			}
			if lo, hi := p.Outputs(axis, i); lo < hi {
				s.AxisTaps[axis] = append(s.AxisTaps[axis], t)
			}
		}
		if s.AxisTaps[axis] == nil {
			return nil
		}
	}
	return s
}

// TapCounts returns the taps along each axis that meet the source.
func (s *Stencil) TapCounts() conv.Axes {
	return conv.Axes{len(s.AxisTaps[0]), len(s.AxisTaps[1]), len(s.AxisTaps[2])}
}

// PlacedTap is a tap of all three axes, by its place in the filter and in a window of the source.
type PlacedTap struct{ Filter, Window int }

// TapsByPhase returns the taps of each phase, given where each axis's lie in a window.
func (s *Stencil) TapsByPhase(place func(axis, i int) int) [][]PlacedTap {
	lists := make([][]PlacedTap, s.Phases.Volume())
	for at := range grid.Points(conv.Axes{}, s.TapCounts()) {
		var index, phase conv.Axes
		window := 0
		for axis, i := range at {
			index[axis], phase[axis] = s.AxisTaps[axis][i].Index, s.AxisTaps[axis][i].Phase
			window += place(axis, i)
		}
		list := &lists[grid.IndexOf(phase, s.Phases)]
		*list = append(*list, PlacedTap{grid.IndexOf(index, s.Filter), window})
	}
	return lists
}

// TapTable has an entry for each tap of each channel, so that fewer channels take a prefix.
func TapTable(channels int, taps []PlacedTap, entry func(channel int, t PlacedTap) simd.Pair) []simd.Pair {
	entries := make([]simd.Pair, 0, channels*len(taps))
	for channel := range channels {
		for _, t := range taps {
			entries = append(entries, entry(channel, t))
		}
	}
	return entries
}

// ModeFor returns the quickest mode for sums whose terms are adjacent in A.
func ModeFor[T conv.Float](k *simd.Kernels[T], terms int) simd.Mode {
	if terms%k.Terms(simd.Burst) == 0 {
		return simd.Burst
	}
	return simd.Outer
}
