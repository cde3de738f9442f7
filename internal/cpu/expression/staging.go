package expression

import (
	"slices"

	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/expr"
)

// loop is one axis of a copy, with its strides in the destination and in the source.
type loop struct{ size, dst, src int }

// leastTransposed is the shortest run of contiguous elements that simd's transpose is quick on.
const leastTransposed = 4

// loops appends the axes of a copy from an operand's part of the block to scratch memory. They are as few as
// can be, but at least two.
func (w *worker[T]) loops(loops []loop, p *pass[T], o *operand[T]) []loop {
	packed := 1
	add := func(size, stride int) {
		last := len(loops) - 1
		switch {
		case size == 1:
		case last >= 0 && stride == loops[last].size*loops[last].src:
			loops[last].size *= size
		default:
			loops = append(loops, loop{size, packed, stride})
		}
		packed *= size
	}
	for axis := p.last; axis >= p.first; axis-- {
		add(w.size[axis], o.Strides[axis])
	}
	if o.access == staged && o.rowStride != 0 {
		add(w.size[p.rowAxis], o.rowStride)
	}
	for len(loops) < 2 {
		loops = append(loops, loop{1, packed, 1})
	}
	return loops // the innermost first
}

// each calls do at every turn of some loops, in the order of scratch memory.
func each(loops []loop, dst, src int, do func(dst, src int)) {
	if len(loops) == 0 {
		do(dst, src)
		return
	}
	outer := loops[len(loops)-1]
	for i := range outer.size {
		each(loops[:len(loops)-1], dst+i*outer.dst, src+i*outer.src, do)
	}
}

func (w *worker[T]) gather(c *call[T], input int) {
	p, o := c.pass, &c.pass.operands[input]
	var memory [expr.MaxRank]loop
	loops := w.loops(memory[:0], p, o)
	inner, outer, buffer := loops[0], loops[1], c.buffers[o.buffer]
	switch {
	case o.random:
		each(loops[1:], o.scratch, w.starts[input], func(dst, src int) {
			p.kernels.Random(&w.generator, w.scratch[dst:], inner.size, c.keys[o.buffer], src, inner.src)
		})
	case inner.src == 0:
		each(loops[2:], o.scratch, w.starts[input], func(dst, src int) {
			p.kernels.Repeat(w.scratch[dst:], buffer[src:], outer.src, outer.size, inner.size)
		})
	default:
		w.move(p.kernels, w.scratch[o.scratch:], buffer[w.starts[input]:], loops)
	}
}

func (w *worker[T]) scatter(c *call[T], output int) {
	p, o := c.pass, &c.pass.operands[output]
	var memory [expr.MaxRank]loop
	loops := w.loops(memory[:0], p, o)
	for i, l := range loops {
		loops[i].dst, loops[i].src = l.src, l.dst
	}
	w.move(p.kernels, c.buffers[o.buffer][w.starts[output]:], w.scratch[o.scratch:], loops)
}

// move copies between two arrays, one of which is contiguous in the innermost loop.
func (w *worker[T]) move(k *simd.Kernels[T], dst, src []T, loops []loop) {
	inner := loops[0]
	other := 1 + slices.IndexFunc(loops[1:], func(l loop) bool {
		return l.size >= leastTransposed && (l.dst == 1 || l.src == 1)
	})
	if inner.dst != inner.src && other > 0 {
		loops[1], loops[other] = loops[other], loops[1]
		w.transpose(k, dst, src, loops)
		return
	}
	outer := loops[1]
	each(loops[2:], 0, 0, func(to, from int) {
		rows := simd.Rows[T]{
			Dst: dst[to:], Src: src[from:], DstStride: outer.dst, SrcStride: outer.src,
			Count: outer.size, Width: inner.size,
		}
		if inner.dst == 1 {
			k.Gather(rows, inner.src)
		} else {
			k.Scatter(rows, inner.dst)
		}
	})
}

// transpose is move where the destination is contiguous in one of the first two loops, and the source in the other.
func (w *worker[T]) transpose(k *simd.Kernels[T], dst, src []T, loops []loop) {
	written, read := loops[0], loops[1]
	if written.dst != 1 {
		written, read = read, written
	}
	list := func(which, count, stride int) []int {
		rows := slices.Grow(w.rowLists[which][:0], count)[:count]
		for i := range rows {
			rows[i] = i * stride
		}
		w.rowLists[which] = rows
		return rows
	}
	dstRows, srcRows := list(0, read.size, read.dst), list(1, written.size, written.src)
	each(loops[2:], 0, 0, func(to, from int) { k.Transpose(dst[to:], dstRows, src[from:], srcRows) })
}
