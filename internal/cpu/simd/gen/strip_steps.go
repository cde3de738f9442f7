package main

// Sets of forms. The first two operands of a commutative step are listed in one order only.
const (
	rare        = "AM AU"
	commutative = rare + " MM MU"
	ordered     = commutative + " MA UA UM"
	products    = "AMM AMU AUM AUU MMA MUA MMM MMU MUM MUU AAM AAU"
)

// opcodes is in the order of simd.Opcode, which says what each does.
var opcodes = []opcode{
	{"Move", "M U", func(s step) { s.lanewise(func(dst vector, x []source) { copyTo(s, dst, x[0]) }) }},
	{"Sqrt", "A", unaryStep(squareRoot)},
	{"Floor", "A", unaryStep(roundDown)},
	{"Ceil", "A", unaryStep(roundUp)},
	{"Add", commutative, binaryStep(plus)},
	{"Sub", ordered, binaryStep(minus)},
	{"Mul", commutative + " AA", binaryStep(times)},
	{"Div", ordered, binaryStep(over)},
	{"Max", rare + " MA", binaryStep(greatest)},
	{"Min", rare + " MA", binaryStep(least)},
	{"AtLeast", "AU MU", binaryStep(atLeastNumber)},
	{"AtMost", "AU", binaryStep(atMostNumber)},
	{"Less", ordered, binaryStep(below)},
	{"LessEqual", rare + " MA UA", binaryStep(notAbove)},
	{"Equal", commutative, binaryStep(same)},
	{"And", rare + " MU", binaryStep(bitAnd)},
	{"Or", rare + " MU", binaryStep(bitOr)},
	{"Xor", "AU MU", binaryStep(bitXor)},
	{"AddBits", "AU", binaryStep(plusBits)},
	{"Exponent", "A", step.exponent},
	{"MulAdd", products, step.mulAdd},
	{"Blend", "AMM AMU AUM AUU MAM MAU MMA MUA", step.blendOperands},
	{"MulThenAdd", products, chainedStep(times, plus)},
	{"SubThenMul", "AMM AMU AUM AUU MAM MAU UAM UAU MMA MUA UMA MMM MMU MUM MUU UMM", chainedStep(minus, times)},
	{"ScaleBelow", "AUAU AUMU MUAU MUMU", step.scaleBelow},
	{"Logistic", "AM", step.logistic},
	{"Polynomial", "AU", func(s step) { s.polynomial(s.pointer(1)); s.next() }},
	{"Scale", "AM", func(s step) { s.scale(s.pointer(1)); s.next() }},
	{"Exp", "AUM", step.exp},

	{"Store", "AM", step.storeStrip},
	{"SumAcross", "AM", acrossStep(plus)},
	{"MaxAcross", "AM", acrossStep(greatest)},
	{"SumAlong", "AM", alongStep(plus)},
	{"MaxAlong", "AM", alongStep(greatest)},
	{"FoldSum", "UUUU", foldStep(plus)},
	{"FoldMax", "UUUU", foldStep(greatest)},
	{"CopyPart", "MM", step.copyPart},
	{"Prefetch", "M", step.prefetchStrip},
	{"NextStrip", "", step.nextStrip},
	{"NextRow", "", step.nextRow},
	{"Call", "MMM", step.suspend},
}

func unaryStep(op operation) func(step) {
	return func(s step) { s.lanewise(func(dst vector, x []source) { s.unary(op, dst, x[0]) }) }
}

func binaryStep(op operation) func(step) {
	return func(s step) { s.lanewise(func(dst vector, x []source) { s.binary(op, dst, x[0], x[1]) }) }
}

func chainedStep(first, second operation) func(step) {
	return func(s step) {
		s.lanewise(func(dst vector, x []source) {
			s.binary(first, s.spare(0), x[0], x[1])
			s.binary(second, dst, in(s.spare(0)), x[2])
		})
	}
}

func (s step) exponent() {
	s.lanewise(func(dst vector, _ []source) { s.shiftLanes(dst, dst, s.target().size, -s.target().mantissaBits()) })
}

func (s step) mulAdd() { s.lanewise(func(dst vector, x []source) { s.fused(dst, x[0], x[1], x[2]) }) }

