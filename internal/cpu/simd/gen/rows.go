package main

import "slices"

var rowsParameters = slices.Concat(
	parameters("*T", "dst", "src"),
	parameters("int", "dstStride", "dstVector", "srcStride", "rows", "width"),
	parameters("T", "u", "v"),
)

// The registers that a rowKernel sees.
const (
	rowDst gpr = iota
	rowSrc
)

const (
	rowU vector = iota
	rowV
	rowValue
	rowSpare
)

// rowKernel computes one vector of a row in rowValue.
type rowKernel struct {
	name    string
	srcStep int // source elements for each of the destination
	compute func(m machine, memory mover)
}

var rowKernels = []rowKernel{
	{"copy", 1, func(_ machine, memory mover) {
		memory.loadVector(rowValue, at(rowSrc, 0))
	}},
	{"copyEven", 2, func(m machine, _ mover) {
		m.loadVector(rowValue, at(rowSrc, 0))
		m.loadVector(rowSpare, at(rowSrc, m.target().vectorBytes))
		m.evenLanes(rowValue, rowSpare)
	}},
	{"scale", 1, func(m machine, memory mover) {
		memory.loadVector(rowValue, at(rowSrc, 0))
		m.multiply(rowValue, rowValue, rowU)
	}},
	{"blend", 1, func(m machine, memory mover) {
		memory.loadVector(rowValue, at(rowDst, 0))
		memory.loadVector(rowSpare, at(rowSrc, 0))
		m.multiply(rowValue, rowValue, rowV)
		m.multiplyAdd(rowValue, rowSpare, rowU)
	}},
	{"activate", 1, func(m machine, memory mover) {
		memory.loadVector(rowValue, at(rowSrc, 0))
		m.add(rowValue, rowValue, rowU)
		m.scaleNegative(rowValue, rowV, rowSpare)
	}},
}

func (k rowKernel) emit(m machine) {
	const (
		dstRow gpr = rowSrc + 1 + iota
		srcRow
		rows
		left
		tail
		dstVector
		spare
	)
	t := m.target()
	body := func(memory mover) {
		k.compute(m, memory)
		memory.storeVector(at(rowDst, 0), rowValue)
	}
	step := func(elements int) {
		advance(m, rowDst, elements*t.size)
		advance(m, rowSrc, elements*t.size*k.srcStep)
	}
	m.broadcast(rowU, argument("u"))
	m.broadcast(rowV, argument("v"))
	m.load(dstRow, argument("dst"))
	m.load(srcRow, argument("src"))
	m.loadOffset(dstVector, argument("dstVector"))
	m.load(tail, argument("width"))
	m.and(tail, t.lanes()-1)
	m.prepareTail(tail, spare)
	repeat(m, rows, "rows", func() {
		m.lea(rowDst, at(dstRow, 0))
		m.lea(rowSrc, at(srcRow, 0))
		m.load(left, argument("width"))
		m.jumpIf(left, less, t.lanes(), "tail")
		m.label("next_vector")
		body(m)
		m.lea(rowDst, indexed(rowDst, dstVector))
		advance(m, rowSrc, t.vectorBytes*k.srcStep)
		advance(m, left, -t.lanes())
		m.jumpIf(left, atLeast, t.lanes(), "next_vector")
		m.label("tail")
		m.jumpIf(tail, equal, 0, "row_done")
		m.tail(tail, spare, body, step)
		m.label("row_done")
		stride(m, dstRow, "dstStride", spare)
		stride(m, srcRow, "srcStride", spare)
	})
}
