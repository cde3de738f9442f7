package expression

import (
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/expr"
)

// add appends the passes that compute a kernel.
func (p *plan[T]) add(k kernel) {
	k = k.pruned()
	k.orderAxes()
	switch {
	case slices.ContainsFunc(k.outputs, func(out output) bool { return out.reduction == expr.Variance }):
		p.addVariance(k)
	case k.worthUnrolling():
		p.add(k.unrolled())
	case p.hoist(&k):
		p.add(k)
	default:
		p.addPass(k)
	}
}

// addPass appends one pass, and then a kernel over its partial results if it cannot finish the reductions.
func (p *plan[T]) addPass(k kernel) {
	g, l := p.arrange(&k)
	if p.addSplit(&k, l.cycles) {
		return
	}
	rest := kernel{shape: l.partialShape(&k), count: k.count}
	if product(rest.only(k.reduced())) > 1 {
		for i, out := range k.outputs {
			if out.reduction == expr.None {
				continue
			}
			partial := p.temporary(rest.shape)
			rest.store(out.tensor, rest.load(partial), out.reduction)
			k.outputs[i].tensor = partial
		}
		k.count = 1
	}
	p.passes = append(p.passes, newPass(p.kernels, &k, g, l))
	if len(rest.outputs) > 0 {
		p.add(rest)
	}
}

func (p *plan[T]) arrange(k *kernel) (*graph[T], layout) {
	g := newGraph[T](k, p.kernels.Assembled())
	return g, chooseLayout(k, p.kernels.Strip(), g.cycles())
}

// addSplit stores the values that are reduced along short rows, and reduces them in a second
// kernel, if that takes under some cycles. Only that kernel then needs to transpose.
func (p *plan[T]) addSplit(k *kernel, cycles float64) bool {
	last, workspace := len(k.shape)-1, len(p.needs)-1
	computes := func(out output) bool { return out.reduction == expr.None || k.code[out.value].Op != expr.Load }
	if !k.reduced().has(last) || k.shape[last] >= p.kernels.Strip() || !slices.ContainsFunc(k.outputs, computes) {
		return false
	}
	used, values, reductions := p.needs[workspace], k.fork(k.shape), kernel{shape: k.shape, count: k.count}
	for _, out := range k.outputs {
		if out.reduction == expr.None {
			values.outputs = append(values.outputs, out)
		}
	}
	for _, out := range k.outputs {
		if out.reduction == expr.None {
			continue
		}
		stored := slices.IndexFunc(values.outputs, func(other output) bool { return other.value == out.value })
		if stored < 0 {
			stored = len(values.outputs)
			values.store(p.temporary(k.shape), out.value, expr.None)
		}
		reductions.store(out.tensor, reductions.load(values.outputs[stored].tensor), out.reduction)
	}
	for _, part := range []kernel{values.pruned(), reductions.pruned()} {
		part.orderAxes()
		_, l := p.arrange(&part)
		cycles -= passCycles + l.cycles
	}
	if cycles <= 0 {
		p.needs[workspace] = used
		return false
	}
	p.add(values)
	p.add(reductions)
	return true
}

// pivotShare is the inverse of the least share of the points that a variance's pivot is the mean of.
const pivotShare = 16

// addVariance takes a variance from the sums of d and d², where d is a point's distance from a pivot.
// That is accurate if the pivot is near the mean. The mean of a sixteenth of the points is within
// four deviations of it, whatever the data, and costs only that much more reading.
func (p *plan[T]) addVariance(k kernel) {
	reduced, kept := k.reduced(), k.only(^k.reduced())
	sample, sums, last := k.fork(slices.Clone(k.shape)), k.fork(k.shape), kernel{shape: kept}
	share := pivotShare
	for axis, size := range k.shape {
		if reduced.has(axis) {
			sample.shape[axis] = conv.CeilDiv(size, share)
			share = max(share*sample.shape[axis]/size, 1)
		}
	}
	sample.count = product(sample.only(reduced))

	means := map[int]int{} // for the values that have a variance, their means' places in last
	for _, out := range k.outputs {
		if out.reduction != expr.Variance {
			continue
		}
		pivot, first, second := p.temporary(kept), p.temporary(kept), p.temporary(kept)
		sample.store(pivot, out.value, expr.Mean)

		d := sums.apply(expr.Sub, out.value, sums.finite(sums.load(pivot)))
		sums.store(first, d, expr.Mean)
		sums.store(second, sums.apply(expr.Mul, d, d), expr.Mean)

		shift := last.load(first)
		variance := last.apply(expr.Sub, last.load(second), last.apply(expr.Mul, shift, shift))
		last.store(out.tensor, last.apply(expr.Max, variance, last.constant(0)), expr.None)
		means[out.value] = last.apply(expr.Add, last.finite(last.load(pivot)), shift)
	}
	for _, out := range k.outputs {
		if mean, ok := means[out.value]; ok && out.reduction == expr.Mean {
			last.store(out.tensor, mean, expr.None)
		} else if out.reduction != expr.Variance {
			sums.outputs = append(sums.outputs, out)
		}
	}
	p.add(sample)
	p.add(sums)
	p.add(last)
}

