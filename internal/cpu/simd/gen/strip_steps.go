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
	{"Polynomial", "AU", step.polynomial},
	{"Scale", "AM", step.scale},
	{"Exp", "AUM", step.exp},
	{"Sigmoid", "MUM", step.sigmoid},

	{"Store", "AM", step.storeStrip},
	{"SumAcross", "AM", acrossStep(plus)},
	{"MaxAcross", "AM", acrossStep(greatest)},
	{"SumAlong", "AM", alongStep(plus)},
	{"MaxAlong", "AM", alongStep(greatest)},
	{"DotAcross", "AMM AMA", step.dotAcross},
	{"DotAlong", "AMM AMA", step.dotAlong},
	{"FoldSum", "UUUU", foldStep(plus)},
	{"FoldMax", "UUUU", foldStep(greatest)},
	{"CopyPart", "MM", step.copyPart},
	{"Prefetch", "M MM MMM MMMM", step.prefetchStrip},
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

func (s step) storeStrip() {
	s.storeAccumulator(s.pointer(1))
	s.nextOrLoop()
}

func acrossStep(op operation) func(step) {
	return func(s step) {
		totals := s.pointer(1)
		s.eachVector(func(v vector, bytes int) {
			s.binary(op, s.spare(0), in(v), from(at(totals, bytes)))
			s.storeVector(at(totals, bytes), s.spare(0))
		})
		s.nextOrLoop()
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
		s.nextOrLoop()
	}
}

// secondFactor returns the vectors of a dot product's last operand.
func (s step) secondFactor() func(v vector, bytes int) source {
	if s.places[2] == 'A' {
		return func(v vector, _ int) source { return in(v) }
	}
	factors := s.pointer(2)
	return func(_ vector, bytes int) source { return from(at(factors, bytes)) }
}

func (s step) dotAcross() {
	totals, factor := s.pointer(1), s.secondFactor()
	s.eachVector(func(v vector, bytes int) {
		s.fused(s.spare(0), factor(v, bytes), in(v), from(at(totals, bytes)))
		s.storeVector(at(totals, bytes), s.spare(0))
	})
	s.nextOrLoop()
}

func (s step) dotAlong() {
	total, factor := at(s.pointer(1), 0), s.secondFactor()
	s.eachVector(func(v vector, bytes int) {
		sum := s.spare(int(v) % 2)
		if v < 2 {
			s.binary(times, sum, in(v), factor(v, bytes))
		} else {
			s.fused(sum, factor(v, bytes), in(v), in(sum))
		}
	})
	s.add(s.spare(0), s.spare(0), s.spare(1))
	s.binary(plus, s.spare(0), in(s.spare(0)), from(total))
	s.storeVector(total, s.spare(0))
	s.nextOrLoop()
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
	for operand := range s.places {
		later := s.pointer(operand)
		s.addFrom(later, at(freeRegister, operandAhead))
		for bytes := 0; bytes < s.target().stripVectors()*s.target().vectorBytes; bytes += lineBytes {
			s.prefetchNear(at(later, bytes))
		}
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
