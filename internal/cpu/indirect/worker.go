package indirect

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/driver"
)

// worker is a run's arguments, and in each thread's copy its scratch memory.
type worker[T conv.Float] struct {
	*plan[T]
	*cutting
	t         stencil.Tensors[T]
	finisher  driver.Finisher
	low, high T
	clamps    bool // whether the kernel clamps the sums to low and high, in place of a finisher
	// In a chain the source and the result may be windows: scratch arrays that hold the tensor from these pixels on.
	firstSource, firstResult       int
	sourceIsWindow, resultIsWindow bool

	sums, bias    []T // if the plan is ragged
	activation    simd.Activation[T]
	pixels, spare []simd.Pair
	overlapping   []simd.Pair // the columns of a unit whose last vector overlaps
	later         *simd.Lookahead
	// The unit's pixels are listed by regions, or else are rows that start at an origin in the source.
	listed, rows []simd.Pair
	origin       int
	done         int // units, by this thread
}

// unit is a slab of the result, in some channels of each of some groups.
type unit struct {
	slab           grid.Slab
	pixel          int // the slab's first, counted through the batch
	group, groups  int
	first, results int
}

func (w *worker[T]) unitAt(i int) unit {
	slab, column := i/w.cutting.columns()%w.slabs.Count(), i%w.cutting.columns()
	if w.byChannels {
		slab, column = i%w.slabs.Count(), i/w.slabs.Count()%w.cutting.columns()
	}
	return w.unitOf(w.slabs.At(slab), column)
}

func (w *worker[T]) unitOf(slab grid.Slab, column int) unit {
	u := unit{slab: slab}
	u.pixel = u.slab.Image*w.Result.Volume() + grid.IndexOf(u.slab.Origin, w.Result)
	u.group, u.groups = w.cutting.groups.At(column / w.cutting.channels.Count)
	u.first, u.results = w.cutting.channels.At(column % w.cutting.channels.Count)
	if w.overlaps() && w.width()-u.first-u.results < w.k.Lanes {
		u.results = w.width() - u.first // the last block has the channels that fill no vector
	}
	return u
}

func (w worker[T]) Work(tiles work.Tiles[T], thread *work.Thread) {
	w.attach(&tiles, thread)
	for i := range thread.Units {
		w.do(w.unitAt(i), w.unitAt(i+1))
	}
}

// attach gives the worker a thread's scratch memory.
func (w *worker[T]) attach(tiles *work.Tiles[T], thread *work.Thread) {
	// A region has a header, and at least one pixel.
	listed, columns := 2*w.slabs.Full().Cells(), len(w.plan.columns)
	thread.Pairs = slices.Grow(thread.Pairs[:0], listed+columns+w.termBlocks.Size)
	rest := thread.Pairs[listed:listed]
	w.pixels, w.overlapping, w.spare = thread.Pairs[:0:listed], rest[:0:columns], rest[columns:columns]
	w.bias, w.sums, w.later = tiles[0], tiles[2], &thread.Later
	// The activation points into scratch memory, since pointers to w's own fields would put w on the heap.
	numbers := tiles[1]
	numbers[0], numbers[1], numbers[2] = T(w.Slope), w.low, w.high
	if w.Rectify {
		w.activation.Slope = &numbers[0]
	}
	if w.clamps {
		w.activation.Bounds = (*[2]T)(numbers[1:])
	}
}

func (w *worker[T]) do(u, next unit) {
	channels := w.blocking.channels()
	block := driver.Block{
		Pixel: u.pixel, Pixels: u.slab.Cells(), Channel: u.group*w.Results + u.first, Channels: u.groups * u.results,
	}
	result, pitch := w.t.Result[(block.Pixel-w.firstResult)*channels+block.Channel:], w.pitch
	if w.flat {
		w.origin, w.listed = (u.pixel-w.firstSource)*w.Groups*w.Sources, nil
		w.rows = w.flatRows[:u.slab.Cells()]
	} else {
		w.origin, w.listed = 0, w.listPixels(w.pixels, u.slab, w.firstSource, pitch)
	}
	for i := range u.groups {
		var bias []T
		if w.Bias {
			bias = w.t.Biases[block.Channel+i*w.Results:][:u.results]
		}
		switch {
		case w.depthwise():
			w.sumChannels(result, bias, u)
		case w.ragged():
			if w.Bias {
				clear(w.bias[copy(w.bias, bias):])
				bias = w.bias
			}
			w.sumGroup(w.sums, bias, u, u.group+i, next)
			w.k.Copy(simd.Rows[T]{
				Dst: result[i*w.Results:], Src: w.sums, DstStride: channels, SrcStride: pitch,
				Count: block.Pixels, Width: u.results,
			})
		default:
			w.sumGroup(result[i*w.Results:], bias, u, u.group+i, next)
		}
	}
	if w.finisher != nil {
		if w.resultIsWindow {
			block.Window, block.First = driver.HostBuffer(w.t.Result), w.firstResult
		}
		w.finisher.Finish(block)
	}
	w.done++
}

