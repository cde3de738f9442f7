package cpu

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// productArgs holds the arrays of one run.
type productArgs[T conv.Float] struct {
	a, b, c, workspace []T
	alpha, beta        T
	epilogue[T]
}

type productPlan[T conv.Float] struct {
	*productSchedule[T]
	job
	tileRows, resultRows []simd.Pair // for sums in scratch memory, and straight in C
	columns, steps       []simd.Pair
	// The rows that transposing an operand writes and reads.
	toA, fromA, toB, fromB []int
}

func (c *productSchedule[T]) plan() *productPlan[T] {
	e, lanes, terms := c.estimate(), c.k.Lanes, c.k.Terms(c.mode())
	p := &productPlan[T]{
		productSchedule: c, job: job{units: e.units, cycles: e.cycles, tiles: c.tiles()},
		columns: strided(c.vectors(), c.stripLen(), lanes), steps: strided(c.depthBlocks.size/terms, terms, terms*lanes),
	}
	rowA := c.LDA
	if c.TransA {
		rowA = c.pitchA()
		p.toA, p.fromA = multiples(c.rowBlocks.size, rowA), multiples(c.depthBlocks.size, c.LDA)
	}
	if c.TransB {
		p.toB, p.fromB = multiples(c.depthBlocks.size, lanes), multiples(lanes, c.LDB)
	}
	p.tileRows, p.resultRows = strided(c.rowBlocks.size, rowA, c.pitchC()), strided(c.rowBlocks.size, rowA, c.LDC)
	return p
}

func (p *productPlan[T]) run(args *productArgs[T]) error {
	err := run(p.job, func(tiles [][]T, units iter.Seq[int]) {
		w := productWorker[T]{productPlan: p, productArgs: args, packedA: tiles[0], packedB: tiles[1], sums: tiles[2]}
		if p.N%p.k.Lanes != 0 {
			clear(w.packedB) // lanes past the last column must not hold slow denormals
		}
		for unit := range units {
			w.do(unit)
		}
	})
	if err != nil || p.parts == 1 {
		return err
	}
	return each(p.matrices()*p.M, partsBytes[T](p.parts, p.resultLen())*cyclesPerSurpriseByte, func(row int) {
		_, _, c := p.offsets(row / p.M)
		sums := args.c[c+row%p.M*p.LDC:][:p.N]
		p.k.Blend(simd.Rows[T]{Dst: sums, Src: args.workspace[row*p.N:], SrcStride: p.resultLen(), Count: p.parts - 1, Width: p.N}, 1, 1)
		args.finish(p.k, sums, row%(p.groups.count*p.M))
	})
}

// offsets returns where a matrix starts in each array.
func (p *product) offsets(matrix int) (a, b, c int) {
	batch, group := matrix/p.groups.count, matrix%p.groups.count
	return batch*p.StrideA + group*p.groups.a, batch*p.StrideB + group*p.groups.b, batch*p.StrideC + group*p.groups.c
}

// productUnit is a block of C over one part of the sum.
type productUnit[T conv.Float] struct {
	a, b       []T // from the block's first row and column
	out        simd.Rows[T]
	beta       T
	channel    int // of the first row, for the bias
	first, end int // depth blocks
}

// origin tells packed blocks apart. Matrices of a batch may overlap, so where one starts is not enough.
type origin[T conv.Float] struct {
	start         *T
	length, steps int
}

type productWorker[T conv.Float] struct {
	*productPlan[T]
	*productArgs[T]
	packedA, packedB, sums []T
	holdsA, holdsB         origin[T]
	overlapping            []simd.Pair
	later                  simd.Lookahead
}

func (w *productWorker[T]) unitAt(unit int) productUnit[T] {
	part, at := unit/w.blocks()%w.parts, pointAt(unit%w.blocks(), conv.Axes{w.matrices(), w.columnBlocks.count, w.rowBlocks.count})
	matrix := at[0]
	column, columns := w.columnBlocks.at(at[1])
	row, rows := w.rowBlocks.at(at[2])
	a, b, c := w.offsets(matrix)
	u := productUnit[T]{
		a: w.a[a+w.IndexA(0, row, 0):], b: w.b[b+w.IndexB(0, 0, column):], beta: w.beta, channel: matrix%w.groups.count*w.M + row,
		out: simd.Rows[T]{Dst: w.c[c+row*w.LDC+column:], Src: w.sums, DstStride: w.LDC, SrcStride: w.pitchC(), Count: rows, Width: columns},
	}
	if part > 0 {
		u.out.Dst, u.out.DstStride, u.beta = w.workspace[(part-1)*w.resultLen()+(matrix*w.M+row)*w.N+column:], w.N, 0
	}
	u.first, u.end = share(w.depths(), part, w.parts)
	return u
}

