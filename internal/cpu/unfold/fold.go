package unfold

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/work"
)

// side is the outputs of a slab or the taps of the filter: a box of points that lie a step apart in x.
// An element of the matrix is the element of x at the sum of a point of each.
type side struct{ extent, step conv.Axes }

// sides returns the side that goes down the matrix, and the one that goes along its rows.
func (c *blocking[T]) sides(b grid.Slab) (outer, inner side) {
	outputs, taps := side{b.Extent, c.Stride}, side{c.Filter, c.Dilation}
	if c.frames {
		return outputs, taps
	}
	return taps, outputs
}

const (
	// leastUnits is how many units a step should have for the threads to share.
	leastUnits = 16
	// mostPlanes bounds the planes of a unit. A plane is one channel of one image.
	mostPlanes = 32
)

// planes cuts a slab's planes into blocks, which stay in the cache and share the work of finding the padding.
func (c *blocking[T]) planes(b grid.Slab) grid.Blocks {
	const cached = 64 << 10
	all := c.C * b.Images
	return grid.Cut(all, min(cached/cost.BytesOf[T](c.In.Volume()), max(all/leastUnits, 4), mostPlanes), 1)
}

func (c *blocking[T]) movesVectors(inner side) bool {
	return inner.step[2] == 1 && inner.extent[2] >= c.k.Lanes
}

// tabulates reports whether the rows are so short that it pays to list their elements.
func (c *blocking[T]) tabulates(inner side) bool {
	const shortRow, longestList = 16, 4096
	return inner.extent[2] < shortRow && inner.extent.Volume() <= longestList && !c.movesVectors(inner)
}

// mover folds or unfolds a slab. A unit is a piece of a block of planes. Unfolding cuts the outer side
// into pieces, and folding cuts x into bands, so that no two units write the same element.
type mover[T conv.Float] struct {
	round[T]
	outer, inner side
	blocks       grid.Blocks
	origin       conv.Axes // the element of x at the first point of both sides
	reach        grid.Box  // of the slab in x
	pieces       int
	axis         int       // that the bands cut
	listed       conv.Axes // the extent of the box whose elements are in the thread's Pairs
}

func (r *round[T]) moveX() error {
	m := mover[T]{round: *r, blocks: r.planes(r.slab), reach: grid.Box{Hi: r.In}}
	m.outer, m.inner = r.sides(r.slab)
	for axis, size := range r.In {
		first := r.slab.Origin[axis]*r.Stride[axis] - r.Pad[axis]
		last := first + (r.slab.Extent[axis]-1)*r.Stride[axis] + (r.Filter[axis]-1)*r.Dilation[axis]
		m.origin[axis] = first
		if !r.wholeImages() {
			m.reach.Lo[axis], m.reach.Hi[axis] = min(max(first, 0), size), min(max(last+1, 0), size)
		}
	}
	m.pieces = conv.CeilDiv(leastUnits, m.blocks.Count)
	if r.Pass == conv.BackwardData {
		extent := m.reach.Extent()
		for m.axis < 2 && extent[m.axis] == 1 {
			m.axis++
		}
		m.pieces = max(min(m.pieces, extent[m.axis]), 1)
	}
	return work.Run(r.t.Limit, work.Job{Units: m.blocks.Count * m.pieces, Cycles: r.folding}, m)
}

// plane is where a plane starts in the matrices and in x.
type plane struct{ matrix, x, channel int }

func (m mover[T]) Work(_ work.Tiles[T], thread *work.Thread) {
	var storage [mostPlanes]plane
	for unit := range thread.Units {
		first, count := m.blocks.At(unit / m.pieces)
		planes := storage[:count]
		for i := range planes {
			planes[i] = m.planeAt(first + i)
		}
		if m.Pass == conv.BackwardData {
			m.fold(planes, unit%m.pieces, thread)
		} else {
			lo, hi := grid.Share(m.outer.extent.Volume(), unit%m.pieces, m.pieces)
			m.move(planes, lo, hi, grid.Box{Hi: m.In}, thread)
		}
	}
}

// planeAt numbers the planes so that neighbours lie side by side in a row of the matrix.
func (m *mover[T]) planeAt(i int) plane {
	rows, pitch := m.matrix()
	image, channel := i%m.slab.Images, i/m.slab.Images
	perOutput, perTap := 1, pitch
	if m.frames {
		image, channel = i/m.C, i%m.C
		perOutput, perTap = pitch, 1
	}
	channels := m.C / m.Groups
	return plane{
		matrix: channel/channels*rows*pitch + channel%channels*m.Filter.Volume()*perTap +
			image*m.slab.Extent.Volume()*perOutput,
		x: ((m.slab.Image+image)*m.C + channel) * m.In.Volume(), channel: channel,
	}
}