func (s step) blendOperands() {
	s.lanewise(func(dst vector, x []source) { s.blend(dst, x[0], x[1], x[2]) })
}

func (s step) scaleBelow() {
	s.lanewise(func(dst vector, x []source) {
		plain, scaled := in(toRegister(s, x[2], s.spare(4))), s.spare(0)
		s.binary(times, scaled, plain, x[3])
		s.blendBelow(dst, x[0], x[1], in(scaled), plain, s.spare(1))
	})
}

func (s step) logistic() {
	sum, zero, one := s.spare(0), s.spare(2), s.spare(3)
	s.zero(zero)
	s.setOne(one)
	s.lanewise(func(dst vector, x []source) {
		s.add(sum, dst, one)
		s.blendBelow(dst, x[1], in(zero), in(dst), in(one), s.spare(1))
		s.binary(over, dst, in(dst), in(sum))
	})
}

// polynomial works on as many vectors at once as there are registers for their sums. It takes two or more coefficients.
func (s step) polynomial(coefficients gpr) {
	const cursor, left = freeRegister, freeRegister + 1
	t := s.target()
	group := t.vectors / 4
	coefficient := s.spare(group)
	for first := 0; first < t.stripVectors(); first += group {
		label := "next_term_" + string(rune('a'+first/group))
		s.loadUint16(left, at(stepRegister, stepBytes-2))
		advance(s, left, -1)
		s.lea(cursor, at(coefficients, 0))
		s.broadcast(coefficient, at(cursor, 0))
		for i := range group {
			s.move(s.spare(i), coefficient)
		}
		s.label(label)
		advance(s, cursor, t.size)
		s.broadcast(coefficient, at(cursor, 0))
		for i := range group {
			s.fused(s.spare(i), in(s.spare(i)), in(vector(first+i)), in(coefficient))
		}
		s.countDown(left, label)
		for i := range group {
			s.move(vector(first+i), s.spare(i))
		}
	}
}

// scale takes two factors, since 2ⁿ may be out of range where the product is not.
func (s step) scale(rounded gpr) {
	t, half, rest := s.target(), s.spare(0), s.spare(1)
	s.eachVector(func(v vector, bytes int) {
		s.loadVector(rest, at(rounded, bytes))
		s.shiftLanes(half, rest, t.size, -1)
		s.binary(minusBits, rest, in(rest), in(half))
		for _, factor := range []vector{half, rest} {
			s.shiftLanes(factor, factor, t.size, t.mantissaBits())
			s.multiply(v, v, factor)
		}
	})
}

// exp writes x as n·ln 2 + r, and gives 2ⁿ times a polynomial in r. It takes the whole strip
// through each of these stages in turn, so that their long chains overlap.
func (s step) exp() {
	constants, saved := s.pointer(1), s.pointer(2)
	lowest, highest, log2e, rounder, ln2High, ln2Low, n := s.spare(0), s.spare(1), s.spare(2), s.spare(3),
		s.spare(4), s.spare(5), s.spare(6)
	for v := lowest; v < n; v++ {
		s.broadcast(v, at(constants, 0))
		advance(s, constants, s.target().size)
	}
	s.eachVector(func(x vector, bytes int) {
		s.binary(atLeastNumber, x, in(x), in(lowest))
		s.binary(atMostNumber, x, in(x), in(highest))
		s.fused(n, in(x), in(log2e), in(rounder))
		s.storeVector(at(saved, bytes), n)
		s.subtract(n, n, rounder)
		s.multiplyAdd(x, n, ln2High)
		s.multiplyAdd(x, n, ln2Low)
	})
	s.polynomial(constants)
	s.scale(saved)
	s.next()
}

func (s step) storeStrip() {
	dst := s.pointer(1)
	s.eachVector(func(v vector, bytes int) { s.storeVector(at(dst, bytes), v) })
	s.next()
}

func acrossStep(op operation) func(step) {
	return func(s step) {
		totals := s.pointer(1)
		s.eachVector(func(v vector, bytes int) {
			s.binary(op, s.spare(0), in(v), from(at(totals, bytes)))
			s.storeVector(at(totals, bytes), s.spare(0))
		})
		s.next()
	}
}

