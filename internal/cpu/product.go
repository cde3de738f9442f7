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

// Packed B has a strip for each vector of columns. Packed A, like the sums, has plain rows.
func (c *productSchedule[T]) vectors() int  { return conv.CeilDiv(c.columnBlocks.size, c.k.Lanes) }
func (c *productSchedule[T]) stripLen() int { return inLines[T](c.depthBlocks.size * c.k.Lanes) }
func (c *productSchedule[T]) pitchA() int   { return inLines[T](c.depthBlocks.size) }
func (c *productSchedule[T]) pitchC() int   { return inLines[T](c.columnBlocks.size) }

func (c *productSchedule[T]) mode() simd.Mode { return modeFor(c.k, c.K) }

// tiles leaves out A unless it is transposed.
func (c *productSchedule[T]) tiles() []int {
	a := 0
	if c.TransA {
		a = c.rowBlocks.size * c.pitchA()
	}
	return []int{a, c.vectors() * c.stripLen(), c.rowBlocks.size * c.pitchC()}
}

func (c *productSchedule[T]) workspace() int { return (c.parts - 1) * bytesOf[T](c.resultLen()) }

func (c *productSchedule[T]) estimate() estimate {
	e := estimate{units: c.blocks() * c.parts, tiles: tileBytes[T](c.tiles()...)}
	rows, columns, depth := c.rowBlocks.size, c.columnBlocks.size, c.depthBlocks.size
	matrices := float64(c.matrices()) * c.rowBlocks.filled() * c.columnBlocks.filled()
	blocks := matrices * c.depthBlocks.filled() * float64(c.terms.count)
	t := tally{
		products: blocks * contractCycles(c.k, contraction{rows: rows, columns: c.vectors(), terms: depth, mode: c.mode()}),
		moves:    blocks * cyclesPerBlock, expected: runBytes[T](matrices*float64(rows), columns), surprise: partsBytes[T](c.parts, c.resultLen()),
		footprint: e.tiles + bytesOf[T](depth*columns+2*rows*depth+rows*columns),
	}
	t.revisited = blocks * float64(bytesOf[T](depth*columns+rows*depth*conv.CeilDiv(c.vectors(), c.k.Panel)))
	if c.depths() > 1 {
		t.moves += matrices * copyCycles(c.k, rows, columns)
		t.revisited += blocks * times(2, bytesOf[T](rows*columns))
	} else {
		t.footprint += bytesOf[T](rows*columns) - tileBytes[T](c.tiles()[2])
	}
	c.tallyOperands(&t, blocks)
	e.cycles = t.cycles()
	return e
}

// tallyOperands adds the reading and packing of A and B for so many blocks. With one depth
// block, a thread keeps B from one block of rows to the next, and A if there is only one.
func (c *productSchedule[T]) tallyOperands(t *tally, blocks float64) {
	rows, columns, depth := c.rowBlocks.size, c.columnBlocks.size, c.depthBlocks.size
	timesA, timesB := blocks, blocks
	if c.depths() == 1 {
		if timesB /= float64(c.rowBlocks.count); c.rowBlocks.count == 1 {
			timesA /= float64(c.columnBlocks.count)
		}
	}
	if c.TransA {
		t.moves += timesA * transposeCycles(c.k, 1, rows*conv.CeilDiv(depth, c.k.Lanes))
	}
	t.expected += evicted(t.footprint+bytesOf[T](c.M*c.K*c.terms.count)) * runBytes[T](timesA*float64(rows), depth)
	if c.TransB {
		t.moves += timesB * transposeCycles(c.k, c.vectors(), depth)
		t.expected += runBytes[T](timesB*float64(columns), depth)
		return
	}
	t.moves += timesB * copyCycles(c.k, depth, columns)
	t.expected += runBytes[T](timesB*float64(depth), columns)
}
