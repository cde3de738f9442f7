package main

import (
	"math/bits"
	"slices"
)

// maxTileSide is simd.maxTileSide.
const maxTileSide = 8

var tileParameters = slices.Concat(
	parameters("*T", "a", "b", "c", "bias", "slope", "bounds"),
	parameters("*Pair", "rows", "columns", "steps"),
	parameters("int", "depth", "tiles", "rowBytes", "columnBytes", "add"),
	parameters("uintptr", "ahead", "aheadEnd"),
	parameters("int", "aheadBytes", "aheadGap", "aheadRow", "terms"),
)

// tile is the micro-kernel of simd.Contraction: rows × columns vectors of sums in registers.
type tile struct {
	machine
	rows, columns int
	mode          mode
}

// mode names a simd.Mode.
type mode string

const (
	outer       mode = "Outer"
	burst       mode = "Burst"
	lanewise    mode = "Lanewise"
	sliding     mode = "Sliding"
	channelwise mode = "Channelwise"
)

// The general registers of a tile, after a pointer for each row and column.
const (
	tileOffset gpr = gprs - 1 - iota
	tileCursor
	tileAhead
	tileOffsetB // in a burst and channelwise; otherwise B takes turns with A in tileOffset
)

// wanted reports whether the tile is of use, and has registers for its sums, all of its
// shorter side and one of its longer. Only few rows that read windows need many columns.
func (t tile) wanted() bool {
	if t.mode == sliding {
		return t.rows <= 2 && t.columns < maxTileSide && 2*t.sums()+1 <= t.target().vectors
	}
	if t.mode == channelwise {
		return t.rows <= 6 && t.columns <= 4 && t.sums()+2 <= t.target().vectors
	}
	pointers := int(tileAhead)
	if t.mode == burst {
		pointers = int(tileOffsetB)
	}
	return t.rows+t.columns <= pointers && t.sums()+min(t.rows, t.columns)+1 <= t.target().vectors &&
		t.sums() <= 24 && (t.mode == outer || t.columns <= 4)
}

func (t tile) sums() int           { return t.rows * t.columns }
func (t tile) sum(i, j int) vector { return vector(i*t.columns + j) }
func (t tile) row(i int) gpr       { return gpr(i) }
func (t tile) column(j int) gpr    { return gpr(t.rows + j) }

func (t tile) emit() {
	// The slot of depth is reused for where the steps end, and that of tiles for those left.
	t.load(tileCursor, argument("depth"))
	t.shift(tileCursor, bits.TrailingZeros(pairBytes))
	t.addFrom(tileCursor, argument("steps"))
	t.store(argument("depth"), tileCursor)
	t.load(tileAhead, argument("ahead"))

	t.label("next_tile")
	t.point(t.row(0), t.rows, "a", "rows", 0)
	if t.mode != sliding && t.mode != channelwise {
		t.point(t.column(0), t.columns, "b", "columns", 0)
	}
	for v := range t.sums() {
		t.zero(vector(v))
	}
	switch t.mode {
	case burst:
		t.sumBursts()
	case sliding:
		t.sumSliding()
	case channelwise:
		t.sumChannels()
	default:
		t.sumSteps()
	}
	t.storeSums()
	for _, table := range []string{"row", "column"} {
		t.load(tileCursor, argument(table+"s"))
		t.addFrom(tileCursor, argument(table+"Bytes"))
		t.store(argument(table+"s"), tileCursor)
	}
	t.load(tileCursor, argument("tiles"))
	advance(t, tileCursor, -1)
	t.store(argument("tiles"), tileCursor)
	t.jumpIf(tileCursor, unequal, 0, "next_tile")
	if t.mode == burst {
		t.jump("done")
		t.nextRowAhead()
		t.label("done")
	}
}

