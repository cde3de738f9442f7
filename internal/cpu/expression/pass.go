package expression

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/expr"
)

// pass is a kernel that is ready to run, block by block.
//
// The interpreter's table has an entry for each operand, and then one for each of the places.
type pass[T conv.Float] struct {
	kernels *simd.Kernels[T]
	layout
	shape, pieces []int // on each axis
	operands      []operand[T]
	inputs        int // how many of those are read

	program, careful simd.Program  // with a tail, and with a carefulTail
	division         *simd.Program // which may be nil
	constants        []T

	places    []place
	maskPlace int // for the lanes of a tail that are inside the row
	scratch   int // elements

	blocks, blocksPerTask int
}

// operand is a tensor as a pass sees it.
type operand[T conv.Float] struct {
	tensor
	access    access
	steps     []int // from block to block, on each axis
	rowStride int
	ahead     int // how many elements ahead to prefetch, or 0
	scratch   int // where it is staged or totalled

	total    int // the place of a folded reduction's vector
	identity T   // what a reduction starts from
}

// place is an entry of the table that is the same for all blocks.
type place struct {
	kind    nodeKind
	index   int // of a constant or a scalar
	scratch int // where anything but a constant is
}

const (
	// A pass of under sharedCycles wakes no thread. Longer ones are cut into tasks of about taskCycles.
	sharedCycles, taskCycles = 30_000, 8_000
	// Inputs are prefetched if they are too large for the second-level cache.
	leastPrefetched, prefetchDistance = 1 << 18, 768
)

func newPass[T conv.Float](kernels *simd.Kernels[T], k *kernel, g *graph[T], l layout) *pass[T] {
	p := &pass[T]{kernels: kernels, layout: l, shape: k.shape, inputs: len(k.inputs)}
	for axis, size := range k.shape {
		p.pieces = append(p.pieces, conv.CeilDiv(size, l.block[axis]))
	}
	p.blocks = product(p.pieces)
	p.blocksPerTask = p.blocks
	if l.cycles >= sharedCycles {
		p.blocksPerTask = max(p.blocks/int(l.cycles/taskCycles), 1)
	}

	p.operands = make([]operand[T], len(k.inputs)+len(k.outputs))
	for i, in := range k.inputs {
		p.operands[i] = p.newOperand(in, l.inputAccess(in, k.shape))
		if o := &p.operands[i]; o.access == inPlace && product(k.only(in.varies())) >= leastPrefetched {
			o.ahead = prefetchDistance
			if l.columns() < min(o.rowStride, 4*prefetchDistance) {
				o.ahead = o.rowStride
			}
		}
	}
	for i, out := range k.outputs {
		*p.output(i) = p.newOperand(out.tensor, l.outputAccess(out, k.shape))
		if out.reduction == expr.Greatest {
			p.output(i).identity = T(math.Inf(-1))
		}
	}
	if l.along {
		p.maskPlace = p.scratchPlace(0)
	}

	a := assembler[T]{graph: g, pass: p, kernel: k}
	whole := a.assemble(body)
	strip := kernels.Strip()
	if l.columns()%strip == 0 && product(k.shape[l.first:l.last+1])%strip == 0 {
		p.program = a.program(whole, nil)
	} else {
		p.program, p.careful = a.program(whole, a.assemble(tail)), a.program(whole, a.assemble(carefulTail))
	}
	p.division, p.constants = a.division(), g.constants
	return p
}

func (p *pass[T]) output(i int) *operand[T] { return &p.operands[p.inputs+i] }

func (p *pass[T]) newOperand(t tensor, a access) operand[T] {
	o := operand[T]{tensor: t, access: a, rowStride: p.rowStride(t), steps: make([]int, len(p.shape))}
	for axis, stride := range t.Strides {
		o.steps[axis] = stride * p.block[axis]
	}
	if a == folded || a == totalled {
		// A block leaves one result on this axis.
		o.steps[p.summedAxis()] = t.Strides[p.summedAxis()]
	}
	// The interpreter works on whole strips, so it may go that far past the last row.
	strip := p.kernels.Strip()
	switch {
	case a == folded:
		o.total = p.scratchPlace(2 * p.kernels.Lanes) // with space for what Repeat overwrites
		o.scratch = p.places[len(p.places)-1].scratch
	case a == totalled || a == staged && o.rowStride == 0:
		o.scratch = p.reserve(p.columns() + strip)
	case a == staged:
		o.scratch = p.reserve(p.rows()*p.columns() + strip)
	}
	return o
}

// reserve returns where some elements of scratch memory start.
func (p *pass[T]) reserve(elements int) int {
	start := p.scratch
	p.scratch += roundUp(elements, lineElements)
	return start
}

// These return a place in the table.

func (p *pass[T]) scratchPlace(elements int) int {
	p.places = append(p.places, place{kind: scratchNode, scratch: p.reserve(elements)})
	return len(p.operands) + len(p.places) - 1
}

func (p *pass[T]) constantPlace(index int) int { return p.sharedPlace(constantNode, index, 0) }
func (p *pass[T]) scalarPlace(index int) int   { return p.sharedPlace(scalarNode, index, 1) }

func (p *pass[T]) sharedPlace(kind nodeKind, index, elements int) int {
	for i, known := range p.places {
		if known.kind == kind && known.index == index {
			return len(p.operands) + i
		}
	}
	p.places = append(p.places, place{kind: kind, index: index, scratch: p.reserve(elements)})
	return len(p.operands) + len(p.places) - 1
}
