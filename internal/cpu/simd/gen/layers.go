package main

import "fmt"

// layerMachine adds the instructions that only the layers between convolutions use.
// A lane of a mask vector is all ones or all zeros.
type layerMachine interface {
	machine
	layerMover
	// isLess sets the mask dst where a < b.
	isLess(dst, a, b vector)
	// insert copies the lanes of src that the mask picks.
	insert(dst, src, mask vector)
	// keepGreater replaces best, and its place, where it is no NaN and v is a NaN or greater.
	// It spoils two spare registers.
	keepGreater(best, place, v, vPlace, spare vector)

	// A group is as many registers as hold whole bytes of bits. So are the weights, whose
	// lanes are the integers 1, 2, 4 and so on; a machine may not need them.
	loadWeights(weights vector, src gpr)
	// loadBits expands bits into a group of masks.
	loadBits(group vector, src gpr, weights vector)
	// storeSigns stores a group's sign bits. It spoils the group and two spare registers.
	storeSigns(dst gpr, group, weights vector, spare gpr)
}

// layerMover is what the layers need of a mover.
type layerMover interface {
	mover
	// trim clears the lanes that a tail does not cover.
	trim(v vector)
	// storePlaces stores integer lanes as uint16s; in a tail, count of them. It spoils v and the spare.
	storePlaces(dst gpr, v, spare vector, count gpr)
}

// groupVectors returns the registers in a group.
func (t target) groupVectors() int { return max(8/t.lanes(), 1) }

func (l *library) emitLayers() {
	m := l.machine.(layerMachine)
	for _, k := range elementKernels {
		l.routine(k.name, capitalized(k.name), elementParameters, func() { k.emit(m) })
	}
	for _, k := range blockKernels {
		fmt.Fprintf(&l.table, "%s: blockRoutines[%s]{\n", k.name, l.target().element())
		l.routine("planes", capitalized(k.name), blockParameters, func() { k.emitPlanes(m) })
		l.routine("dense", capitalized(k.name)+"Dense", blockParameters, func() { k.emitDense(m) })
		l.table.WriteString("},\n")
	}
	l.routine("maxPool", "MaxPool", poolParameters, func() { emitMaxPool(m, 1) })
	l.routine("maxPoolEven", "MaxPoolEven", poolParameters, func() { emitMaxPool(m, 2) })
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

func (s sweep) emit(m layerMachine, body func(layerMover), step func(elements int)) {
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
	m.tail(s.tail, s.spare, func(memory mover) { body(memory.(layerMover)) }, step)
	m.label("swept")
}

// point sets a register to a pointer argument plus the bytes in another.
func point(m machine, dst gpr, pointer string, bytes gpr) {
	m.lea(dst, at(bytes, 0))
	m.addFrom(dst, argument(pointer))
}

func loadGroup(m machine, group vector, src gpr) {
	for i := range m.target().groupVectors() {
		m.loadVector(group+vector(i), at(src, i*m.target().vectorBytes))
	}
}
