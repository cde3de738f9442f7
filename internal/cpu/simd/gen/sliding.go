package main

// sumSliding keeps a window of A in registers for each row. A term loads one vector over
// the oldest, so the loop is unrolled until the registers are back in their places.
func (t tile) sumSliding() {
	cursor := func(i int) gpr { return gpr(t.rows + i) }
	b, left := cursor(t.rows), cursor(t.rows+1)
	window := func(i, j int) vector { return vector(t.sums()) + t.sum(i, j%t.columns) }
	weight, bytes := vector(2*t.sums()), t.target().vectorBytes
	fetch := func(j int) {
		for i := range t.rows {
			t.loadVector(window(i, j), at(cursor(i), j*bytes))
		}
	}

	t.load(tileCursor, argument("columns"))
	t.loadOffset(tileOffset, at(tileCursor, 0))
	for i := range t.rows {
		t.lea(t.row(i), indexed(t.row(i), tileOffset))
	}
	t.load(tileCursor, argument("steps"))
	t.label("next_step")
	t.loadOffset(tileOffset, at(tileCursor, 0))
	for i := range t.rows {
		t.lea(cursor(i), indexed(t.row(i), tileOffset))
	}
	t.load(b, argument("b"))
	t.loadOffset(tileOffset, at(tileCursor, wordBytes))
	t.lea(b, indexed(b, tileOffset))
	t.load(left, argument("terms"))
	for j := range t.columns - 1 {
		fetch(j)
	}

	t.label("next_turn")
	for term := range t.columns {
		fetch(term + t.columns - 1)
		t.loadVector(weight, at(b, term*bytes))
		for j := range t.columns {
			for i := range t.rows {
				t.multiplyAdd(t.sum(i, j), window(i, term+j), weight)
			}
		}
		t.prefetch(at(tileAhead, 0))
		t.addFrom(tileAhead, argument("aheadBytes"))
		advance(t, left, -1)
		t.jumpIf(left, equal, 0, "end_of_step")
	}
	for i := range t.rows {
		advance(t, cursor(i), t.columns*bytes)
	}
	advance(t, b, t.columns*bytes)
	t.jump("next_turn")

	t.label("end_of_step")
	advance(t, tileCursor, pairBytes)
	t.jumpIfBelow(tileCursor, argument("depth"), "next_step")
}
