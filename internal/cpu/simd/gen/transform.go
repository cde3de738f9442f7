package main

import "slices"

var transformParameters = slices.Concat(
	parameters("*T", "dst", "src", "weights"),
	parameters("int", "dstPoint", "srcPoint", "run", "tiles", "dstTile", "srcTile", "lines", "dstLine", "srcLine"),
)

// transformKernel is the kernel of simd.Transform for one matrix. It spends no
// instruction on a zero, and shares the sums of mirrored rows or columns.
type transformKernel struct {
	machine
	transform
	resident map[float64]vector // the weights that stay in registers
}

const (
	transformDst gpr = iota
	transformSrc
	transformWeights
	transformDstPoint
	transformSrcPoint
	transformCursor
	transformLoops // the first of the registers that the loops use
)

// The vector registers, after one for each input.
func (k transformKernel) even() vector   { return vector(k.inputs) }
func (k transformKernel) odd() vector    { return k.even() + 1 }
func (k transformKernel) result() vector { return k.even() + 2 }
func (k transformKernel) weight() vector { return k.even() + 3 }

func (k transformKernel) emit() {
	const (
		dstTile = transformLoops + iota
		srcTile
		dstLine
		srcLine
		run
		tiles
		lines
	)
	k.load(transformWeights, argument("weights"))
	k.loadOffset(transformDstPoint, argument("dstPoint"))
	k.loadOffset(transformSrcPoint, argument("srcPoint"))
	k.load(dstLine, argument("dst"))
	k.load(srcLine, argument("src"))
	k.resident = map[float64]vector{}
	k.keepWeights()
	repeat(k, lines, "lines", func() {
		k.lea(dstTile, at(dstLine, 0))
		k.lea(srcTile, at(srcLine, 0))
		repeat(k, tiles, "tiles", func() {
			k.lea(transformDst, at(dstTile, 0))
			k.lea(transformSrc, at(srcTile, 0))
			repeat(k, run, "run", func() {
				k.multiplyOnce()
				advance(k, transformDst, k.target().vectorBytes)
				advance(k, transformSrc, k.target().vectorBytes)
			})
			stride(k, dstTile, "dstTile", transformCursor)
			stride(k, srcTile, "srcTile", transformCursor)
		})
		stride(k, dstLine, "dstLine", transformCursor)
		stride(k, srcLine, "srcLine", transformCursor)
	})
}

func (k transformKernel) weightAt(w float64) address {
	return at(transformWeights, slices.Index(slices.Concat(k.matrix...), w)*k.target().size)
}

// keepWeights loads as many of the weights as there are registers for.
func (k transformKernel) keepWeights() {
	next := k.weight() + 1
	for i, row := range k.matrix {
		for j, w := range row {
			_, kept := k.resident[w]
			shared := i > 0 && k.mirrored(i-1) || j > 0 && k.transposed().mirrored(j-1)
			if !kept && !shared && w != 0 && w != 1 && int(next) < k.target().vectors {
				k.broadcast(next, k.weightAt(w))
				k.resident[w] = next
				next++
			}
		}
	}
}

// term is an input with its weight.
type term struct {
	input  vector
	weight float64
}

func (k transformKernel) multiplyOnce() {
	walk := func(base, step gpr, i int) address {
		if i == 0 {
			return at(base, 0)
		}
		if i > 1 {
			base = transformCursor
		}
		k.lea(transformCursor, indexed(base, step))
		return at(transformCursor, 0)
	}
	for j := range k.inputs {
		k.loadVector(vector(j), walk(transformSrc, transformSrcPoint, j))
	}
	rows := k.foldColumns()
	put := func(i int, v vector) { k.storeVector(walk(transformDst, transformDstPoint, i), v) }
	for i := 0; i < k.outputs; i++ {
		if !k.mirrored(i) {
			put(i, k.sum(k.result(), rows[i]))
			continue
		}
		var byParity [2][]term
		for _, t := range rows[i] {
			byParity[t.input%2] = append(byParity[t.input%2], t)
		}
		even, odd := k.sum(k.even(), byParity[0]), k.sum(k.odd(), byParity[1])
		k.add(k.result(), even, odd)
		put(i, k.result())
		i++
		k.subtract(k.result(), even, odd)
		put(i, k.result())
	}
}

// foldColumns replaces the inputs of mirrored columns by their sum and difference,
// of which each row needs only one, and returns the terms of each row.
func (k transformKernel) foldColumns() [][]term {
	rows, columns := make([][]term, k.outputs), k.transposed()
	spare := k.even() // free for good: a matrix has mirrored rows or columns, not both
	for j := 0; j < k.inputs; j++ {
		column, byParity := columns[j], [2]vector{vector(j), vector(j)}
		if columns.mirrored(j) {
			k.add(spare, vector(j), vector(j+1))
			k.subtract(vector(j), vector(j), vector(j+1))
			byParity[0], spare = spare, vector(j+1)
			j++
		}
		for i, w := range column {
			if w != 0 {
				rows[i] = append(rows[i], term{byParity[i%2], w})
			}
		}
	}
	return rows
}

// sum returns a register that holds the sum: dst, or a lone input of weight 1.
func (k transformKernel) sum(dst vector, terms []term) vector {
	total := terms[0].input
	if terms[0].weight != 1 {
		k.multiply(dst, total, k.fetch(terms[0].weight))
		total = dst
	}
	for _, t := range terms[1:] {
		switch {
		case t.weight == 1:
			k.add(dst, total, t.input)
		case total == dst:
			k.multiplyAdd(dst, t.input, k.fetch(t.weight))
		default:
			k.move(dst, total)
			k.multiplyAdd(dst, t.input, k.fetch(t.weight))
		}
		total = dst
	}
	return total
}

func (k transformKernel) fetch(w float64) vector {
	if v, ok := k.resident[w]; ok {
		return v
	}
	k.broadcast(k.weight(), k.weightAt(w))
	return k.weight()
}
