package main

import (
	"fmt"
	"slices"
	"strings"
)

// operation is an instruction on whole vectors that the strip interpreter uses.
type operation int

const (
	plus operation = iota
	minus
	times
	over
	greatest // NaN if either operand is
	least
	atLeastNumber // greatest, where the second operand is no NaN
	atMostNumber
	below // gives a mask, as do the next two
	notAbove
	same
	bitAnd
	bitOr
	bitXor
	plusBits // as integers of the element's size
	minusBits
	plusWords // as 32-bit integers
	timesWords

	squareRoot
	roundDown
	roundUp
	fromInteger // float32 only
)

// source is a vector register, or memory that an instruction reads as one.
type source struct {
	vector
	memory *address
}

func in(v vector) source    { return source{vector: v} }
func from(a address) source { return source{memory: &a} }

func (s source) is(v vector) bool { return s.memory == nil && s.vector == v }

// stripMachine adds the instructions of the strip interpreter. Those that take sources
// may spoil the last three vector registers, if one is in memory or the machine needs a copy.
type stripMachine interface {
	machine
	unary(op operation, dst vector, a source)
	binary(op operation, dst vector, a, b source)
	// fused sets dst to a·b + c, rounded once.
	fused(dst vector, a, b, c source)
	// blend sets dst to a where the mask is set, and to b elsewhere.
	blend(dst vector, mask, a, b source)
	// blendBelow is blend with the mask x < y. It spoils the spare.
	blendBelow(dst vector, x, y, a, b source, spare vector)
	// shiftLanes moves the bits of each unit of some bytes left, or right for a negative count.
	shiftLanes(dst, src vector, bytes, bits int)
	// exchange brings to the first bytes of dst the bytes of src that follow those.
	exchange(dst, src vector, bytes int)
	storeElement(dst address, src vector)
	// blendNegative sets x to a where its sign bit is set, and to b elsewhere.
	blendNegative(x, a, b vector)

	loadUint16(dst gpr, src address)
	andRegister(dst, src gpr)
	addRegister(dst, src gpr)
	prefetchNear(src address)
	// jumpTo goes to the routine whose address is in a register.
	jumpTo(r gpr)
	// routineAddress loads the address of a routine.
	routineAddress(dst gpr, name string)
}

// toRegister returns a register that holds a source, which is the given one if it must be loaded.
func toRegister(m machine, s source, spare vector) vector {
	if s.memory == nil {
		return s.vector
	}
	m.loadVector(spare, *s.memory)
	return spare
}

func copyTo(m machine, dst vector, s source) {
	if v := toRegister(m, s, dst); v != dst {
		m.move(dst, v)
	}
}

// fromLast counts vector registers back from the last.
func (t target) fromLast(i int) vector { return vector(t.vectors - 1 - i) }

func (t target) mantissaBits() int { return map[int]int{4: 23, 8: 52}[t.size] }

// stripVectors returns how many registers, from the first, are the accumulator.
func (t target) stripVectors() int {
	if t.vectorBytes == pieceBytes {
		return 16
	}
	return 8
}

// The general registers that keep their meaning from step to step, and those free within one.
const (
	frameRegister gpr = iota
	stepRegister
	tableRegister
	offsetRegister
	operandRegisters // four of them
	freeRegister     = operandRegisters + 4
)

// The words of a simd.Frame, and of a simd.Operand.
const (
	frameNext = iota * wordBytes
	frameOffset
	frameFirst
	frameBody
	frameAfterBody
	frameWhole
	frameLeft
	frameRows
	frameStepping
	frameTable
)

const (
	operandBase = iota * wordBytes
	operandMoves
	operandRowStep
	operandAhead
	operandBytes
)

// The fields of a simd.Step, after the address of its routine.
const (
	stepOperands = wordBytes
	stepCount    = stepOperands + 4*2
	stepStore    = stepCount + 2
	stepLoops    = stepStore + 2
	stepBytes    = 3 * wordBytes
)

// opcode is a simd.Opcode, with the places that its operands can have.
type opcode struct {
	name  string
	forms string // separated by spaces
	emit  func(step)
}

// step emits the routine of one form.
type step struct {
	stripMachine
	places string
}