// operands returns one depth block of a unit's A and B.
func (w *productWorker[T]) operands(u *productUnit[T], depth int) (a, b []T, steps int) {
	term := depth / w.depthBlocks.count
	step, steps := w.depthBlocks.at(depth % w.depthBlocks.count)
	return u.a[term*w.terms.a+w.IndexA(0, 0, step):], u.b[term*w.terms.b+w.IndexB(0, step, 0):], steps
}

// inPlace reports whether the kernel can store straight to C. Its last vector then overlaps the one before.
func (w *productWorker[T]) inPlace(u *productUnit[T]) bool {
	return w.depths() == 1 && w.alpha == 1 && u.beta == 0 && u.out.Width >= w.k.Lanes
}

func (w *productWorker[T]) do(unit int) {
	u := w.unitAt(unit)
	rows, columns, inPlace := u.out.Count, u.out.Width, w.inPlace(&u)
	sum := simd.Contraction[T]{
		B: w.packedB, C: w.sums, Rows: w.tileRows[:rows], Columns: w.columns[:conv.CeilDiv(columns, w.k.Lanes)], Mode: w.mode(), Later: &w.later,
	}
	if inPlace {
		w.overlapping = append(w.overlapping[:0], sum.Columns...)
		w.overlapping[len(sum.Columns)-1][1] = columns - w.k.Lanes
		sum.C, sum.Rows, sum.Columns = u.out.Dst, w.resultRows[:rows], w.overlapping
	}
	var carried carry[T]
	for depth := u.first; depth < u.end; depth++ {
		a, b, steps := w.operands(&u, depth)
		w.packB(b, steps, columns, inPlace)
		sum.A, sum.Steps = w.packA(a, rows, steps), w.steps[:steps/w.k.Terms(sum.Mode)]
		w.lookAhead(unit, u, depth+1)
		w.later.Within(rows * len(sum.Columns) * steps)
		w.k.Contract(&sum)
		carried.added(w.sums)
		sum.Add = true
	}
	carried.settle(w.sums)
	if !inPlace {
		w.k.Blend(u.out, w.alpha, u.beta)
	}
	for i := 0; i < rows && w.parts == 1 && !w.idle(); i++ {
		w.finish(w.k, u.out.Dst[i*w.LDC:][:columns], u.channel+i)
	}
}

// lookAhead expects a unit's next depth block, or after its last the next unit's first and the C that is written next.
func (w *productWorker[T]) lookAhead(unit int, u productUnit[T], depth int) {
	w.later.Reset()
	if depth == u.end {
		out, inPlace := u.out, w.inPlace(&u)
		if u = w.unitAt(unit + 1); inPlace {
			out = u.out
		}
		simd.Expect(&w.later, out.Dst, out.Count, out.Width, out.DstStride)
		depth = u.first
	}
	expect := func(matrix []T, rows, columns, stride int, transposed bool, held origin[T]) {
		if transposed {
			rows, columns = columns, rows
		}
		if &matrix[0] != held.start {
			simd.Expect(&w.later, matrix, rows, columns, stride)
		}
	}
	a, b, steps := w.operands(&u, depth)
	expect(b, steps, u.out.Width, w.LDB, w.TransB, w.holdsB)
	expect(a, u.out.Count, steps, w.LDA, w.TransA, w.holdsA)
}

func (w *productWorker[T]) packA(a []T, rows, steps int) []T {
	held := w.holdsA
	if w.holdsA = (origin[T]{&a[0], rows, steps}); !w.TransA {
		return a
	}
	if held != w.holdsA {
		w.k.Transpose(w.packedA, w.toA[:rows], a, w.fromA[:steps])
	}
	return w.packedA
}

func (w *productWorker[T]) packB(b []T, steps, columns int, overlap bool) {
	held := w.holdsB
	if w.holdsB = (origin[T]{&b[0], columns, steps}); held == w.holdsB {
		return
	}
	lanes := w.k.Lanes
	strips := func(strip, column, width int) {
		dst, src := w.packedB[strip*w.stripLen():], b[w.IndexB(0, 0, column):]
		if !w.TransB {
			w.k.Deal(simd.Rows[T]{Dst: dst, Src: src, DstStride: lanes, SrcStride: w.LDB, Count: steps, Width: width}, w.stripLen())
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
