package product

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/parallel"
)

// arrays holds the arrays of one run.
type arrays[T conv.Float] struct {
	a, b, c, workspace []T
	alpha, beta        T
	stencil.Epilogue[T]
}

type plan[T conv.Float] struct {
	*blocking[T]
	work.Job
	tileRows, resultRows []simd.Pair // for sums in scratch memory, and straight in C
	columns, steps       []simd.Pair
	// The rows that transposing an operand writes and reads.
	toA, fromA, toB, fromB []int
}

func (c *blocking[T]) plan() *plan[T] {
	e, lanes, terms := c.Estimate(), c.k.Lanes, c.k.Terms(c.mode())
	p := &plan[T]{
		blocking: c, Job: work.Job{Units: e.Units, Cycles: e.Cycles, Tiles: c.tiles()},
		columns: grid.Strided(c.vectors(), c.stripLen(), lanes),
		steps:   grid.Strided(c.depthBlocks.Size/terms, terms, terms*lanes),
	}
	rowA := c.LDA
	if c.TransA {
		rowA = c.pitchA()
		p.toA, p.fromA = grid.Multiples(c.band, rowA), grid.Multiples(c.depthBlocks.Size, c.LDA)
	}
	if c.TransB {
		p.toB, p.fromB = grid.Multiples(c.depthBlocks.Size, lanes), grid.Multiples(lanes, c.LDB)
	}
	p.tileRows = grid.Strided(c.band, rowA, c.pitchC())
	p.resultRows = grid.Strided(c.band, rowA, c.LDC)
	return p
}

func (p *plan[T]) run(limit parallel.Limit, args arrays[T]) error {
	if err := work.Run(limit, p.Job, worker[T]{plan: p, arrays: args}); err != nil || p.parts == 1 {
		return err
	}
	cycles := work.PartsBytes[T](p.parts, p.resultLen()) * cost.CyclesPerUnexpectedByte
	return work.Each(limit, p.matrices()*p.M, cycles, addParts[T]{p, args})
}

// addParts finishes a row of a result whose sum was cut into parts.
type addParts[T conv.Float] struct {
	*plan[T]
	arrays[T]
}

func (p addParts[T]) Do(row int) {
	_, _, c := p.offsets(row / p.M)
	sums := p.c[c+row%p.M*p.LDC:][:p.N]
	p.k.Blend(simd.Rows[T]{
		Dst: sums, Src: p.workspace[row*p.N:], SrcStride: p.resultLen(), Count: p.parts - 1, Width: p.N,
	}, 1, 1)
	p.finish(&p.Epilogue, sums, row/p.M, row%p.M, 0)
}

// finish applies the epilogue to a part of a row of a matrix, which starts at a column.
func (p *plan[T]) finish(e *stencil.Epilogue[T], sums []T, matrix, row, column int) {
	group := matrix % p.groups.count
	if p.channelsAcross {
		e.FinishAcross(p.k, sums, group*p.N+column)
	} else {
		e.Finish(p.k, sums, group*p.M+row)
	}
}

// offsets returns where a matrix starts in each array.
func (p *geometry) offsets(matrix int) (a, b, c int) {
	batch, group := matrix/p.groups.count, matrix%p.groups.count
	return batch*p.StrideA + group*p.groups.a, batch*p.StrideB + group*p.groups.b, batch*p.StrideC + group*p.groups.c
}

// block is a block of C over one part of the sum.
type block[T conv.Float] struct {
	a, b                []T // from the block's first row and column
	out                 simd.Rows[T]
	beta                T
	matrix, row, column int
	first, end          int // depth blocks
}

// origin tells packed blocks apart. Matrices of a batch may overlap, so where one starts is not enough.
type origin[T conv.Float] struct {
	start         *T
	length, steps int
}

type worker[T conv.Float] struct {
	*plan[T]
	arrays[T]
	packedA, packedB, sums []T
	holdsA, holdsB         origin[T]
	overlapping            []simd.Pair
	later                  *simd.Lookahead
}

