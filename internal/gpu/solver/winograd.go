package solver

import (
	"fmt"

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

// transformAxis mirrors TransformAxis in winograd.hip.
type transformAxis struct {
	size, origin, step int32
	patches, dilation  divisor
}

// transformShape mirrors TransformShape in winograd.hip.
type transformShape struct {
	down, across     transformAxis
	examples, planes int32
	patches, depth   divisor
	wide             int32
}

// winograd transforms height and width. What is left is a convolution along the depth
// with a group for each point of the transform, and in two dimensions that is a GEMM.
// It would magnify the rounding of a lower precision too, so it always runs exact.
func winograd(m machine, p conv.Problem) []setting {
	square := p.Filter[1] == p.Filter[2] && p.Stride[1] == 1 && p.Stride[2] == 1
	if !square || !hasSmallSteps(p) || min(p.C, p.K)/p.Groups < minWinogradChannels {
		return nil
	}
	var settings []setting
	for _, outputs := range map[int][]int{3: {4, 6, 2}, 5: {4}}[p.Filter[1]] {
		f := cookToom{outputs, p.Filter[1]}
		if p.Type == conv.Float64 && f.points() > 6 {
			continue // a patch would not fit the registers
		}
		for _, b := range m.blockings(p.Type, conv.Exact, resultRows(p)) {
			if b.splitting.factor != 1 {
				continue
			}
			b.longestSum = longestWinogradSum
			settings = append(settings, setting{
				params: fmt.Sprintf("patch=%d,%v", outputs, b), family: outputs,
				write: func(s *schedule, p conv.Problem, o operands) { s.winograd(p, f, b, o) },
			})
		}
	}
	return settings
}

func (s *schedule) winograd(p conv.Problem, f cookToom, b blocking, o operands) {
	if s.indexWindows(p, f.points()); s.tooLarge {
		return
	}
	// Backward-data is the forward pass from y to x, with the filter flipped.
	wide, narrow := conv.X, conv.Y
	origin := conv.Axes{0, -p.Pad[1], -p.Pad[2]}
	matrices := [...]transform{conv.X: f.input(), conv.W: f.filter(), conv.Y: f.output()}
	if p.Pass == conv.BackwardData {
		wide, narrow = narrow, wide
		matrices = [...]transform{conv.X: f.output(), conv.W: f.filter().flipped(), conv.Y: f.input()}
		for i := range origin {
			origin[i] = p.Pad[i] - (f.taps-1)*p.Dilation[i]
		}
	}
	var shapes [3]transformShape
	shapes[wide], shapes[narrow] = patchesOf(p, f, wide, narrow, origin), patchesOf(p, f, narrow, narrow, conv.Axes{})
	shapes[conv.W] = filterPatches(p)

	patches, groups := int(shapes[conv.X].patches.value), f.points()*f.points()
	var transformed [3]place
	for r, shape := range shapes {
		transformed[r] = s.reserve(groups, int(shape.planes), int(shape.patches.value))
	}
	if s.tooLarge {
		return
	}
	from, to := p.Pass.Operands(), p.Pass.Result()
	for i, tensor := range [...]place{o.a, o.b} {
		r := from[i]
		s.transform("expand", matrices[r], shapes[r], between(tensor, place{}, transformed[r]))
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
	multiply(middle, b, between(transformed[from[0]], transformed[from[1]], transformed[to]))
	o.a = transformed[to]
	s.transform("contract", matrices[to].transposed(), shapes[to], o)
}

// patchesOf cuts x or y into as many patches as it takes to cover the tensor `covered`.
func patchesOf(p conv.Problem, f cookToom, r, covered conv.Role, origin conv.Axes) transformShape {
	shape, extent := p.Shape(r, 3), p.Shape(covered, 3)[2:]
	size := shape[2:]
	var axes [3]transformAxis
	patches := p.N
	for i := 1; i < 3; i++ {
		step := f.outputs * p.Dilation[i]
		count := conv.CeilDiv(extent[i], step) * p.Dilation[i]
		axes[i] = transformAxis{int32(size[i]), int32(origin[i]), int32(step), divisorOf(count), divisorOf(p.Dilation[i])}
		patches *= count
	}
	return transformShape{
		down: axes[1], across: axes[2], examples: int32(p.N), planes: int32(shape[1] * size[0]),
		patches: divisorOf(conv.RoundUp(patches, 4)), depth: divisorOf(size[0]),
		wide: flag(size[2]%4 == 0 && p.Dilation[2] == 1),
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
	if name == "contract" && (out != 4 || shape.wide == 0) {
		plain *= 2.5 // stores that fill no cache line
	}
	s.add(launch{
		Spec: kernel.Spec{
			Name: name, Sources: sources("winograd"), ArgsType: "TransformShape", Threads: transformThreads,
			Defines: []string{define("IN", in), define("OUT", out), define("MATRIX", t)},
		},
		operands: o, shape: kernel.Args(&shape), blocks: conv.CeilDiv(patches, transformThreads),
		seconds: s.moving((plain + productOf(patches, max(in, out), max(in, out))) * float64(s.element.Size())),
	})
}
