package nn

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/window"
)

// Averages returns the mean of each window of x, which is [N, C, spatial...]. A window's sum is divided by the
// number of its elements that are in the tensor, or in the counted padding before and after it: zeros, to leave
// padding out. A window with no such element gives 0.
func Averages(x *ir.Value, p window.Problem, before, after conv.Axes) *ir.Value {
	counted, unused := p, 5-len(x.Shape)
	for a := range p.In {
		counted.In[a], counted.Pad[a] = before[a]+p.In[a]+after[a], p.Pad[a]-before[a]
	}
	windows := make([][]run, len(x.Shape))
	for a := unused; a < len(p.Out); a++ {
		runs := make([]run, p.Out[a])
		for o := range runs {
			first, end := p.Inside(a, o)
			firstCounted, endCounted := counted.Inside(a, o)
			runs[o] = run{
				start: o*p.Stride[a] - p.Pad[a] + first*p.Dilation[a], count: max(end-first, 0), step: p.Dilation[a],
				weight: 1 / float64(max(endCounted-firstCounted, 1)),
			}
		}
		windows[2+a-unused] = runs
	}
	return sumWindows(x, windows)
}

// AdaptiveAverages is PyTorch's adaptive average pooling of the last axes, to the given sizes.
func AdaptiveAverages(x *ir.Value, sizes []int) *ir.Value {
	windows := make([][]run, len(x.Shape)-len(sizes))
	for _, out := range sizes {
		runs, in := make([]run, out), x.Shape[len(windows)]
		for o := range runs {
			start, end := o*in/out, conv.CeilDiv((o+1)*in, out)
			runs[o] = run{start, end - start, 1, 1 / float64(end-start)}
		}
		windows = append(windows, runs)
	}
	return sumWindows(x, windows)
}

// run is a weight times the sum of count elements, a step apart.
type run struct {
	start, count, step int
	weight             float64
}

// sumWindows replaces each axis that has runs with their sums.
func sumWindows(x *ir.Value, windows [][]run) *ir.Value {
	shape, tiled := slices.Clone(x.Shape), slices.Clone(x.Shape)
	var tiles, within []int
	for axis, runs := range windows {
		if runs != nil {
			shape[axis] = len(runs)
		}
		if !areTiles(runs) {
			tiles = append(tiles, x.Shape[axis])
			continue
		}
		// Unlike a table, a mean fuses with the arithmetic that comes before it.
		x, tiled[axis] = x.Slice(axis, 0, len(runs)*runs[0].count, 1), len(runs)
		tiles, within = append(tiles, len(runs), runs[0].count), append(within, len(tiles)+1)
	}
	x = x.Reshape(tiles...).Reduce(expr.Mean, within...).Reshape(tiled...)
	return eachAxis(x, shape, func(x *ir.Value, axis int) *ir.Value {
		if windows[axis] == nil || areTiles(windows[axis]) {
			return x
		}
		return sumRuns(x, axis, windows[axis])
	})
}

// areTiles reports whether runs are means of one length, side by side from the start of their axis.
func areTiles(runs []run) bool {
	for i, r := range runs {
		if count := runs[0].count; r != (run{i * count, count, 1, 1 / float64(count)}) {
			return false
		}
	}
	return len(runs) > 0
}

// sumRuns sums runs along an axis. Where they overlap much, a table of their elements would be far longer
// than the axis. So blocks of elements are summed once, and a run is its two ends and a shorter run of blocks.
func sumRuns(x *ir.Value, axis int, runs []run) *ir.Value {
	const block = 8
	total := 0
	for _, r := range runs {
		total += r.count
	}
	if total <= 4*block*max(len(runs), x.Shape[axis]) || runs[0].step > 1 {
		return x.Resample(axis, tapsOf(runs))
	}
	blocks, middles := make([]run, x.Shape[axis]/block), make([]run, len(runs))
	for i := range blocks {
		blocks[i] = run{i * block, block, 1, 1}
	}
	ends := make([][]ir.Tap, len(runs))
	for i, r := range runs {
		first := conv.CeilDiv(r.start, block)
		middles[i] = run{first, max((r.start+r.count)/block-first, 0), 1, r.weight}
		head := min(first*block-r.start, r.count)
		tail := r.count - head - middles[i].count*block
		ends[i] = run{r.start, head, 1, r.weight}.appendTo(make([]ir.Tap, 0, head+tail))
		ends[i] = run{r.start + r.count - tail, tail, 1, r.weight}.appendTo(ends[i])
	}
	return x.Resample(axis, ends).Add(sumRuns(x.Resample(axis, tapsOf(blocks)), axis, middles))
}

func tapsOf(runs []run) [][]ir.Tap {
	rows := make([][]ir.Tap, len(runs))
	for i, r := range runs {
		rows[i] = r.appendTo(make([]ir.Tap, 0, r.count))
	}
	return rows
}

func (r run) appendTo(taps []ir.Tap) []ir.Tap {
	for i := range r.count {
		taps = append(taps, ir.Tap{Index: r.start + i*r.step, Weight: r.weight})
	}
	return taps
}