// sumGroup computes a unit's channels of one group.
func (w *worker[T]) sumGroup(sums, bias []T, u unit, group int, next unit) {
	vectors, terms := conv.CeilDiv(u.results, w.k.Lanes), w.k.Terms(w.mode)
	c := simd.Contraction[T]{
		A: w.t.Source[w.origin+group*w.Sources:], C: sums, Columns: w.plan.columns[:vectors],
		Mode: w.mode, Later: w.later,
	}
	if w.overlaps() && u.results%w.k.Lanes != 0 {
		c.Columns = append(w.overlapping, c.Columns...)
		c.Columns[vectors-1][1] = u.results - w.k.Lanes
	}
	for block := range w.termBlocks.Count {
		first, count := w.termBlocks.At(block)
		w.later.Reset()
		if w.done == 0 && block == 0 && group == u.group {
			w.expectFilter(u, group, 0, w.k.Panel)
		}
		switch {
		case block+1 < w.termBlocks.Count:
			w.expectFilter(u, group, block+1, 0)
			w.expectSource(u, group, block+1)
		case group+1 < u.group+u.groups:
			w.expectFilter(u, group+1, 0, 0)
		default:
			if next.first != u.first || next.group != u.group || w.termBlocks.Count > 1 {
				w.expectFilter(next, next.group, 0, 0)
			}
			if next.pixel != u.pixel {
				w.expectSource(next, next.group, 0)
			}
		}
		w.later.Within(u.slab.Cells() * vectors * count)
		c.B = w.t.Packed[w.stripAt(group, block, u.first/w.k.Lanes):]
		w.contract(&c, span{first / terms, (first + count) / terms}, bias)
	}
}

// expectFilter queues the prefetching of a block of the filter from some vector on, unless it should be in the cache.
func (w *worker[T]) expectFilter(u unit, group, block, vector int) {
	vectors := conv.CeilDiv(u.results, w.k.Lanes) - vector
	cached := w.done >= w.cutting.columns() && !w.byChannels && cost.BytesOf[T](w.packedLen()) <= cost.Level2/4
	if vectors > 0 && !cached {
		strips := w.t.Packed[w.stripAt(group, block, u.first/w.k.Lanes+vector):][:vectors*w.stripLen()]
		simd.Expect(w.later, strips, 1, len(strips), len(strips))
	}
}

// expectSource queues the prefetching of a block of a 1×1 layer's source, which another core may have written.
func (w *worker[T]) expectSource(u unit, group, block int) {
	if !w.flat || w.sourceIsWindow {
		return
	}
	first, count := w.termBlocks.At(block)
	channels := w.Groups * w.Sources
	simd.Expect(w.later, w.t.Source[u.pixel*channels+group*w.Sources+first:], u.slab.Cells(), count, channels)
}

// sumChannels computes a unit of a depthwise layer.
func (w *worker[T]) sumChannels(sums, bias []T, u unit) {
	from := func(channel, vectors int) {
		c := simd.Contraction[T]{
			A: w.t.Source[w.origin+u.first+channel:], B: w.t.Packed[u.first+channel:], C: sums[channel:],
			Columns: w.plan.columns[:vectors], Mode: w.mode,
		}
		w.contract(&c, span{0, len(w.steps)}, bias[min(channel, len(bias)):])
	}
	from(0, u.results/w.k.Lanes)
	if u.results%w.k.Lanes != 0 {
		from(u.results-w.k.Lanes, 1)
	}
}

// contract takes some of the steps, in each region of the unit.
func (w *worker[T]) contract(c *simd.Contraction[T], steps span, bias []T) {
	if w.listed == nil {
		c.Rows = w.rows
		w.contractRegion(c, w.regions[0], steps, bias)
	}
	for list := w.listed; len(list) > 0; {
		r, count := w.regions[list[0][0]], list[0][1]
		c.Rows, list = list[1:][:count], list[1+count:]
		w.contractRegion(c, r, steps, bias)
	}
}

// contractRegion starts a region's sums if these are its first steps.
func (w *worker[T]) contractRegion(c *simd.Contraction[T], r region, steps span, bias []T) {
	c.Steps = r.steps(w.steps, steps, w.spare)
	c.Activation = simd.Activation[T]{}
	if len(r) == 0 || r[len(r)-1].hi <= steps.hi {
		c.Activation = w.activation
	}
	switch {
	case len(c.Steps) > 0:
		c.Add, c.Bias = r[0].lo < steps.lo, nil
		if !c.Add {
			c.Bias = bias
		}
		w.k.Contract(c)
	case len(r) == 0 && steps.lo == 0:
		w.fill(c, bias)
	}
}

// fill gives the bias to pixels whose windows are all padding.
func (w *worker[T]) fill(c *simd.Contraction[T], bias []T) {
	width := c.Columns[len(c.Columns)-1][1] + w.k.Lanes // the last vector may overlap the one before
	for _, row := range c.Rows {
		sums := c.C[row[1]:][:width]
		clear(sums)
		for i := range min(len(sums), len(bias)) {
			sums[i] += bias[i]
		}
		for i, sum := range sums {
			sums[i] = c.Activation.Of(sum)
		}
	}
}