// nextRowAhead moves the fetching ahead from the end of a row to the start of the next.
func (t tile) nextRowAhead() {
	t.label("next_row_ahead")
	t.load(tileAhead, argument("aheadEnd"))
	t.addFrom(tileAhead, argument("aheadGap"))
	t.load(tileOffset, argument("aheadRow"))
	t.addRegister(tileOffset, tileAhead)
	t.store(argument("aheadEnd"), tileOffset)
	t.jump("in_row_ahead")
}

// point sets registers to a base plus one member of each of a table's pairs.
func (t tile) point(first gpr, count int, base, table string, member int) {
	t.load(tileCursor, argument(table))
	t.load(tileOffset, argument(base))
	for i := range count {
		r := first + gpr(i)
		t.loadOffset(r, at(tileCursor, i*pairBytes+member*wordBytes))
		t.lea(r, indexed(tileOffset, r))
	}
}

// sumSteps takes two steps a turn, and enters halfway if their number is odd.
func (t tile) sumSteps() {
	t.load(tileCursor, argument("steps"))
	t.load(tileOffset, argument("depth"))
	t.subtractFrom(tileOffset, argument("steps"))
	t.and(tileOffset, pairBytes)
	t.jumpIf(tileOffset, equal, 0, "first_step")
	advance(t, tileCursor, -pairBytes)
	t.jump("second_step")

	t.label("first_step")
	t.step(at(tileCursor, 0))
	t.label("second_step")
	t.step(at(tileCursor, pairBytes))
	t.prefetch(at(tileAhead, 0))
	t.endTurn(2)
}

// sumBursts takes one step a turn, whose terms are adjacent in A and in B.
func (t tile) sumBursts() {
	const lineBytes = 64
	t.load(tileCursor, argument("steps"))
	t.label("first_step")
	t.loadOffset(tileOffset, at(tileCursor, 0))
	t.loadOffset(tileOffsetB, at(tileCursor, wordBytes))
	for term := range min(4, t.target().lanes()) {
		t.multiplySides(
			side{t.rows, func(dst vector, i int) {
				t.broadcast(dst, indexed(t.row(i), tileOffset).plus(term*t.target().size))
			}},
			side{t.columns, func(dst vector, j int) {
				t.loadVector(dst, indexed(t.column(j), tileOffsetB).plus(term*t.target().vectorBytes))
			}})
		if term%2 == 0 {
			t.prefetch(at(tileAhead, term/2*lineBytes))
		}
	}
	t.endTurn(1)
}

// sumChannels takes one step a turn. The columns are adjacent vectors, so B needs one pointer.
func (t tile) sumChannels() {
	b, weight, value := t.column(0), vector(t.sums()), vector(t.sums()+1)
	t.load(tileCursor, argument("columns"))
	t.loadOffset(tileOffset, at(tileCursor, 0))
	t.load(b, argument("b"))
	for i := range t.rows + 1 { // the rows, and then b
		t.lea(gpr(i), indexed(gpr(i), tileOffset))
	}
	t.load(tileCursor, argument("steps"))
	t.label("first_step")
	t.loadOffset(tileOffset, at(tileCursor, 0))
	t.loadOffset(tileOffsetB, at(tileCursor, wordBytes))
	for j := range t.columns {
		bytes := j * t.target().vectorBytes
		t.loadVector(weight, indexed(b, tileOffsetB).plus(bytes))
		for i := range t.rows {
			t.loadVector(value, indexed(t.row(i), tileOffset).plus(bytes))
			t.multiplyAdd(t.sum(i, j), value, weight)
		}
	}
	t.prefetch(at(tileAhead, 0))
	t.endTurn(1)
}

func (t tile) endTurn(steps int) {
	t.addFrom(tileAhead, argument("aheadBytes"))
	if t.mode == burst {
		t.jumpUnlessBelow(tileAhead, argument("aheadEnd"), "next_row_ahead")
		t.label("in_row_ahead")
	}
	advance(t, tileCursor, steps*pairBytes)
	t.jumpIfBelow(tileCursor, argument("depth"), "first_step")
}

