package main

// poolMachine adds the instructions that only pooling uses.
type poolMachine interface {
	machine
	poolMover
	// keepGreater replaces best, and its place, where it is no NaN and v is a NaN or greater.
	// It spoils two spare registers.
	keepGreater(best, place, v, vPlace, spare vector)
}

// poolMover is what pooling needs of a mover.
type poolMover interface {
	mover
	// storePlaces stores integer lanes as uint16s; in a tail, count of them. It spoils v and the spare.
	storePlaces(dst gpr, v, spare vector, count gpr)
}

func (l *library) emitPools() {
	m := l.machine.(poolMachine)
	l.routine("maxPool", "MaxPool", poolParameters, func() { emitMaxPool(m, 1) })
	l.routine("maxPoolEven", "MaxPoolEven", poolParameters, func() { emitMaxPool(m, 2) })
	l.emitWeightedSums()
}

// sweep is a loop over as many elements as an argument says, with its registers.
type sweep struct {
	width             string
	left, tail, spare gpr
}

func (s sweep) prepare(m machine) {
	m.load(s.tail, argument(s.width))
	m.and(s.tail, m.target().lanes()-1)
	m.prepareTail(s.tail, s.spare)
}

func (s sweep) emit(m poolMachine, body func(poolMover), step func(elements int)) {
	lanes := m.target().lanes()
	m.load(s.left, argument(s.width))
	m.jumpIf(s.left, less, lanes, "tail")
	m.label("next_vector")
	body(m)
	step(lanes)
	advance(m, s.left, -lanes)
	m.jumpIf(s.left, atLeast, lanes, "next_vector")
	m.label("tail")
	m.jumpIf(s.tail, equal, 0, "swept")
	m.tail(s.tail, s.spare, func(memory mover) { body(memory.(poolMover)) }, step)
	m.label("swept")
}

// point sets a register to a pointer argument plus the bytes in another.
func point(m machine, dst gpr, pointer string, bytes gpr) {
	m.lea(dst, at(bytes, 0))
	m.addFrom(dst, argument(pointer))
}
