package main

import "slices"

var greatestParameters = slices.Concat(
	parameters("*T", "dst", "src"),
	parameters("int", "srcStride", "quads", "width"),
	parameters("T", "magnitudeBits"),
)

// emitGreatest raises a row to the magnitudes of other rows, four at a time. The width is at
// least a vector's, and the last vector overlaps the one before, which changes no maximum.
func emitGreatest(m machine) {
	const (
		dst gpr = iota
		src
		firstRow
		quads
		left
		back
		offsets // three of them, to the rows after the first
	)
	const (
		mask vector = iota
		best
		value
	)
	t := m.target()
	body := func() {
		m.loadVector(best, at(dst, 0))
		m.loadVector(value, at(src, 0))
		m.raiseWords(best, value, mask)
		for i := range gpr(3) {
			m.loadVector(value, indexed(src, offsets+i))
			m.raiseWords(best, value, mask)
		}
		m.storeVector(at(dst, 0), best)
	}
	m.broadcast(mask, argument("magnitudeBits"))
	m.load(firstRow, argument("src"))
	m.loadOffset(offsets, argument("srcStride"))
	m.lea(offsets+1, at(offsets, 0))
	m.shift(offsets+1, 1)
	m.lea(offsets+2, at(offsets+1, 0))
	m.addRegister(offsets+2, offsets)
	m.loadOffset(back, argument("width"))
	repeat(m, quads, "quads", func() {
		m.load(dst, argument("dst"))
		m.lea(src, at(firstRow, 0))
		m.load(left, argument("width"))
		m.jump("test")
		m.label("next_vector")
		body()
		advance(m, dst, t.vectorBytes)
		advance(m, src, t.vectorBytes)
		advance(m, left, -t.lanes())
		m.label("test")
		m.jumpIf(left, atLeast, t.lanes()+1, "next_vector")

		m.load(dst, argument("dst"))
		m.lea(dst, indexed(dst, back).plus(-t.vectorBytes))
		m.lea(src, indexed(firstRow, back).plus(-t.vectorBytes))
		body()
		m.lea(firstRow, indexed(firstRow, offsets+1))
		m.lea(firstRow, indexed(firstRow, offsets+1))
	})
}

var greatestAlongParameters = slices.Concat(
	parameters("*T", "dst", "src"),
	parameters("int", "srcStride", "rows", "width"),
	parameters("T", "magnitudeBits"),
)

// emitGreatestAlong folds each row into one vector of magnitudes. The last vector overlaps the one before.
func emitGreatestAlong(m machine) {
	const (
		dst gpr = iota
		src
		row
		rows
		left
		width
		spare
	)
	const (
		mask vector = iota
		best
		value
	)
	t := m.target()
	m.broadcast(mask, argument("magnitudeBits"))
	m.load(dst, argument("dst"))
	m.load(row, argument("src"))
	m.loadOffset(width, argument("width"))
	repeat(m, rows, "rows", func() {
		m.zero(best)
		m.lea(src, at(row, 0))
		m.load(left, argument("width"))
		m.jump("test")
		m.label("next_vector")
		m.loadVector(value, at(src, 0))
		m.raiseWords(best, value, mask)
		advance(m, src, t.vectorBytes)
		advance(m, left, -t.lanes())
		m.label("test")
		m.jumpIf(left, atLeast, t.lanes()+1, "next_vector")
		m.loadVector(value, indexed(row, width).plus(-t.vectorBytes))
		m.raiseWords(best, value, mask)
		m.storeVector(at(dst, 0), best)
		advance(m, dst, t.vectorBytes)
		stride(m, row, "srcStride", spare)
	})
}

func (x *x86) addRegister(dst, src gpr)  { x.asm.ADDQ(x86GPRs[src], x86GPRs[dst]) }
func (n *neon) addRegister(dst, src gpr) { n.emit("ADD R%d, R%d", src, dst) }

func (x *x86) raiseWords(best, v, mask vector) {
	x.typed("VANDP", x.v(mask), x.v(v), x.v(v))
	x.emit("VPMAXUD", x.v(v), x.v(best), x.v(best))
}

func (n *neon) raiseWords(best, v, mask vector) {
	n.three("VAND", 1, v, v, mask)
	n.three("VUMAX", 4, best, best, v)
}
