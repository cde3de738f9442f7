package cpu

import (
	"fmt"
	"iter"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
)

// product is a gemm.Geometry with two more axes, for convolutions.
type product struct {
	gemm.Geometry
	groups repetition // a second batch, inside the first; each has its own rows of the bias
	terms  repetition // products that are summed
}

// repetition is a number of matrices, with the distance between them in each array.
type repetition struct{ count, a, b, c int }

var once = repetition{count: 1}

// productSchedule cuts C into blocks, each a unit of work that packs its own B.
type productSchedule[T conv.Float] struct {
	k *simd.Kernels[T]
	*product
	rowBlocks, columnBlocks, depthBlocks blocks
	parts                                int // of the sum
}

func productSchedules[T conv.Float](k *simd.Kernels[T], p *product) iter.Seq[*productSchedule[T]] {
	return func(yield func(*productSchedule[T]) bool) {
		c := productSchedule[T]{k: k, product: p}
		for _, c.depthBlocks = range cuts(p.K, k.Lanes, 128, 256, simd.MaxDepth) {
			for _, c.rowBlocks = range cuts(p.M, 1, 32, 64, 128, 256, 512) {
				for _, c.columnBlocks = range cuts(p.N, k.Lanes, 64, 128, 256, 512, 1024) {
					for _, c.parts = range partsToTry(c.depths(), c.blocks(), bytesOf[T](c.resultLen())) {
						if !yield(new(c)) {
							return
						}
					}
				}
			}
		}
	}
}

func (c *productSchedule[T]) params() driver.Params {
	return driver.Params(fmt.Sprintf("block=%dx%dx%d,parts=%d", c.rowBlocks.size, c.columnBlocks.size, c.depthBlocks.size, c.parts))
}

func (p *product) matrices() int  { return p.Batch * p.groups.count }
func (p *product) resultLen() int { return p.matrices() * p.M * p.N }

func (c *productSchedule[T]) depths() int { return c.terms.count * c.depthBlocks.count }
func (c *productSchedule[T]) blocks() int {
	return c.matrices() * c.columnBlocks.count * c.rowBlocks.count
}

// The elements from one step to the next in packed A and B. The sums' rows are like B's.
func (c *productSchedule[T]) pitchA() int { return inLines[T](c.rowBlocks.size) }
func (c *productSchedule[T]) pitchB() int { return inLines[T](c.columnBlocks.size) }

// tiles leaves out A unless it is transposed, when each step would read another page.
func (c *productSchedule[T]) tiles() []int {
	a := 0
	if c.TransA {
		a = c.depthBlocks.size * c.pitchA()
	}
	return []int{a, c.depthBlocks.size * c.pitchB(), c.rowBlocks.size * c.pitchB()}
}

func (c *productSchedule[T]) estimate() estimate {
	e := estimate{units: c.blocks() * c.parts, tiles: tileBytes[T](c.tiles()...), workspace: (c.parts - 1) * bytesOf[T](c.resultLen())}
	rows, columns, depth := c.rowBlocks.size, c.columnBlocks.size, c.depthBlocks.size
	vectors := conv.CeilDiv(columns, c.k.Lanes)
	sums := contractCycles(c.k, contraction{rows: rows, columns: vectors, steps: depth})
	a := 0.5 * spilled(e.tiles+bytesOf[T](c.M*c.K*c.terms.count)) * memoryCycles[T](times(rows, depth))
	if c.TransA {
		a = 2*a + copyCycles(c.k, depth, rows)
	}
	b := copyCycles(c.k, depth, columns) + memoryCycles[T](times(depth, columns+2*c.k.Lanes))
	if c.TransB {
		b = transposeCycles(c.k, 1, depth*vectors) + memoryCycles[T](times(depth+2*c.k.Lanes, columns))
	}
	result := memoryCycles[T](times(rows, columns+2*c.k.Lanes))
	if c.depths() == 1 {
		result = max(result-sums/2, result/4)
	} else {
		result += copyCycles(c.k, rows, columns)
	}
	down, across := c.rowBlocks.filled(), c.columnBlocks.filled()
	perDepth := sums*down*across*(1+0.3*spilled(e.tiles)) + a*down*float64(c.columnBlocks.count) + b*across*float64(c.rowBlocks.count)
	e.cycles = float64(c.matrices())*(perDepth*c.depthBlocks.filled()*float64(c.terms.count)+result*down*across) +
		partsCycles[T](c.parts, c.resultLen()) - partsCycles[T](1, c.resultLen())
	return e
}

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
	packedRows, rowsOfB  []int // for transposing B
}