func (t tile) step(pair address) {
	fetchA := t.broadcast
	if t.mode == lanewise {
		fetchA = t.loadVector
	}
	through := func(offset address, first gpr, fetch func(vector, address)) func(vector, int) {
		return func(dst vector, i int) {
			if i == 0 {
				t.loadOffset(tileOffset, offset)
			}
			fetch(dst, indexed(first+gpr(i), tileOffset))
		}
	}
	t.multiplySides(side{t.rows, through(pair, t.row(0), fetchA)}, side{
		t.columns, through(pair.plus(wordBytes), t.column(0), t.loadVector),
	})
}

// side is the rows or the columns of a tile, for one term of the sums.
type side struct {
	count int
	fetch func(dst vector, i int)
}

// multiplySides holds the shorter side in registers, and streams the longer past it.
func (t tile) multiplySides(rows, columns side) {
	streamed, held, sum := rows, columns, t.sum
	if t.rows < t.columns {
		streamed, held, sum = columns, rows, func(j, i int) vector { return t.sum(i, j) }
	}
	firstHeld := vector(t.sums())
	passing := firstHeld + vector(held.count)
	for h := range held.count {
		held.fetch(firstHeld+vector(h), h)
	}
	for s := range streamed.count {
		streamed.fetch(passing, s)
		for h := range held.count {
			t.multiplyAdd(sum(s, h), passing, firstHeld+vector(h))
		}
	}
}

func (t tile) storeSums() {
	t.point(t.row(0), t.rows, "c", "rows", 1)
	t.load(tileCursor, argument("columns"))
	for j := range t.columns {
		t.loadOffset(t.column(j), at(tileCursor, j*pairBytes+wordBytes))
	}
	eachSum := func(do func(sum vector, home address)) {
		for i := range t.rows {
			for j := range t.columns {
				do(t.sum(i, j), indexed(t.row(i), t.column(j)))
			}
		}
	}
	if t.mode != lanewise && t.mode != sliding {
		t.addBias()
	}
	t.load(tileOffset, argument("add"))
	t.jumpIf(tileOffset, equal, 0, "store")
	eachSum(func(sum vector, home address) {
		old := vector(t.sums())
		t.loadVector(old, home)
		t.add(sum, sum, old)
	})
	t.label("store")
	if t.mode != lanewise && t.mode != sliding {
		t.rectify()
		t.clamp()
	}
	eachSum(func(sum vector, home address) { t.storeVector(home, sum) })
}

func (t tile) addBias() {
	bias := vector(t.sums())
	t.load(tileOffset, argument("bias"))
	t.jumpIf(tileOffset, equal, 0, "biased")
	for j := range t.columns {
		t.loadVector(bias, indexed(tileOffset, t.column(j)))
		for i := range t.rows {
			t.add(t.sum(i, j), t.sum(i, j), bias)
		}
	}
	t.label("biased")
}

func (t tile) rectify() {
	slope := vector(t.sums())
	t.load(tileOffset, argument("slope"))
	t.jumpIf(tileOffset, equal, 0, "rectified")
	t.broadcast(slope, at(tileOffset, 0))
	for v := range t.sums() {
		t.scaleNegative(vector(v), slope, slope+1)
	}
	t.label("rectified")
}

func (t tile) clamp() {
	bound := vector(t.sums())
	t.load(tileOffset, argument("bounds"))
	t.jumpIf(tileOffset, equal, 0, "clamped")
	for i, limit := range []func(v, bound vector){t.raise, t.lower} {
		t.broadcast(bound, at(tileOffset, i*t.target().size))
		for v := range t.sums() {
			limit(vector(v), bound)
		}
	}
	t.label("clamped")
}

// emitPeak writes a loop of multiply-adds that wait for nothing.
func emitPeak(m machine) {
	const sums = 12 // simd.peakSums
	for v := range sums + 1 {
		m.zero(vector(v))
	}
	repeat(m, 0, "turns", func() {
		for v := range sums {
			m.multiplyAdd(vector(v), sums, sums)
		}
	})
}