// finite returns a value, or 0 where it is infinite or a NaN.
func (k *kernel) finite(value int) int {
	isFinite := k.apply(expr.Less, k.apply(expr.Abs, value), k.constant(math.Inf(1)))
	return k.apply(expr.Select, isFinite, value, k.constant(0))
}

// worthUnrolling reports whether the reductions combine so few points that they are best written out.
func (k *kernel) worthUnrolling() bool {
	const mostPoints, mostInstructions, mostTensors = 8, expr.MaxCode, 16
	if !slices.ContainsFunc(k.outputs, func(out output) bool { return out.reduction != expr.None }) {
		return false
	}
	points, last := k.reducedPoints(), len(k.shape)-1
	// Unrolling the last axis makes strided inputs, which are quick to gather only at a stride of 2.
	return points == 1 || points <= mostPoints && points*len(k.code) <= mostInstructions &&
		points*len(k.inputs) <= mostTensors && (!k.reduced().has(last) || k.shape[last] == 2)
}

// unrolled returns a kernel with no reductions, and a copy of the code for each point that they combined.
func (k *kernel) unrolled() kernel {
	window, flat := k.only(k.reduced()), kernel{shape: k.only(^k.reduced())}
	point, totals := make([]int, len(window)), make([]int, len(k.outputs))
	shifted := func(t tensor) tensor {
		t.Offset = t.At(point)
		return t
	}
	for turn := range product(window) {
		start := len(flat.code)
		for _, in := range k.code {
			for j := range in.Op.Arity() {
				in.Args[j] += start
			}
			if in.Op == expr.Load {
				in = flat.read(shifted(k.inputs[in.Index]))
			}
			flat.emit(in)
		}
		for i, out := range k.outputs {
			value := start + out.value
			switch {
			case out.reduction == expr.None:
				flat.store(shifted(out.tensor), value, expr.None)
			case turn == 0:
				totals[i] = value
			case out.reduction == expr.Greatest:
				totals[i] = flat.apply(expr.Max, totals[i], value)
			default:
				totals[i] = flat.apply(expr.Add, totals[i], value)
			}
		}
		expr.Next(point, window)
	}
	for i, out := range k.outputs {
		if out.reduction == expr.Mean && k.count > 1 {
			totals[i] = flat.apply(expr.Div, totals[i], flat.constant(float64(k.count)))
		}
		if out.reduction != expr.None {
			flat.store(out.tensor, totals[i], expr.None)
		}
	}
	return flat
}

// hoist moves values that are the same at many points, such as a channel's scale, to
// smaller kernels that run first. It reports whether it found any.
func (p *plan[T]) hoist(k *kernel) bool {
	// A pass of its own must save more than it costs to start and to store its results.
	const leastRepeats, leastPoints = 4, 1024
	points := product(k.shape)
	if points < leastPoints {
		return false
	}
	varies, repeated := make([]axes, len(k.code)), make([]bool, len(k.code))
	wanted := make([]bool, len(k.code)) // by something that is not repeated
	for i, in := range k.code {
		args, computed := in.Args[:in.Op.Arity()], in.Op.Arity() > 0
		for _, arg := range args {
			varies[i] |= varies[arg]
		}
		if in.Op == expr.Load {
			varies[i], computed = k.inputs[in.Index].varies(), k.inputs[in.Index].random
		}
		repeated[i] = computed && leastRepeats*product(k.only(varies[i])) <= points
		for _, arg := range args {
			wanted[arg] = wanted[arg] || !repeated[i]
		}
	}
	for _, out := range k.outputs {
		wanted[out.value] = true
	}

	original, smaller := k.fork(k.shape), []kernel(nil)
	for i := range k.code {
		if !repeated[i] || !wanted[i] {
			continue
		}
		shape := k.only(varies[i])
		which := slices.IndexFunc(smaller, func(s kernel) bool { return slices.Equal(s.shape, shape) })
		if which < 0 {
			which, smaller = len(smaller), append(smaller, original.fork(shape))
		}
		values := p.temporary(shape)
		smaller[which].store(values, i, expr.None)
		k.code[i] = k.read(values)
	}
	for _, s := range smaller {
		p.add(s)
	}
	return len(smaller) > 0
}
