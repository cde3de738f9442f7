package expression

import (
	"cmp"
	"math"
	"slices"

	"github.com/findconv/findconv/internal/expr"
)

const (
	packBytes = 16  // of the widest access
	lineBytes = 128 // that neighbouring threads should cover together
)

// narrowLimit bounds 32-bit indices, and leaves space for a last, partial batch. Tests lower it.
var narrowLimit = 1<<31 - 1<<20

// access mirrors Access in operands.hip.
type access uint8

const (
	single access = iota
	packed
	strided
	random
)

// operand is an input or an output.
type operand struct {
	expr.View
	layout    int
	access    access
	invariant bool
	reduction expr.Reduction
}

// arrangement is how threads go through a kernel's points.
type arrangement struct {
	expr.Kernel           // with its axes in memory order, so that packs lie along the last
	operands    []operand // inputs, then outputs
	layouts     [][]int   // the operands' distinct strides
	kept, loop  []int     // axes, the fastest first
	width       int       // points in a pack
	unroll      int       // packs in a batch
	reduces     bool
	wideIndices bool
}

func arrange(k expr.Kernel) *arrangement {
	a := &arrangement{Kernel: inMemoryOrder(k.Simplify())}
	a.Code = slices.Clone(k.Code)
	a.reduces = slices.ContainsFunc(k.Outputs, func(out expr.Output) bool { return out.Reduction != expr.None })
	if !a.reduces {
		a.Kernel = tileTranspose(a.Kernel)
	}
	for _, in := range a.Inputs {
		o := operand{View: in.View}
		if in.Random {
			o.access = random
		}
		a.operands = append(a.operands, o)
	}
	for _, out := range a.Outputs {
		a.operands = append(a.operands, operand{View: out.View, reduction: out.Reduction})
	}
	a.width = a.widestPack()
	a.divideAxes()
	a.wideIndices = a.Points() > narrowLimit
	for i := range a.operands {
		o := &a.operands[i]
		a.classify(o)
		a.wideIndices = a.wideIndices || o.Extent(a.Shape)-o.Offset > narrowLimit
	}
	a.unroll = a.batchPacks()
	return a
}

// withAxes returns a kernel of another shape, whose strides follow from each view's old ones.
func withAxes(k expr.Kernel, shape []int, strides func(old []int) []int) expr.Kernel {
	k.Shape, k.Inputs, k.Outputs = shape, slices.Clone(k.Inputs), slices.Clone(k.Outputs)
	for i, in := range k.Inputs {
		k.Inputs[i].Strides = strides(in.Strides)
	}
	for i, out := range k.Outputs {
		k.Outputs[i].Strides = strides(out.Strides)
	}
	return k
}

// inMemoryOrder sorts the axes by the strides of the largest operand. It leaves at least one.
func inMemoryOrder(k expr.Kernel) expr.Kernel {
	if len(k.Shape) == 0 {
		return withAxes(k, []int{1}, func([]int) []int { return []int{0} })
	}
	var views []expr.View
	for _, out := range k.Outputs { // these win a tie, as scattered stores cost more than scattered loads
		views = append(views, out.View)
	}
	largest := slices.MaxFunc(append(views, tensorInputs(k)...), func(v, w expr.View) int {
		return cmp.Compare(elements(v, k.Shape), elements(w, k.Shape))
	})
	order := make([]int, len(k.Shape))
	for axis := range order {
		order[axis] = axis
	}
	slices.SortStableFunc(order, func(i, j int) int {
		return cmp.Compare(cmp.Or(largest.Strides[j], math.MaxInt), cmp.Or(largest.Strides[i], math.MaxInt))
	})
	permute := func(old []int) []int {
		permuted := make([]int, len(old))
		for i, axis := range order {
			permuted[i] = old[axis]
		}
		return permuted
	}
	return withAxes(k, permute(k.Shape), permute).Simplify()
}

// tensorInputs returns the views of the inputs that are in memory.
func tensorInputs(k expr.Kernel) (views []expr.View) {
	for _, in := range k.Inputs {
		if !in.Random {
			views = append(views, in.View)
		}
	}
	return views
}

// elements returns how many points of a view are not broadcast from others.
func elements(v expr.View, shape []int) int {
	count := 1
	for axis, size := range shape {
		if v.Strides[axis] != 0 {
			count *= size
		}
	}
	return count
}

// tileTranspose helps an input that is contiguous along another axis than the last. It cuts
// the last axis into short runs, and puts that other axis just outside them, so that a wave
// covers a patch that is some elements long in both directions.
func tileTranspose(k expr.Kernel) expr.Kernel {
	last, across := len(k.Shape)-1, -1
	for _, v := range tensorInputs(k) {
		if v.Strides[last] > 1 && elements(v, k.Shape) == k.Points() {
			across = max(across, slices.Index(v.Strides, 1))
		}
	}
	if across < 0 || len(k.Shape) == expr.MaxRank {
		return k
	}
	run := k.Shape[last]
	for _, length := range []int{16, 8, 12, 20, 28, 14, 10, 9, 15, 7, 11, 13, 4, 6, 5} { // the best first
		if run%length == 0 {
			run = length
			break
		}
	}
	reorder := func(old []int, outer, inner int) []int {
		return slices.Concat(old[:across], old[across+1:last], []int{outer, old[across], inner})
	}
	return withAxes(k, reorder(k.Shape, k.Shape[last]/run, run), func(old []int) []int {
		return reorder(old, run*old[last], old[last])
	}).Simplify()
}