func alongStep(op operation) func(step) {
	return func(s step) {
		// tree combines a range of the accumulator by halves, in the spares from dst on.
		var tree func(dst, first, count vector) vector
		tree = func(dst, first, count vector) vector {
			if count == 1 {
				return first
			}
			s.binary(op, dst, in(tree(dst, first, count/2)), in(tree(dst+1, first+count/2, count/2)))
			return dst
		}
		total := at(s.pointer(1), 0)
		v := tree(s.spare(0), 0, vector(s.target().stripVectors()))
		s.binary(op, v, in(v), from(total))
		s.storeVector(total, v)
		s.next()
	}
}

func foldStep(op operation) func(step) {
	return func(s step) {
		total, result, divisor, identity := s.pointer(0), s.pointer(1), s.pointer(2), s.pointer(3)
		v, other := s.spare(0), s.spare(1)
		s.loadVector(v, at(total, 0))
		for bytes := s.target().vectorBytes / 2; bytes >= s.target().size; bytes /= 2 {
			s.exchange(other, v, bytes)
			s.binary(op, v, in(v), in(other))
		}
		s.broadcast(other, at(divisor, 0))
		s.binary(over, v, in(v), in(other))
		s.storeElement(at(result, 0), v)
		s.broadcast(other, at(identity, 0))
		s.storeVector(at(total, 0), other)
		s.next()
	}
}

// copyPart ends with a vector that overlaps the one before, unless there is less than one in all.
func (s step) copyPart() {
	const left, spare = freeRegister, freeRegister + 1
	t, dst, src, v := s.target(), s.pointer(0), s.pointer(1), s.spare(0)
	move := func(m mover) {
		m.loadVector(v, at(src, 0))
		m.storeVector(at(dst, 0), v)
	}
	forward := func(elements int) {
		advance(s, dst, elements*t.size)
		advance(s, src, elements*t.size)
	}
	s.load(left, field(frameLeft))
	s.jumpIf(left, less, t.lanes(), "short")
	s.label("next_vector")
	move(s)
	forward(t.lanes())
	advance(s, left, -t.lanes())
	s.jumpIf(left, atLeast, t.lanes(), "next_vector")
	advance(s, left, -t.lanes())
	s.shift(left, map[int]int{4: 2, 8: 3}[t.size])
	s.addRegister(dst, left)
	s.addRegister(src, left)
	move(s)
	s.next()

	s.label("short")
	s.prepareTail(left, spare)
	s.tail(left, spare, move, forward)
	s.next()
}

func (s step) prefetchStrip() {
	const lineBytes = 64
	later := s.pointer(0)
	s.addFrom(later, at(freeRegister, operandAhead))
	for bytes := 0; bytes < s.target().stripVectors()*s.target().vectorBytes; bytes += lineBytes {
		s.prefetchNear(at(later, bytes))
	}
	s.next()
}

func (s step) nextStrip() {
	advance(s, offsetRegister, s.target().stripVectors()*s.target().vectorBytes)
	s.jumpIfBelow(offsetRegister, field(frameWhole), "again")
	s.goTo(frameAfterBody)
	s.label("again")
	s.goTo(frameBody)
}

func (s step) nextRow() {
	const word, entry, left = freeRegister, freeRegister + 1, freeRegister + 2
	s.load(word, field(frameRows))
	s.jumpIf(word, equal, 1, "over")
	advance(s, word, -1)
	s.store(field(frameRows), word)
	s.load(left, field(frameStepping))
	s.lea(entry, at(tableRegister, 0))
	s.label("next_entry")
	s.load(word, at(entry, operandBase))
	s.addFrom(word, at(entry, operandRowStep))
	s.store(at(entry, operandBase), word)
	advance(s, entry, operandBytes)
	s.countDown(left, "next_entry")
	s.set(offsetRegister, 0)
	s.goTo(frameFirst)

	s.label("over")
	s.set(stepRegister, 0)
	s.suspend()
}

// suspend saves the place in the program, before the routine returns to Go.
func (s step) suspend() {
	s.store(field(frameNext), stepRegister)
	s.store(field(frameOffset), offsetRegister)
}
