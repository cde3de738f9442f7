package main

// emitRepeat is simd.Repeat. What a row writes past its end, the next row overwrites.
func emitRepeat(m stripMachine) {
	const (
		dst gpr = iota
		src
		rows
		width
		rowStep
		srcStep
		cursor
		left
	)
	t := m.target()
	m.load(dst, argument("dst"))
	m.load(src, argument("src"))
	m.load(rows, argument("rows"))
	m.load(width, argument("width"))
	m.loadOffset(rowStep, argument("width"))
	m.loadOffset(srcStep, argument("srcStride"))
	nextRow := func(label string) {
		m.lea(dst, indexed(dst, rowStep))
		m.lea(src, indexed(src, srcStep))
		m.countDown(rows, label)
	}
	m.jumpIf(width, atLeast, t.lanes()+1, "long_row")
	m.label("short_row")
	m.broadcast(0, at(src, 0))
	m.storeVector(at(dst, 0), 0)
	nextRow("short_row")
	m.jump("done")

	m.label("long_row")
	m.broadcast(0, at(src, 0))
	m.lea(cursor, at(dst, 0))
	m.lea(left, at(width, 0))
	m.label("next_vector")
	m.storeVector(at(cursor, 0), 0)
	advance(m, cursor, t.vectorBytes)
	advance(m, left, -t.lanes())
	m.jumpIf(left, atLeast, 1, "next_vector")
	nextRow("long_row")
	m.label("done")
}

// emitUniform is expr.Uniform, from a simd.Generator. With float64, the upper half of each lane is 0 throughout.
func emitUniform(m stripMachine) {
	const (
		dst gpr = iota
		state
		left
	)
	const (
		step vector = iota
		key
		firstFactor
		secondFactor
		scale
		counters
		bits
		shifted
	)
	t := m.target()
	m.load(dst, argument("dst"))
	m.load(state, argument("state"))
	for v := range counters {
		m.broadcast(v, at(state, int(v)*t.size))
	}
	m.loadVector(counters, at(state, int(counters)*t.size))
	fold := func(src vector, shift int) {
		m.shiftLanes(shifted, src, 4, -shift)
		m.binary(bitXor, bits, in(src), in(shifted))
	}
	mix := func(src vector) {
		fold(src, 16)
		m.binary(timesWords, bits, in(bits), in(firstFactor))
		fold(bits, 13)
		m.binary(timesWords, bits, in(bits), in(secondFactor))
		fold(bits, 16)
	}
	repeat(m, left, "vectors", func() {
		mix(counters)
		m.binary(bitXor, bits, in(bits), in(key))
		mix(bits)
		m.shiftLanes(bits, bits, 4, -8)
		if t.size == 4 {
			m.unary(fromInteger, bits, in(bits))
			m.multiply(bits, bits, scale)
		} else {
			// The scale is the power of two whose last place is worth 2⁻²⁴.
			m.binary(bitOr, bits, in(bits), in(scale))
			m.subtract(bits, bits, scale)
		}
		m.storeVector(at(dst, 0), bits)
		advance(m, dst, t.vectorBytes)
		m.binary(plusWords, counters, in(counters), in(step))
	})
}

// emitTwice copies whole vectors, each element twice.
func emitTwice(m stripMachine) {
	const (
		dst gpr = iota
		src
		left
	)
	t := m.target()
	m.load(dst, argument("dst"))
	m.load(src, argument("src"))
	repeat(m, left, "vectors", func() {
		low, high := vector(1), vector(2)
		m.loadVector(0, at(src, 0))
		m.zip(low, 0, 0, t.size, false)
		m.zip(high, 0, 0, t.size, true)
		// The pieces of low and high must alternate.
		for bytes := pieceBytes; bytes < t.vectorBytes; bytes *= 2 {
			m.unzipPieces(low+2, low, high, false)
			m.unzipPieces(high+2, low, high, true)
			low, high = low+2, high+2
		}
		m.storeVector(at(dst, 0), low)
		m.storeVector(at(dst, t.vectorBytes), high)
		advance(m, dst, 2*t.vectorBytes)
		advance(m, src, t.vectorBytes)
	})
}
