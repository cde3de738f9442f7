package importer

import (
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/findconv/findconv/internal/window"
)

func init() {
	register(map[string]operator{
		"MaxPool": maxPool, "AveragePool": averagePool, "LpPool": lpPool,
		"GlobalMaxPool": func(n *node) *ir.Value { return greatest(n.in(0), span(2, len(n.in(0).Shape))...) },
		"GlobalAveragePool": func(n *node) *ir.Value {
			return n.float(0).Reduce(expr.Mean, span(2, len(n.in(0).Shape))...)
		},
		"GlobalLpPool": func(n *node) *ir.Value {
			return n.pNorm(func(x *ir.Value) *ir.Value { return sum(x, span(2, len(x.Shape))...) })
		},
	})
}

// axisWindow is how a pooling slides along one axis.
type axisWindow struct {
	in, out                int
	size, stride, dilation int
	start, end             int // the padding
}

// at returns the input that a window's tap meets, which may be padding.
func (w axisWindow) at(output, tap int) int { return output*w.stride - w.start + tap*w.dilation }

// tapsWithin returns the range of a window's taps that meet the inputs from low up to high.
func (w axisWindow) tapsWithin(output, low, high int) (first, end int) {
	count := func(bound int) int { return min(conv.CeilDiv(max(bound-w.at(output, 0), 0), w.dilation), w.size) }
	return count(low), count(high)
}

func (n *node) windows(x *ir.Value) []axisWindow {
	rank := spatialRank(x)
	require(len(n.attribute("kernel_shape").Ints) > 0, "it has no kernel_shape")
	sizes := n.perAxis("kernel_shape", rank, 1)
	strides, dilations := n.perAxis("strides", rank, 1), n.perAxis("dilations", rank, 1)
	starts, ends := n.pads(rank)
	require(min(slices.Min(starts), slices.Min(ends)) >= 0 && max(slices.Max(starts), slices.Max(ends)) < 1<<24,
		"the pads %v and %v are negative or too large", starts, ends)
	windows := make([]axisWindow, rank)
	for i := range windows {
		w := axisWindow{
			in: x.Shape[2+i], size: sizes[i], stride: strides[i], dilation: dilations[i],
			start: starts[i], end: ends[i],
		}
		reach := (w.size-1)*w.dilation + 1
		if rule := n.autoPad(); rule != conv.ExplicitPad {
			total := max((conv.CeilDiv(w.in, w.stride)-1)*w.stride+reach-w.in, 0)
			w.start, w.end = total/2, total-total/2
			if rule == conv.SameLower {
				w.start, w.end = w.end, w.start
			}
		}
		travel := w.start + w.in + w.end - reach
		if n.flag("ceil_mode", false) {
			travel += w.stride - 1
		}
		require(travel >= 0, "the window %v is larger than the padded input %v", sizes, x.Shape)
		w.out = travel/w.stride + 1
		if n.flag("ceil_mode", false) && w.at(w.out-1, 0) >= w.in { // no window starts in the padding at the end
			w.out--
		}
		windows[i] = w
	}
	return windows
}

// taps lists each window's inputs. They share a weight, which depends on the window and on how many they are.
func (n *node) taps(w axisWindow, weight func(output, count int) float64) [][]ir.Tap {
	n.spend(w.out)
	n.spend(w.out * min(w.size, w.in))
	rows := make([][]ir.Tap, w.out)
	for o := range rows {
		first, end := w.tapsWithin(o, 0, w.in)
		for tap := first; tap < end; tap++ {
			rows[o] = append(rows[o], ir.Tap{Index: w.at(o, tap), Weight: weight(o, end-first)})
		}
	}
	return rows
}

func averagePool(n *node) *ir.Value {
	x := n.float(0)
	for i, w := range n.windows(x) {
		x = n.resample(x, 2+i, n.taps(w, func(output, count int) float64 {
			if n.flag("count_include_pad", false) {
				first, end := w.tapsWithin(output, -w.start, w.in+w.end)
				count = end - first
			}
			return 1 / float64(count)
		}))
	}
	return x
}

func (n *node) resample(x *ir.Value, axis int, rows [][]ir.Tap) *ir.Value {
	if !slices.ContainsFunc(rows, func(row []ir.Tap) bool { return len(row) != 1 || row[0].Weight != 1 }) {
		return n.pick(x, axis, len(rows), func(i int) int { return rows[i][0].Index })
	}
	n.checkSize(withSize(x.Shape, axis, len(rows)))
	return x.Resample(axis, rows)
}

func lpPool(n *node) *ir.Value {
	return n.pNorm(func(x *ir.Value) *ir.Value {
		for i, w := range n.windows(x) {
			x = n.resample(x, 2+i, n.taps(w, func(int, int) float64 { return 1 }))
		}
		return x
	})
}

func (n *node) pNorm(add func(*ir.Value) *ir.Value) *ir.Value {
	x, p := n.float(0), float64(n.int("p", 2))
	total := add(ir.Apply(expr.Pow, x.Map(expr.Abs), x.Filled(p)))
	return ir.Apply(expr.Pow, total, total.Filled(1/p))
}

func maxPool(n *node) *ir.Value {
	x := n.in(0)
	windows, ones := n.windows(x), conv.Axes{1, 1, 1}
	p := window.Problem{Type: x.Type, N: x.Shape[0], C: x.Shape[1], In: ones, Window: ones, Stride: ones, Out: ones}
	p.Dilation = ones
	for i, w := range windows {
		axis := 3 - len(windows) + i
		p.In[axis], p.Out[axis], p.Pad[axis] = w.in, w.out, w.start
		p.Window[axis], p.Stride[axis], p.Dilation[axis] = w.size, w.stride, w.dilation
	}
	check(p.Check())
	pooled := nn.Maxima(x, p)
	if n.wants(1) {
		n.more = []Value{{file.Int64, n.placesOfMaxima(x, pooled.Shape, windows)}}
	}
	return pooled
}

// placesOfMaxima returns the index in x of each window's first maximum.
func (n *node) placesOfMaxima(x *ir.Value, shape []int, windows []axisWindow) *ir.Value {
	spatial, columnMajor := x.Shape[2:], n.flag("storage_order", false)
	var sizes []int
	for _, w := range windows {
		sizes = append(sizes, w.size)
	}
	rows, columns := ir.RowMajor(spatial).Strides, ir.RowMajor(spatial).Strides
	for axis := range spatial {
		if columnMajor {
			columns[axis] = ir.Size(spatial[:axis])
		}
	}
	outputs := ir.RowMajor(shape[2:]).Strides
	return n.onHost("MaxPool", conv.Float64, shape, []*ir.Value{x}, func(in []reader, i int) float64 {
		plane := i / ir.Size(shape[2:]) * ir.Size(spatial)
		best, place, tap := math.Inf(-1), -1, make([]int, len(sizes))
		for range ir.Size(sizes) {
			from, named, inside := plane, plane, true
			for axis, w := range windows {
				at := w.at(i/outputs[axis]%w.out, tap[axis])
				from, named, inside = from+at*rows[axis], named+at*columns[axis], inside && at >= 0 && at < w.in
			}
			if inside && (place < 0 || !(in[0](from) <= best) && !math.IsNaN(best)) {
				best, place = in[0](from), named
			}
			expr.Next(tap, sizes)
		}
		return float64(place)
	})
}