// fold adds to a band of some planes. A band of a whole image is contiguous, and is started and finished here.
func (m *mover[T]) fold(planes []plane, piece int, thread *work.Thread) {
	band := m.reach
	lo, hi := grid.Share(band.Extent()[m.axis], piece, m.pieces)
	band.Lo[m.axis], band.Hi[m.axis] = band.Lo[m.axis]+lo, band.Lo[m.axis]+hi
	if !m.wholeImages() {
		m.move(planes, 0, m.outer.extent.Volume(), band, thread)
		return
	}
	start, length := grid.IndexOf(band.Lo, m.In), band.Extent().Volume()
	for _, p := range planes {
		clear(m.x[p.x+start:][:length])
	}
	m.move(planes, 0, m.outer.extent.Volume(), band, thread)
	for _, p := range planes {
		m.t.Finish(m.k, m.x[p.x+start:][:length], p.channel)
	}
}

// move folds or unfolds a range of the outer side's points, as far as they meet a band of x.
func (m *mover[T]) move(planes []plane, lo, hi int, band grid.Box, thread *work.Thread) {
	_, pitch := m.matrix()
	size, volume := band.Extent(), m.inner.extent.Volume()
	for row := lo; row < hi; row++ {
		var first, inBand conv.Axes
		for axis, i := range grid.PointAt(row, m.outer.extent) {
			first[axis] = m.origin[axis] + i*m.outer.step[axis]
			inBand[axis] = first[axis] - band.Lo[axis]
		}
		valid, matrix := grid.Inside(inBand, m.inner.step, m.inner.extent, size), m.matrices[row*pitch:]
		extent := valid.Extent()
		if m.Pass != conv.BackwardData && extent != m.inner.extent {
			for _, p := range planes {
				clear(matrix[p.matrix:][:volume])
			}
		}
		if extent.Volume() == 0 {
			continue
		}
		matrix = matrix[grid.IndexOf(valid.Lo, m.inner.extent):]
		x := m.x[grid.IndexOf(first, m.In)+grid.IndexOf(grid.Scaled(valid.Lo, m.inner.step), m.In):]
		if !m.tabulates(m.inner) {
			m.moveRows(planes, matrix, x, extent)
			continue
		}
		if extent != m.listed {
			thread.Pairs, m.listed = m.appendElements(thread.Pairs[:0], extent), extent
		}
		m.moveElements(planes, matrix, x, thread.Pairs)
	}
}

// appendElements lists where each point of a box of the inner side is in the matrix and in x.
func (m *mover[T]) appendElements(list []simd.Pair, extent conv.Axes) []simd.Pair {
	step := m.inner.step
	for d := range extent[0] {
		for h := range extent[1] {
			matrix, x := (d*m.inner.extent[1]+h)*m.inner.extent[2], (d*step[0]*m.In[1]+h*step[1])*m.In[2]
			for w := range extent[2] {
				list = append(list, simd.Pair{matrix + w, x + w*step[2]})
			}
		}
	}
	return list
}

func (m *mover[T]) moveElements(planes []plane, matrix, x []T, elements []simd.Pair) {
	for _, p := range planes {
		if m.Pass == conv.BackwardData {
			addElements(x[p.x:], matrix[p.matrix:], elements)
		} else {
			copyElements(matrix[p.matrix:], x[p.x:], elements)
		}
	}
}

// The innermost loops are not inlined, since their callers would leave them no registers.
//
//go:noinline
func addElements[T conv.Float](x, matrix []T, elements []simd.Pair) {
	for i := range elements {
		x[elements[i][1]] += matrix[elements[i][0]]
	}
}

//go:noinline
func copyElements[T conv.Float](matrix, x []T, elements []simd.Pair) {
	for i := range elements {
		matrix[elements[i][0]] = x[elements[i][1]]
	}
}

func (m *mover[T]) moveRows(planes []plane, matrix, x []T, extent conv.Axes) {
	step := m.inner.step
	rows := simd.Rows[T]{DstStride: m.inner.extent[2], SrcStride: step[1] * m.In[2], Count: extent[1], Width: extent[2]}
	for _, p := range planes {
		for d := range extent[0] {
			rows.Dst = matrix[p.matrix+d*m.inner.extent[1]*m.inner.extent[2]:]
			rows.Src = x[p.x+d*step[0]*m.In[1]*m.In[2]:]
			switch {
			case m.Pass != conv.BackwardData:
				m.k.Gather(rows, step[2])
			case m.movesVectors(m.inner):
				m.k.Blend(reversed(rows), 1, 1)
			default:
				addSpread(reversed(rows), step[2])
			}
		}
	}
}

// addSpread adds each row to the elements that lie a step apart in the destination's.
func addSpread[T conv.Float](r simd.Rows[T], step int) {
	for row := range r.Count {
		addRow(r.Dst[row*r.DstStride:], r.Src[row*r.SrcStride:][:r.Width], step)
	}
}

//go:noinline
func addRow[T conv.Float](dst, src []T, step int) {
	at := 0
	for _, v := range src {
		dst[at] += v
		at += step
	}
}