// widestPack returns how many points along the last axis a thread can take at once.
func (a *arrangement) widestPack() int {
	const mostOperands = 12 // whose packs fit the registers
	last := len(a.Shape) - 1
	width := min(packBytes/a.Type.Size(), a.Shape[last])
	if width == 3 || a.Shape[last]%width != 0 || len(a.operands) > mostOperands {
		return 1
	}
	splitsPack := func(step int) bool { return step%width != 0 }
	for i, o := range a.operands {
		scatters := i >= len(a.Inputs) && o.reduction == expr.None && o.Strides[last] != 1
		straddles := splitsPack(o.Offset) || slices.ContainsFunc(o.Strides[:last], splitsPack)
		if scatters || o.access != random && o.Strides[last] == 1 && straddles {
			return 1
		}
	}
	return width
}

// divideAxes chooses the loop's axes. Those of a reduction are given. Any other kernel has all
// its axes in the loop, unless it has no packs to share the cost of finding a broadcast input.
// Then it loops only over the first axis, if such an input is invariant along it.
func (a *arrangement) divideAxes() {
	reduced := a.Reduced()
	firstOnly := a.width == 1 && a.Shape[0] >= 4 && a.Points()/a.Shape[0] >= threads &&
		slices.ContainsFunc(tensorInputs(a.Kernel), func(v expr.View) bool { return v.Strides[0] == 0 })
	for axis := len(a.Shape) - 1; axis >= 0; axis-- {
		if reduced[axis] || !a.reduces && (axis == 0 || !firstOnly) {
			a.loop = append(a.loop, axis)
		} else {
			a.kept = append(a.kept, axis)
		}
	}
}

// classify fills in how an operand is reached.
func (a *arrangement) classify(o *operand) {
	o.layout = slices.IndexFunc(a.layouts, func(strides []int) bool { return slices.Equal(strides, o.Strides) })
	if o.layout < 0 {
		o.layout, a.layouts = len(a.layouts), append(a.layouts, o.Strides)
	}
	o.invariant = !slices.ContainsFunc(a.loop, func(axis int) bool { return o.Strides[axis] != 0 })
	switch stride := o.Strides[len(a.Shape)-1]; {
	case o.access == random:
	case a.width == 1 || stride == 0:
		o.access = single
	case stride == 1:
		o.access = packed
	default:
		o.access = strided
	}
}

// batchPacks returns how many packs a thread takes at once: enough loads to hide the memory's
// latency, unless the code is so long that copies of it would only slow the compiler.
func (a *arrangement) batchPacks() int {
	const mostInstructions, mostValues = 640, 48
	streams, values := 0, 0
	for i, o := range a.operands {
		if !o.invariant && (o.access != single || a.width == 1) {
			values++
			if i < len(a.Inputs) {
				streams++
			}
		}
	}
	instructions := 0
	for _, in := range a.Code {
		instructions += cost(in.Op) * a.Type.Size() / 4
	}
	packs := 1
	for packs*a.width < 8 && (packs*a.width*a.Type.Size()*streams < batchBytes || packs*a.width < 4) {
		if points := 2 * packs * a.width; points*instructions > mostInstructions || points*values > mostValues {
			break
		}
		packs *= 2
	}
	return packs
}

// cost is roughly how many machine instructions an operator takes in float32.
func cost(op expr.Op) int {
	switch op {
	case expr.Load, expr.Const, expr.Scalar:
		return 0
	case expr.Div, expr.Sqrt, expr.Exp, expr.Sigmoid:
		return 12
	case expr.Expm1, expr.Log, expr.Log1p, expr.Tanh, expr.Erf:
		return 30
	case expr.Pow, expr.Sin, expr.Cos:
		return 150
	}
	return 1
}

// size returns an axis's length in packs.
func (a *arrangement) size(axis int) int {
	if axis == len(a.Shape)-1 {
		return a.Shape[axis] / a.width
	}
	return a.Shape[axis]
}

// packs returns how many packs some axes hold.
func (a *arrangement) packs(axes []int) int {
	count := 1
	for _, axis := range axes {
		count *= a.size(axis)
	}
	return count
}

// keepsLast reports whether packs lie along a kept axis.
func (a *arrangement) keepsLast() bool { return slices.Contains(a.kept, len(a.Shape)-1) }

// columns returns how many totals a thread has for each reduction.
func (a *arrangement) columns() int {
	if a.keepsLast() {
		return a.width
	}
	return 1
}

// ranks returns how many kept and loop axes the program has. They are rounded up, so that
// an axis that merges or vanishes at some sizes seldom makes another program.
func (a *arrangement) ranks() (kept, loop int) {
	roundUp := func(axes []int, ranks ...int) int {
		return ranks[slices.IndexFunc(ranks, func(rank int) bool { return rank >= len(axes) })]
	}
	if a.reduces {
		return roundUp(a.kept, 2, expr.MaxRank), roundUp(a.loop, 2, 4, expr.MaxRank)
	}
	return roundUp(a.kept, 0, 2, expr.MaxRank), roundUp(a.loop, 1, 3, 5, expr.MaxRank)
}