func (w worker[T]) Work(tiles work.Tiles[T], thread *work.Thread) {
	thread.Pairs = slices.Grow(thread.Pairs[:0], len(w.columns))
	w.packedA, w.packedB, w.sums = tiles[0], tiles[1], tiles[2]
	w.overlapping, w.later = thread.Pairs, &thread.Later
	if w.N%w.k.Lanes != 0 {
		clear(w.packedB) // lanes past the last column must not hold slow denormals
	}
	for unit := range thread.Units {
		w.do(unit)
	}
}

func (w *worker[T]) unitAt(unit int) block[T] {
	part := unit / w.blocks() % w.parts
	at := grid.PointAt(unit%w.blocks(), conv.Axes{w.matrices(), w.columnBlocks.Count, w.rowBlocks.Count})
	matrix := at[0]
	column, columns := w.columnBlocks.At(at[1])
	row, rows := w.rowBlocks.At(at[2])
	a, b, c := w.offsets(matrix)
	u := block[T]{
		a: w.a[a+w.IndexA(0, row, 0):], b: w.b[b+w.IndexB(0, 0, column):], beta: w.beta,
		matrix: matrix, row: row, column: column,
		out: simd.Rows[T]{
			Dst: w.c[c+row*w.LDC+column:], Src: w.sums, DstStride: w.LDC, SrcStride: w.pitchC(),
			Count: rows, Width: columns,
		},
	}
	if part > 0 {
		u.out.Dst, u.out.DstStride, u.beta = w.workspace[(part-1)*w.resultLen()+(matrix*w.M+row)*w.N+column:], w.N, 0
	}
	u.first, u.end = grid.Share(w.depths(), part, w.parts)
	return u
}

// operands returns one depth block of a unit's A and B.
func (w *worker[T]) operands(u *block[T], depth int) (a, b []T, steps int) {
	term := depth / w.depthBlocks.Count
	step, steps := w.depthBlocks.At(depth % w.depthBlocks.Count)
	return u.a[term*w.terms.a+w.IndexA(0, 0, step):], u.b[term*w.terms.b+w.IndexB(0, step, 0):], steps
}

// inPlace reports whether the kernel can store straight to C. If the sum has one depth block, a
// last vector that is not full overlaps the one before.
func (w *worker[T]) inPlace(u *block[T]) bool {
	if w.alpha != 1 || u.beta != 0 || u.out.DstStride != w.LDC {
		return false
	}
	return w.depths() == 1 && u.out.Width >= w.k.Lanes || u.out.Width%w.k.Lanes == 0 && u.end-u.first < work.FlushEvery
}

func (w *worker[T]) do(unit int) {
	u, next := w.unitAt(unit), w.unitAt(unit+1)
	rows, columns, inPlace := u.out.Count, u.out.Width, w.inPlace(&u)
	sum := simd.Contraction[T]{
		B: w.packedB, Columns: w.columns[:conv.CeilDiv(columns, w.k.Lanes)], Mode: w.mode(), Later: w.later,
	}
	sums, pitch, table := w.sums, w.pitchC(), w.tileRows
	if inPlace {
		w.overlapping = append(w.overlapping[:0], sum.Columns...)
		w.overlapping[len(sum.Columns)-1][1] = columns - w.k.Lanes
		sums, pitch, table, sum.Columns = u.out.Dst, w.LDC, w.resultRows, w.overlapping
	}
	var long work.LongSum[T]
	for depth := u.first; depth < u.end; depth++ {
		a, b, steps := w.operands(&u, depth)
		w.packB(b, steps, columns, inPlace)
		sum.Steps, sum.Add = w.steps[:steps/w.k.Terms(sum.Mode)], depth > u.first
		for row := 0; row < rows; row += w.band {
			count := min(w.band, rows-row)
			sum.A, sum.C, sum.Rows = w.packA(a[w.IndexA(0, row, 0):], count, steps), sums[row*pitch:], table[:count]
			w.lookAhead(&u, &next, depth, row)
			w.later.Within(count * len(sum.Columns) * steps)
			w.k.Contract(&sum)
			if inPlace && depth+1 == u.end {
				w.finishRows(&u, row, count)
			}
		}
		long.Added(w.sums)
	}
	if !inPlace {
		long.Finish(w.sums)
		w.k.Blend(u.out, w.alpha, u.beta)
		w.finishRows(&u, 0, rows)
	}
}

