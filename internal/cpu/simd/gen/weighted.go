package main

import (
	"fmt"
	"slices"
)

var weightedParameters = slices.Concat(
	parameters("*T", "dst", "src"),
	parameters("*int", "counts", "terms"),
	parameters("int", "rows", "dstStride", "blocks", "overlap"),
)

func (l *library) emitWeightedSums() {
	fmt.Fprintf(&l.table, "weighted: [3]weightedRoutine[%s]{\n", l.target().element())
	for i, vectors := range []vector{1, 2, 4} {
		l.routine(i, fmt.Sprint("Weighted", vectors), weightedParameters, func() { emitWeighted(l, vectors) })
	}
	l.table.WriteString("},\n")
}

// emitWeighted computes simd.WeightedSums, a block of a few vectors at a time. A row's last
// block overlaps the one before it, by the negative of the overlap argument.
func emitWeighted(m machine, vectors vector) {
	const (
		dstRow gpr = iota
		dst
		src
		source
		counts
		rowTerms
		term
		rows
		blocks
		count
		spare
	)
	const (
		weight vector = iota
		value
		sums
	)
	const termBytes = 2 * wordBytes
	size := m.target().vectorBytes
	each := func(do func(sum vector, bytes int)) {
		for i := range vectors {
			do(sums+i, int(i)*size)
		}
	}
	nextTerm := func() {
		m.loadOffset(spare, at(term, 0))
		m.lea(source, indexed(src, spare))
		m.broadcast(weight, at(term, wordBytes))
		advance(m, term, termBytes)
	}
	sumBlock := func() {
		m.lea(term, at(rowTerms, 0))
		m.load(count, at(counts, 0))
		m.jumpIf(count, unequal, 0, "first_term")
		each(func(sum vector, _ int) { m.zero(sum) })
		m.jump("summed")

		m.label("first_term")
		nextTerm()
		each(func(sum vector, bytes int) { m.loadVector(sum, at(source, bytes)) })
		m.jumpIf(count, less, 0, "summed")
		each(func(sum vector, _ int) { m.multiply(sum, sum, weight) })
		advance(m, count, -1)
		m.jumpIf(count, equal, 0, "summed")

		m.label("next_term")
		nextTerm()
		each(func(sum vector, bytes int) {
			m.loadVector(value, at(source, bytes))
			m.multiplyAdd(sum, value, weight)
		})
		m.countDown(count, "next_term")
		m.label("summed")
	}
	m.load(dstRow, argument("dst"))
	m.load(counts, argument("counts"))
	m.load(rowTerms, argument("terms"))
	repeat(m, rows, "rows", func() {
		m.lea(dst, at(dstRow, 0))
		m.load(src, argument("src"))
		repeat(m, blocks, "blocks", func() {
			sumBlock()
			each(func(sum vector, bytes int) { m.storeVector(at(dst, bytes), sum) })
			advance(m, dst, int(vectors)*size)
			advance(m, src, int(vectors)*size)
			m.jumpIf(blocks, unequal, 2, "block_done")
			stride(m, dst, "overlap", spare)
			stride(m, src, "overlap", spare)
			m.label("block_done")
		})
		m.lea(rowTerms, at(term, 0))
		advance(m, counts, wordBytes)
		stride(m, dstRow, "dstStride", spare)
	})
}
