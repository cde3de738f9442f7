package solver

import (
	"fmt"
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

const (
	transformThreads = 128
	// With fewer channels or filters in a group, the transforms cost more than they save.
	minWinogradChannels = 8
	// The transforms magnify the rounding of the sums between them, so those are kept short.
	longestWinogradSum = 1 << 10
)

// transformAxis mirrors TransformAxis in patch.hip.
type transformAxis struct {
	size, origin, step int32
	patches, dilation  divisor
}

// transformShape mirrors TransformShape in patch.hip.
type transformShape struct {
	down, across             transformAxis
	examples, planes         int32
	patches, depth, channels divisor
	wide                     int32
}

// winograd transforms height and width. What is left is a convolution along the depth
// with a group for each point of the transform, and in two dimensions that is a GEMM.
// It would magnify the rounding of a lower precision too, so it always runs exact.
func winograd(m machine, p conv.Problem) []setting {
	square := p.Filter[1] == p.Filter[2] && p.Stride[1] == 1 && p.Stride[2] == 1
	if !square || !hasSmallSteps(p) || min(p.C, p.K)/p.Groups < minWinogradChannels {
		return nil
	}
	if p.Causal(0) || p.Causal(1) || p.Causal(2) {
		return nil // later input would change the rounding of earlier outputs
	}
	var settings []setting
	var direct blocking // the same for every setting, and chosen when the first is written
	for _, outputs := range map[int][]int{3: {4, 6, 2}, 5: {4}}[p.Filter[1]] {
		f := cookToom{outputs, p.Filter[1]}
		if p.Type == conv.Float64 && f.points() > 6 {
			continue // a patch would not fit the registers
		}
		for _, b := range m.blockings(p.Type, conv.Exact, resultRows(p)) {
			if b.departs() {
				continue
			}
			b.longestSum = longestWinogradSum
			settings = append(settings, setting{
				params: fmt.Sprintf("patch=%d,%v", outputs, b), family: outputs,
				write: func(s *schedule, sized conv.Problem, o operands) {
					if direct.rows == 0 {
						direct = s.directBlocking(p)
					}
					s.winograd(sized, f, b, direct, o)
				},
			})
		}
	}
	return settings
}

// winogradPass is how a pass cuts and transforms its three tensors.
type winogradPass struct {
	outputs, points int       // along a side of a patch of the narrow tensor, and of the wide one
	wide, narrow    conv.Role // x and y: the patches of the wide one overlap
	shapes          [3]transformShape
	matrices        [3]transform
}

func winogradPassOf(p conv.Problem, f cookToom) winogradPass {
	w := winogradPass{outputs: f.outputs, points: f.points(), wide: conv.X, narrow: conv.Y}
	w.matrices = [...]transform{conv.X: f.input(), conv.W: f.filter(), conv.Y: f.output()}
	origin := conv.Axes{0, -p.Pad[1], -p.Pad[2]}
	if p.Pass == conv.BackwardData {
		// This is the forward pass from y to x, with the filter flipped.
		w.wide, w.narrow = w.narrow, w.wide
		w.matrices = [...]transform{conv.X: f.output(), conv.W: f.filter().flipped(), conv.Y: f.input()}
		for i := range origin {
			origin[i] = p.Pad[i] - (f.taps-1)*p.Dilation[i]
		}
	}
	w.shapes[w.wide], w.shapes[w.narrow] = w.patchesOf(p, w.wide, origin), w.patchesOf(p, w.narrow, conv.Axes{})
	w.shapes[conv.W] = filterPatches(p)
	return w
}

// winograd adds the whole of a pass: screening, the transformed product, and the direct sums that may replace it.
func (s *schedule) winograd(p conv.Problem, f cookToom, b, direct blocking, o operands) {
	s.indexWindows(p, f.points())
	if s.tooLarge {
		return
	}
	w := winogradPassOf(p, f)
	seconds := s.estimate(func(s *schedule) { s.transformedProduct(p, w, b, place{}, o) })
	if math.IsInf(seconds, 1) {
		s.tooLarge = true
		return
	}
	fallback := s.fallbackFor(p, direct, seconds)
	var zeros place
	o.direct, zeros = s.screen(p, w, fallback.capacity, o)
	packed := s.beforeWinograd(p, fallback, o)
	kept, first := s.reserved, len(s.launches)
	s.transformedProduct(p, w, b, zeros, o.when(unlessOverflowed))
	s.merge(first-1, 3) // with the transforms of the two operands
	s.release(kept)
	s.afterWinograd(p, fallback, packed, o)
}

// transformedProduct transforms the operands, multiplies them, and transforms the products back.
func (s *schedule) transformedProduct(p conv.Problem, w winogradPass, b blocking, zeros place, o operands) {
	patches, groups := int(w.shapes[conv.X].patches.value), w.points*w.points
	var transformed [3]place
	for r, shape := range w.shapes {
		transformed[r] = s.reserve(groups, int(shape.planes), int(shape.patches.value))
	}
	if s.tooLarge {
		return
	}
	from, to := p.Pass.Operands(), p.Pass.Result()
	for i, tensor := range [...]place{o.a, o.b} {
		r := from[i]
		s.transform("expand", w.matrices[r], w.shapes[r], o.between(tensor, place{}, transformed[r]))
	}
	middle := conv.Problem{
		Pass: p.Pass, Type: p.Type, N: 1, C: groups * p.C, K: groups * p.K, Groups: groups * p.Groups,
		In: conv.Axes{1, p.In[0], patches}, Filter: conv.Axes{1, p.Filter[0], 1}, Out: conv.Axes{1, p.Out[0], patches},
		Pad: conv.Axes{0, p.Pad[0], 0}, Stride: conv.Axes{1, p.Stride[0], 1}, Dilation: conv.Axes{1, p.Dilation[0], 1},
	}
	multiply := s.igemm
	if isPointwise(middle, 1) {
		multiply = s.pointwise
	}
	multiply(middle, b, o.between(transformed[from[0]], transformed[from[1]], transformed[to]))
	o.a, o.b = transformed[to], zeros
	s.transform("contract", w.matrices[to].transposed(), w.shapes[to], o)
}

// patchesOf cuts x or y into as many patches as it takes to cover the narrow one of the two.
func (w winogradPass) patchesOf(p conv.Problem, r conv.Role, origin conv.Axes) transformShape {
	shape, extent := p.Shape(r, 3), p.Shape(w.narrow, 3)[2:]
	size := shape[2:]
	var axes [3]transformAxis
	patches := p.N
	for i := 1; i < 3; i++ {
		step := w.outputs * p.Dilation[i]
		count := conv.CeilDiv(extent[i], step) * p.Dilation[i]
		axes[i] = transformAxis{
			size: int32(size[i]), origin: int32(origin[i]), step: int32(step),
			patches: divisorOf(count), dilation: divisorOf(p.Dilation[i]),
		}
		patches *= count
	}
	return transformShape{
		down: axes[1], across: axes[2], examples: int32(p.N), planes: int32(shape[1] * size[0]),
		patches: divisorOf(conv.RoundUp(patches, 4)), depth: divisorOf(size[0]),
		channels: divisorOf(shape[1] / p.Groups), wide: flag(size[2]%4 == 0 && p.Dilation[2] == 1),
	}
}

// filterPatches takes each plane of the filter as one patch.
func filterPatches(p conv.Problem) transformShape {
	one := divisorOf(1)
	whole := transformAxis{size: int32(p.Filter[1]), patches: one, dilation: one}
	planes := p.Len(conv.W) / (p.Filter[1] * p.Filter[2])
	return transformShape{down: whole, across: whole, examples: 1, planes: int32(planes), patches: one, depth: one}
}

func (s *schedule) transform(name string, t transform, shape transformShape, o operands) {
	in, out := len(t[0]), len(t)
	patches := int(shape.planes) * int(shape.patches.value)
	plain := productOf(int(shape.examples), int(shape.planes), int(shape.down.size), int(shape.across.size))
	seconds := func() float64 {
		cost := 1.0
		if name == "contract" && (out != 4 || shape.wide == 0) {
			cost = weights.narrowStoreCost
		}
		return s.moving((cost*plain + productOf(patches, max(in, out), max(in, out))) * float64(s.element.Size()))
	}
	s.add(launch{
		Spec: kernel.Spec{
			Name: name, Sources: sources("patch", "winograd"), ArgsType: "TransformShape", Threads: transformThreads,
			Defines: []string{define("IN", in), define("OUT", out), define("MATRIX", t)},
		},
		operands: o, shape: kernel.Args(&shape), blocks: conv.CeilDiv(patches, transformThreads), seconds: seconds,
	})
}
