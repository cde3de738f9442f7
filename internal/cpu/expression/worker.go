package expression

import (
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/parallel"
)

// call is the arguments of a run, and the pass that it has reached.
type call[T conv.Float] struct {
	buffers [][]T
	skipped []int // for each buffer, the index in its tensor at which it starts; empty if all start at 0
	scalars []float64
	keys    []uint64
	pass    *pass[T]
}

// worker is one thread's memory. That of the thread that calls Run also holds the call.
type worker[T conv.Float] struct {
	call  call[T]
	share func(tasks parallel.Tasks) // does some tasks of that call on any thread

	frame     simd.Frame
	scratch   []T
	masks     [2 * simd.MaxStrip]T // set, and then clear
	generator simd.Generator[T]
	rowLists  [2][]int // for a transpose

	// These describe the block being done.
	piece, size [expr.MaxRank]int
	starts      []int // of each operand, in its buffer
}

var workers [2]sync.Pool

func poolOf[T conv.Float]() *sync.Pool { return &workers[unsafe.Sizeof(T(0))/8] }

func takeWorker[T conv.Float]() *worker[T] {
	if w, ok := poolOf[T]().Get().(*worker[T]); ok {
		return w
	}
	w := new(worker[T])
	w.share = w.call.share
	for i := range simd.MaxStrip {
		w.masks[i] = simd.FromBits[T](math.MaxUint64)
	}
	return w
}

// release lets go of the caller's memory.
func (w *worker[T]) release() {
	w.call.reset()
	clear(w.frame.Table)
	poolOf[T]().Put(w)
}

func (c *call[T]) reset() {
	clear(c.buffers)
	*c = call[T]{buffers: c.buffers[:0], skipped: c.skipped[:0]}
}

func (w *worker[T]) run(limit parallel.Limit, p *pass[T]) error {
	w.call.pass = p
	if p.blocks > p.blocksPerTask {
		return parallel.Workers(limit, conv.CeilDiv(p.blocks, p.blocksPerTask), w.share)
	}
	w.begin(&w.call)
	w.doTask(&w.call, 0)
	return nil
}

func (c *call[T]) share(tasks parallel.Tasks) {
	w := takeWorker[T]()
	defer w.release()
	w.begin(c)
	for task := range tasks.All {
		w.doTask(c, task)
	}
}

// begin readies the worker for the blocks of a pass.
func (w *worker[T]) begin(c *call[T]) {
	p := c.pass
	if len(w.scratch) <= p.scratch {
		// So large an allocation starts a page, and so a cache line.
		w.scratch = make([]T, max(2*p.scratch, 1<<14))
	}
	entries := len(p.operands) + len(p.places)
	clear(w.frame.Table[min(entries, len(w.frame.Table)):])
	w.frame.Table = slices.Grow(w.frame.Table[:0], entries)[:entries]
	w.starts = slices.Grow(w.starts[:0], len(p.operands))[:len(p.operands)]
	for i, place := range p.places {
		memory := &w.scratch[place.scratch]
		switch place.kind {
		case constantNode:
			memory = &p.constants[place.index]
		case scalarNode:
			*memory = T(c.scalars[place.index])
		}
		w.frame.Table[len(p.operands)+i] = simd.Operand{Base: unsafe.Pointer(memory)}
	}
	for i := p.inputs; i < len(p.operands); i++ {
		if o := &p.operands[i]; o.access == folded {
			p.kernels.Repeat(w.scratch[o.scratch:], unsafe.Slice(&o.identity, 1), 0, 1, p.kernels.Lanes)
		}
	}
}

func (w *worker[T]) doTask(c *call[T], task int) {
	p := c.pass
	first, piece := task*p.blocksPerTask, w.piece[:len(p.pieces)]
	clear(piece)
	for axis, rest := len(piece)-1, first; rest > 0; axis-- {
		piece[axis], rest = rest%p.pieces[axis], rest/p.pieces[axis]
	}
	for range min(p.blocksPerTask, p.blocks-first) {
		w.doBlock(c)
		expr.Next(piece, p.pieces)
	}
}

func (w *worker[T]) doBlock(c *call[T]) {
	p := c.pass
	for axis, size := range p.block {
		w.size[axis] = min(size, p.shape[axis]-w.piece[axis]*size)
	}
	rows := 1
	if p.rowAxis != noRows {
		rows = w.size[p.rowAxis]
	}
	w.interpret(c, rows, product(w.size[p.first:p.last+1]))
}

// interpret runs the pass on the block that starts at the worker's piece.
func (w *worker[T]) interpret(c *call[T], rows, columns int) {
	p := c.pass
	strip := p.kernels.Strip()
	left, reach := columns&(strip-1), (columns+strip-1)&-strip

	program, unstages := &p.program, false
	for i := range p.operands {
		o := &p.operands[i]
		start := o.Offset
		for axis, step := range o.steps {
			start += w.piece[axis] * step
		}
		if len(c.skipped) > 0 {
			start -= c.skipped[o.buffer]
		}
		w.starts[i] = start
		buffer, rowStride, moves := c.buffers[o.buffer], o.rowStride, -1
		switch o.access {
		case inPlace:
			if left > 0 && i < p.inputs && start+(rows-1)*rowStride+reach > len(buffer) {
				program = &p.careful
			}
		case broadcast, folded:
			moves = 0
		case staged:
			if i < p.inputs {
				w.gather(c, i)
			}
			buffer, start, rowStride = w.scratch, o.scratch, min(rowStride, 1)*columns
			unstages = unstages || i >= p.inputs
		case totalled:
			p.kernels.Repeat(w.scratch[o.scratch:], unsafe.Slice(&o.identity, 1), 0, 1, columns)
			buffer, start, rowStride, unstages = w.scratch, o.scratch, 0, true
		}
		size := int(unsafe.Sizeof(T(0)))
		w.frame.Table[i] = simd.Operand{
			Base: unsafe.Pointer(&buffer[start]), Moves: moves, RowStep: rowStride * size, Ahead: o.ahead * size,
		}
	}
	if p.along {
		w.frame.Table[p.maskPlace].Base = unsafe.Pointer(&w.masks[simd.MaxStrip-left])
	}

	p.kernels.Interpret(&w.frame, program, rows, columns, len(p.operands))
	if p.division != nil {
		p.kernels.Interpret(&w.frame, p.division, 1, reach, len(p.operands))
	}
	for i := p.inputs; unstages && i < len(p.operands); i++ {
		if access := p.operands[i].access; access == staged || access == totalled {
			w.scatter(c, i)
		}
	}
}
