package main

import (
	"math/bits"
	"slices"
)

// maxTileSide is simd.maxTileSide.
const maxTileSide = 8

var tileParameters = slices.Concat(
	parameters("*T", "a", "b", "c"),
	parameters("*Pair", "rows", "columns", "steps"),
	parameters("int", "depth", "tiles", "rowBytes", "columnBytes", "add"),
	parameters("uintptr", "ahead"),
	parameters("int", "aheadBytes"),
)

// tile is the micro-kernel of simd.Contraction: rows × columns vectors of sums in registers.
type tile struct {
	machine
	rows, columns int
	lanewise      bool
}

// The general registers of a tile, after a pointer for each row and column.
const (
	tileOffset gpr = gprs - 1 - iota
	tileCursor
	tileAhead
	tilePointers = int(tileAhead) // how many are left
)

// fits reports whether there are registers for the sums, all of the shorter side and one of the longer.
func (t tile) fits() bool {
	return t.rows+t.columns <= tilePointers && t.sums()+min(t.rows, t.columns)+1 <= t.target().vectors && t.sums() <= 24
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
	t.point(t.column(0), t.columns, "b", "columns", 0)
	for v := range t.sums() {
		t.zero(vector(v))
	}
	t.sumSteps()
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
	t.addFrom(tileAhead, argument("aheadBytes"))
	advance(t, tileCursor, 2*pairBytes)
	t.jumpIfBelow(tileCursor, argument("depth"), "first_step")
}

// side is the rows or the columns of a tile, for one step.
type side struct {
	count  int
	offset address
	fetch  func(dst vector, i int)
}

// step holds the shorter side in registers, and streams the longer past it.
func (t tile) step(pair address) {
	fetchA := t.broadcast
	if t.lanewise {
		fetchA = t.loadVector
	}
	streamed := side{t.rows, pair, func(dst vector, i int) { fetchA(dst, indexed(t.row(i), tileOffset)) }}
	held := side{t.columns, pair.plus(wordBytes), func(dst vector, j int) { t.loadVector(dst, indexed(t.column(j), tileOffset)) }}
	sum := t.sum
	if t.rows < t.columns {
		streamed, held, sum = held, streamed, func(j, i int) vector { return t.sum(i, j) }
	}

	firstHeld := vector(t.sums())
	passing := firstHeld + vector(held.count)
	t.loadOffset(tileOffset, held.offset)
	for h := range held.count {
		held.fetch(firstHeld+vector(h), h)
	}
	t.loadOffset(tileOffset, streamed.offset)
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
	t.load(tileOffset, argument("add"))
	t.jumpIf(tileOffset, equal, 0, "store")
	eachSum(func(sum vector, home address) {
		old := vector(t.sums())
		t.loadVector(old, home)
		t.add(sum, sum, old)
	})
	t.label("store")
	eachSum(func(sum vector, home address) { t.storeVector(home, sum) })
}