func (w *worker[T]) finishRows(u *block[T], first, count int) {
	for i := first; i < first+count && w.parts == 1 && !w.Idle(); i++ {
		w.finish(&w.Epilogue, u.out.Dst[i*w.LDC:][:u.out.Width], u.matrix, u.row+i, u.column)
	}
}

// lookAhead queues the prefetching of what follows the band at a row: the next band of A and of C, and
// this band's share of the next depth block of B, which may be the next unit's.
func (w *worker[T]) lookAhead(u, next *block[T], depth, row int) {
	w.later.Reset()
	expectC := func(u *block[T], row int) {
		out := &u.out
		simd.Expect(w.later, out.Dst[row*out.DstStride:], min(w.band, out.Count-row), out.Width, out.DstStride)
	}
	after, depthAfter := u, depth+1
	if depthAfter == u.end {
		after, depthAfter = next, next.first
		if !w.inPlace(u) {
			expectC(u, row)
		}
	}
	band, bands := row/w.band, conv.CeilDiv(u.out.Count, w.band)
	if band+1 < bands {
		row += w.band
	} else {
		u, depth, row = after, depthAfter, 0
	}
	if w.inPlace(u) && (depth == u.first || bands > 1) {
		expectC(u, row)
	}
	expect := func(matrix []T, rows, columns, stride int, transposed bool, part, parts int) {
		if transposed {
			rows, columns = columns, rows
		}
		if lo, hi := grid.Share(rows, part, parts); lo < hi {
			simd.Expect(w.later, matrix[lo*stride:], hi-lo, columns, stride)
		}
	}
	if a, _, steps := w.operands(u, depth); &a[w.IndexA(0, row, 0)] != w.holdsA.start {
		expect(a[w.IndexA(0, row, 0):], min(w.band, u.out.Count-row), steps, w.LDA, w.TransA, 0, 1)
	}
	if _, b, steps := w.operands(after, depthAfter); &b[0] != w.holdsB.start {
		expect(b, steps, after.out.Width, w.LDB, w.TransB, band, bands)
	}
}

func (w *worker[T]) packA(a []T, rows, steps int) []T {
	held := w.holdsA
	w.holdsA = origin[T]{&a[0], rows, steps}
	if !w.TransA {
		return a
	}
	if held != w.holdsA {
		w.k.Transpose(w.packedA, w.toA[:rows], a, w.fromA[:steps])
	}
	return w.packedA
}

func (w *worker[T]) packB(b []T, steps, columns int, overlap bool) {
	held := w.holdsB
	w.holdsB = origin[T]{&b[0], columns, steps}
	if held == w.holdsB {
		return
	}
	lanes := w.k.Lanes
	strips := func(strip, column, width int) {
		dst, src := w.packedB[strip*w.stripLen():], b[w.IndexB(0, 0, column):]
		if !w.TransB {
			w.k.Deal(simd.Rows[T]{
				Dst: dst, Src: src, DstStride: lanes, SrcStride: w.LDB, Count: steps, Width: width,
			}, w.stripLen())
			return
		}
		for i := 0; i*lanes < width; i++ {
			w.k.Transpose(dst[i*w.stripLen():], w.toB[:steps], src[i*lanes*w.LDB:], w.fromB[:min(lanes, width-i*lanes)])
		}
	}
	strips(0, 0, columns)
	if overlap && columns%lanes != 0 {
		strips(columns/lanes, columns-lanes, lanes)
	}
}
