package cpu

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
)

// stencil puts forward and backward-data in one form. Along each axis the result is
// made of cells, each of a few phases, and
//
//	result[cell·phases + tap.phase] += source[cell·step + tap.shift] · filter[tap.index]
//
// Forward has one phase and steps by the stride. Backward-data has a phase for each
// unit of stride, and so multiplies no zeros. Backward-weights has the form of forward.
type stencil struct {
	conv.Problem
	sources, results    int // channels in a group
	source, result      conv.Axes
	cells, phases, step conv.Axes
	taps                [3][]tap // without those that only ever meet padding

	// The distances in the filter between channels.
	sourceStride, resultStride int
}

type tap struct{ index, phase, shift int }

var ones = conv.Axes{1, 1, 1}

// newStencil returns nil if no tap meets the input.
func newStencil(p conv.Problem) *stencil {
	channels, taps := p.C/p.Groups, p.Filter.Volume()
	s := &stencil{
		Problem: p, sources: channels, results: p.K / p.Groups, source: p.In, result: p.Out,
		phases: ones, step: ones, sourceStride: taps, resultStride: channels * taps,
	}
	backward := p.Pass == conv.BackwardData
	if backward {
		s.sources, s.results, s.source, s.result = s.results, s.sources, s.result, s.source
		s.sourceStride, s.resultStride = s.resultStride, s.sourceStride
	}
	for axis, stride := range p.Stride {
		if backward {
			s.phases[axis] = min(stride, p.In[axis])
		} else if p.Out[axis] > 1 {
			s.step[axis] = stride
		}
		s.cells[axis] = conv.CeilDiv(s.result[axis], s.phases[axis])
		for i := range p.Filter[axis] {
			t := tap{index: i, shift: i*p.Dilation[axis] - p.Pad[axis]}
			if backward {
				t.phase = modulo(t.shift, stride)
				t.shift = (t.phase - t.shift) / stride
			}
			if lo, hi := p.Outputs(axis, i); lo < hi {
				s.taps[axis] = append(s.taps[axis], t)
			}
		}
		if s.taps[axis] == nil {
			return nil
		}
	}
	return s
}

func modulo(a, b int) int { return (a%b + b) % b }

func (s *stencil) tapCounts() conv.Axes {
	return conv.Axes{len(s.taps[0]), len(s.taps[1]), len(s.taps[2])}
}

// placedTap is a tap of all three axes, by its place in the filter and in a window of the source.
type placedTap struct{ filter, window int }

// tapsByPhase returns the taps of each phase, given where each axis's lie in a window.
func (s *stencil) tapsByPhase(place func(axis, i int) int) [][]placedTap {
	lists := make([][]placedTap, s.phases.Volume())
	for at := range points(conv.Axes{}, s.tapCounts()) {
		var index, phase conv.Axes
		window := 0
		for axis, i := range at {
			index[axis], phase[axis] = s.taps[axis][i].index, s.taps[axis][i].phase
			window += place(axis, i)
		}
		list := &lists[indexOf(phase, s.phases)]
		*list = append(*list, placedTap{indexOf(index, s.Filter), window})
	}
	return lists
}

// tapTable has an entry for each tap of each channel, so that fewer channels take a prefix.
func tapTable(channels int, taps []placedTap, entry func(channel int, t placedTap) simd.Pair) []simd.Pair {
	entries := make([]simd.Pair, 0, channels*len(taps))
	for channel := range channels {
		for _, t := range taps {
			entries = append(entries, entry(channel, t))
		}
	}
	return entries
}

// tensors holds a run's arrays by their places in the stencil.
type tensors[T conv.Float] struct {
	source, filter, result, workspace []T
	epilogue[T]
}

func tensorsOf[T conv.Float](p *conv.Problem, args driver.Args) *tensors[T] {
	elements := func(r conv.Role) []T { return driver.Elements[T](*args.Of(r))[:p.Len(r)] }
	t := &tensors[T]{
		elements(conv.X), elements(conv.W), elements(conv.Y), driver.Elements[T](args.Workspace),
		epilogue[T]{p.Epilogue, driver.Elements[T](args.Bias)},
	}
	if p.Pass == conv.BackwardData {
		t.source, t.result = t.result, t.source
	}
	return t
}

type epilogue[T conv.Float] struct {
	conv.Epilogue
	bias []T
}

func (e *epilogue[T]) idle() bool { return !e.Bias && !e.Rectify }

// finish applies the epilogue to sums of one channel, which should still be in the cache.
func (e *epilogue[T]) finish(k *simd.Kernels[T], sums []T, channel int) {
	if e.idle() {
		return
	}
	bias, slope := T(math.Copysign(0, -1)), T(1) // which change no value, not even a zero's sign
	if e.Bias {
		bias = e.bias[channel]
	}
	if e.Rectify {
		slope = T(e.Slope)
	}
	k.Activate(simd.Rows[T]{Dst: sums, Src: sums, Count: 1, Width: len(sums)}, bias, slope)
}

// modeFor returns the quickest mode for sums whose terms are adjacent in A.
func modeFor[T conv.Float](k *simd.Kernels[T], terms int) simd.Mode {
	if terms%k.Terms(simd.Burst) == 0 {
		return simd.Burst
	}
	return simd.Outer
}