func (l *library) emitStrips() {
	m := l.machine.(stripMachine)
	var names []string
	for _, op := range opcodes {
		for places := range strings.SplitSeq(op.forms, " ") {
			name := l.name("Step" + op.name + places)
			names = append(names, name)
			m.function(name, nil, func() { op.emit(step{m, places}) })
			fmt.Fprintf(&l.stubs, "\nfunc %s()\n", name)
		}
	}
	l.routine("list", "ListSteps", parameters("*uintptr", "routines"), func() {
		m.load(0, argument("routines"))
		for i, name := range names {
			m.routineAddress(1, name)
			m.store(at(0, i*wordBytes), 1)
		}
	})
	l.routine("resume", "Resume", parameters("*byte", "frame"), func() {
		m.load(frameRegister, argument("frame"))
		m.load(tableRegister, field(frameTable))
		m.load(offsetRegister, field(frameOffset))
		step{stripMachine: m}.goTo(frameNext)
	})
	l.routine("repeat", "Repeat",
		slices.Concat(parameters("*T", "dst", "src"), parameters("int", "srcStride", "rows", "width")),
		func() { emitRepeat(m) })
	l.routine("twice", "Twice", []parameter{{"dst", "*T"}, {"src", "*T"}, {"vectors", "int"}}, func() { emitTwice(m) })
	l.routine("uniform", "Uniform", []parameter{{"dst", "*T"}, {"state", "*byte"}, {"vectors", "int"}},
		func() { emitUniform(m) })
}

// stripForms returns the source of simd.Forms.
func stripForms() string {
	var s strings.Builder
	s.WriteString("package simd\n\n// Forms lists the steps that the strip interpreter has routines for.\n")
	s.WriteString("var Forms = [...]Form{\n")
	for _, op := range opcodes {
		for places := range strings.SplitSeq(op.forms, " ") {
			fmt.Fprintf(&s, "{Op%s, %q},\n", op.name, places)
		}
	}
	return s.String() + "}\n"
}

func field(bytes int) address { return at(frameRegister, bytes) }

func (s step) dispatch() {
	s.load(freeRegister, at(stepRegister, 0))
	s.jumpTo(freeRegister)
}

// goTo continues at the step that a field of the frame points to.
func (s step) goTo(bytes int) {
	s.load(stepRegister, field(bytes))
	s.dispatch()
}

func (s step) next() {
	advance(s, stepRegister, stepBytes)
	s.dispatch()
}

// nextOrLoop is next, unless the step has taken over the NextStrip that followed it.
func (s step) nextOrLoop() {
	s.loadUint16(freeRegister, at(stepRegister, stepLoops))
	s.jumpIf(freeRegister, unequal, 0, "loop")
	s.next()
	s.label("loop")
	s.nextStrip()
}

// finish ends a step that sets the accumulator, and may have taken over the Store that followed it.
func (s step) finish() {
	s.loadUint16(freeRegister, at(stepRegister, stepStore))
	s.jumpIf(freeRegister, unequal, noStore, "store")
	s.next()
	s.label("store")
	s.addRegister(freeRegister, tableRegister)
	s.storeAccumulator(s.strip(operandRegisters))
	s.nextOrLoop()
}

// noStore is no multiple of operandBytes.
const noStore = 1

func (s step) storeAccumulator(dst gpr) {
	s.eachVector(func(v vector, bytes int) { s.storeVector(at(dst, bytes), v) })
}

// strip sets a register to the current strip of the table's entry that freeRegister points to.
func (s step) strip(r gpr) gpr {
	s.load(r, at(freeRegister, operandMoves))
	s.andRegister(r, offsetRegister)
	s.addFrom(r, at(freeRegister, operandBase))
	return r
}

// pointer returns a register with the address of an operand, and leaves that of its entry in freeRegister.
func (s step) pointer(operand int) gpr {
	r := operandRegisters + gpr(operand)
	s.loadUint16(freeRegister, at(stepRegister, stepOperands+2*operand))
	s.addRegister(freeRegister, tableRegister)
	if s.places[operand] == 'U' {
		s.load(r, at(freeRegister, operandBase))
		return r
	}
	return s.strip(r)
}

// spare returns a vector register outside the accumulator.
func (s step) spare(i int) vector { return vector(s.target().stripVectors() + i) }

// eachVector calls body with each register of the accumulator, and its bytes from the start of a strip.
func (s step) eachVector(body func(v vector, bytes int)) {
	for i := range s.target().stripVectors() {
		body(vector(i), i*s.target().vectorBytes)
	}
}

// lanewise emits a step that sets each vector of the accumulator from the same vector of its operands.
// Spares 0 and 1 are left to compute.
func (s step) lanewise(compute func(dst vector, x []source)) {
	pointers, operands, uniform := make([]gpr, len(s.places)), make([]source, len(s.places)), s.spare(2)
	for i, place := range s.places {
		if place != 'A' {
			pointers[i] = s.pointer(i)
		}
		if place == 'U' {
			s.broadcast(uniform, at(pointers[i], 0))
			operands[i] = in(uniform)
			uniform++
		}
	}
	s.eachVector(func(v vector, bytes int) {
		for i, place := range s.places {
			switch place {
			case 'A':
				operands[i] = in(v)
			case 'M':
				operands[i] = from(at(pointers[i], bytes))
			}
		}
		compute(v, operands)
	})
	s.finish()
}
