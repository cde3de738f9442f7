package solver

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

// Winograd's transforms mix all the values of a patch, so an output's error follows the patch's greatest
// value and not its own window's. To keep that from showing, the operands are screened first:
//
//   - An output whose window is all zeros is marked, and gets exactly the bias.
//   - An output whose window is far smaller than its patch, or whose patch has a huge or non-finite value,
//     is put on a list. The implicit GEMM computes the listed outputs again.
//   - If the list overflows, Winograd's kernels return at once and the implicit GEMM does the whole pass.
//     The filter's gradient has no list: all of it is computed in one way or the other.
//
// The host never learns which of these happened. It launches every kernel, and each checks on the device
// whether it is needed.

const (
	measureThreads = 256
	screenThreads  = 64
	// gradientPatches is how many patches are judged together for the filter's gradient.
	gradientPatches = 128
	// toleratedOctaves lets a window be 2⁵ times smaller than its patch.
	toleratedOctaves = 5
)

// images mirrors Images in measure.hip.
type images struct {
	pixels, channels int32
	volume, readers  divisor
	blocks           int32
}

// measureShape mirrors MeasureShape in measure.hip.
type measureShape struct {
	a, b  images
	lists int32
}

// depthAxis mirrors DepthAxis in screen.hip.
type depthAxis struct {
	size, points            int32
	stride, origin, spacing int32
	taps, phases            divisor
}

// screenShape mirrors ScreenShape in screen.hip.
type screenShape struct {
	patches           transformShape
	depth             depthAxis
	examples          divisor
	groups            int32
	height, width     int32
	octaves, capacity int32
}

// screen adds the launches that screen a pass, with lists of some capacity. It returns the DirectOutputs,
// and the masks of the windows that are all zeros.
func (s *schedule) screen(p conv.Problem, w winogradPass, capacity int, o operands) (direct, zeros place) {
	const directOutputsWords = 2
	size := p.Shape(w.narrow, 3)[2:]
	shape := screenShape{
		patches: w.shapes[w.wide], depth: depthAxisOf(p), examples: divisorOf(p.N), groups: int32(p.Groups),
		height: int32(size[1]), width: int32(size[2]), octaves: toleratedOctaves, capacity: int32(capacity),
	}
	spec := kernel.Spec{
		Name: "screen", Sources: sources("patch", "measure", "screen"), ArgsType: "ScreenShape", Threads: screenThreads,
		Defines: []string{define("IN", w.points), define("OUT", w.outputs)},
	}
	planes, patches := p.Groups*size[0], int(shape.patches.patches.value)
	lists := p.Groups * int(shape.depth.phases.value)

	// An element of workspace holds an int, or half of a PatchMask.
	direct = s.reserve(directOutputsWords + lists*(1+capacity))
	if p.Pass == conv.BackwardWeights {
		spec.Name, spec.Sources = "screenGradient", sources("patch", "measure", "screen", "screen_gradient")
		spec.Threads = gradientPatches
		spec.SharedBytes = 4 * (p.Filter[1]*p.Filter[2] + 1) * (spec.Threads + 1)
		planes, patches = planes*p.Filter[0], conv.RoundUp(patches, spec.Threads)
	} else {
		zeros = s.reserve(2, planes, patches)
	}
	shape.patches.planes, shape.patches.patches = int32(planes), divisorOf(patches)
	shape.patches.depth = divisorOf(size[0])

	kept := s.reserved
	magnitudes := s.measure(p, lists, operands{a: o.a, b: o.b, direct: direct})
	s.add(launch{
		Spec: spec, operands: operands{a: magnitudes, c: zeros, direct: direct}, shape: kernel.Args(&shape),
		blocks:  conv.CeilDiv(planes*patches, spec.Threads),
		seconds: func() float64 { return weights.screenLatencies * weights.memoryLatency * weights.cycleSeconds },
	})
	s.release(kept)
	return direct, zeros
}

// measure adds the launch that finds each pixel's greatest magnitude, in the operands that are not the filter.
// It returns where the magnitudes are.
func (s *schedule) measure(p conv.Problem, lists int, o operands) place {
	source := p.Pass.Operands()[0]
	shape, bytes := measureShape{a: s.imagesOf(p, source), lists: int32(lists)}, p.Bytes(source)
	if p.Pass == conv.BackwardWeights {
		shape.b, bytes = s.imagesOf(p, conv.Y), bytes+p.Bytes(conv.Y)
	}
	o.c = s.reserve(int(shape.a.pixels) + int(shape.b.pixels))
	s.add(launch{
		Spec: kernel.Spec{
			Name: "measure", Sources: sources("measure"), ArgsType: "MeasureShape",
			Threads: measureThreads, SharedBytes: 4 * measureThreads,
		},
		operands: o, shape: kernel.Args(&shape), blocks: int(shape.a.blocks + shape.b.blocks),
		seconds: func() float64 { return s.moving(float64(bytes)) },
	})
	return o.c
}

// imagesOf shares a pixel's channels among as many threads as it takes to fill the machine.
func (m machine) imagesOf(p conv.Problem, r conv.Role) images {
	const maxReaders, channelsPerReader, threadsPerUnit = 16, 8, 2048
	channels := p.Shape(r, 3)[1] / p.Groups
	pixels, readers := p.Len(r)/channels, 1
	for readers < maxReaders && readers*channelsPerReader < channels && readers*pixels < threadsPerUnit*m.ComputeUnits {
		readers *= 2
	}
	return images{
		pixels: int32(pixels), channels: int32(channels), volume: divisorOf(pixels / p.N / p.Groups),
		readers: divisorOf(readers), blocks: int32(conv.CeilDiv(pixels, measureThreads/readers)),
	}
}

func depthAxisOf(p conv.Problem) depthAxis {
	taps, pad, dilation := divisorOf(p.Filter[0]), int32(p.Pad[0]), int32(p.Dilation[0])
	if p.Pass == conv.BackwardData {
		return depthAxis{
			size: int32(p.Out[0]), points: int32(conv.CeilDiv(p.In[0], p.Stride[0])),
			stride: 1, origin: pad, spacing: -dilation, taps: taps, phases: divisorOf(p.Stride[0]),
		}
	}
	return depthAxis{
		size: int32(p.In[0]), points: int32(p.Out[0]),
		stride: int32(p.Stride[0]), origin: -pad, spacing: dilation, taps: taps, phases: divisorOf(1),
	}
}