func (c *productSchedule[T]) plan() *productPlan[T] {
	rowA, stepA := c.LDA, 1
	if c.TransA {
		rowA, stepA = 1, c.pitchA()
	}
	e, lanes, pitch := c.estimate(), c.k.Lanes, c.pitchB()
	p := &productPlan[T]{
		productSchedule: c, job: job{units: e.units, cycles: e.cycles, tiles: c.tiles()},
		tileRows: strided(c.rowBlocks.size, rowA, pitch), resultRows: strided(c.rowBlocks.size, rowA, c.LDC),
		columns: strided(conv.CeilDiv(c.columnBlocks.size, lanes), lanes, lanes), steps: strided(c.depthBlocks.size, stepA, pitch),
	}
	if c.TransB {
		p.packedRows = table(c.depthBlocks.size, func(i int) int { return i * pitch })
		p.rowsOfB = table(c.columnBlocks.size, func(j int) int { return j * c.LDB })
	}
	return p
}

func (p *productPlan[T]) run(args *productArgs[T]) error {
	err := run(p.job, func(tiles [][]T, units iter.Seq[int]) {
		w := productWorker[T]{productPlan: p, productArgs: args, packedA: tiles[0], packedB: tiles[1], sums: tiles[2]}
		if p.N%p.k.Lanes != 0 {
			clear(w.packedB) // lanes past the last column must not hold slow denormals
		}
		for unit := range units {
			w.do(unit/p.blocks(), unit%p.blocks())
		}
	})
	if err != nil || p.parts == 1 {
		return err
	}
	return each(p.matrices()*p.M, partsCycles[T](p.parts, p.resultLen()), func(row int) {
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

type productWorker[T conv.Float] struct {
	*productPlan[T]
	*productArgs[T]
	packedA, packedB, sums []T
	overlapping            []simd.Pair
}

func (w *productWorker[T]) do(part, block int) {
	at := pointAt(block, conv.Axes{w.matrices(), w.columnBlocks.count, w.rowBlocks.count})
	matrix := at[0]
	column, columns := w.columnBlocks.at(at[1])
	row, rows := w.rowBlocks.at(at[2])
	a, b, c := w.offsets(matrix)
	out := simd.Rows[T]{Dst: w.c[c+row*w.LDC+column:], Src: w.sums, DstStride: w.LDC, SrcStride: w.pitchB(), Count: rows, Width: columns}
	beta := w.beta
	if part > 0 {
		out.Dst, out.DstStride, beta = w.workspace[(part-1)*w.resultLen()+(matrix*w.M+row)*w.N+column:], w.N, 0
	}

	sum := simd.Contraction[T]{B: w.packedB, C: w.sums, Rows: w.tileRows[:rows], Columns: w.columns[:conv.CeilDiv(columns, w.k.Lanes)]}
	inPlace := w.depths() == 1 && w.alpha == 1 && beta == 0 && columns >= w.k.Lanes
	if inPlace {
		w.overlapping = overlapLast(w.overlapping, sum.Columns, columns-w.k.Lanes)
		sum.C, sum.Rows, sum.Columns, sum.ByRows = out.Dst, w.resultRows[:rows], w.overlapping, true
	}
	for i, end := share(w.depths(), part, w.parts); i < end; i++ {
		term := i / w.depthBlocks.count
		step, steps := w.depthBlocks.at(i % w.depthBlocks.count)
		w.packB(w.b[b+term*w.terms.b+w.IndexB(0, step, column):], steps, columns)
		sum.A, sum.Steps = w.packA(w.a[a+term*w.terms.a+w.IndexA(0, row, step):], rows, steps), w.steps[:steps]
		w.k.Contract(&sum)
		sum.Add = true
	}
	if !inPlace {
		w.k.Blend(out, w.alpha, beta)
	}
	for i := 0; i < rows && w.parts == 1 && !w.idle(); i++ {
		w.finish(w.k, out.Dst[i*w.LDC:][:columns], matrix%w.groups.count*w.M+row+i)
	}
}

func (w *productWorker[T]) packA(a []T, rows, steps int) []T {
	if !w.TransA {
		return a
	}
	w.k.Copy(simd.Rows[T]{Dst: w.packedA, Src: a, DstStride: w.pitchA(), SrcStride: w.LDA, Count: steps, Width: rows})
	return w.packedA
}

func (w *productWorker[T]) packB(b []T, steps, columns int) {
	if w.TransB {
		w.k.Transpose(w.packedB, w.packedRows[:steps], b, w.rowsOfB[:columns])
		return
	}
	w.k.Copy(simd.Rows[T]{Dst: w.packedB, Src: b, DstStride: w.pitchB(), SrcStride: w.LDB, Count: steps, Width: columns})
}
