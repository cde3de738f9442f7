package main

// gpr and vector number a machine's general and vector registers from 0.
type (
	gpr    int
	vector int
)

// gprs is how many general registers every machine offers.
const gprs = 14

const (
	wordBytes  = 8
	pairBytes  = 2 * wordBytes // simd.Pair
	pieceBytes = 16            // the unit within which every machine can shuffle
)

// address is an argument's slot, or else base + offset + bytes.
type address struct {
	argument string
	base     gpr
	offset   gpr // from loadOffset
	indexed  bool
	bytes    int
}

func argument(name string) address     { return address{argument: name} }
func at(base gpr, bytes int) address   { return address{base: base, bytes: bytes} }
func indexed(base, offset gpr) address { return address{base: base, offset: offset, indexed: true} }

func (a address) plus(bytes int) address {
	a.bytes += bytes
	return a
}

type condition int

const (
	equal condition = iota
	unequal
	less
	atLeast
)

// target is one instruction set at one element type.
type target struct {
	isa         string
	size        int // of an element
	vectorBytes int
	vectors     int // registers
}

func (t target) lanes() int { return t.vectorBytes / t.size }

func (t target) element() string { return map[int]string{4: "float32", 8: "float64"}[t.size] }

// parameter is an argument of a kernel. In its type, T stands for the element.
type parameter struct{ name, typ string }

func parameters(typ string, names ...string) []parameter {
	list := make([]parameter, len(names))
	for i, name := range names {
		list[i] = parameter{name, typ}
	}
	return list
}

// machine is the instruction set that the kernels are written in, once for all targets.
type machine interface {
	target() target
	// function emits a routine around the instructions of body.
	function(name string, params []parameter, body func())
	scalarUnit
	vectorUnit
}

type scalarUnit interface {
	load(dst gpr, src address)
	store(dst address, src gpr)
	// loadOffset loads a count of elements, in the form that indexed and lea take.
	loadOffset(dst gpr, src address)
	lea(dst gpr, src address)
	set(dst gpr, value int)
	addFrom(dst gpr, src address)
	addRegister(dst, src gpr)
	subtractFrom(dst gpr, src address)
	and(dst gpr, mask int)
	// shift moves bits left, or right for a negative count.
	shift(dst gpr, bits int)
	prefetch(src address)

	label(name string)
	jump(label string)
	jumpIf(r gpr, c condition, value int, label string)
	jumpIfBelow(r gpr, limit address, label string)
	jumpUnlessBelow(r gpr, limit address, label string)
	// countDown decrements and jumps unless that gives zero.
	countDown(r gpr, label string)
}

type vectorUnit interface {
	loadVector(dst vector, src address)
	storeVector(dst address, src vector)
	broadcast(dst vector, src address)
	// loadPiece fills one piece of dst. Piece 0 must come first.
	loadPiece(dst vector, piece int, src address)

	zero(dst vector)
	move(dst, src vector)
	add(dst, a, b vector)
	subtract(dst, a, b vector)
	multiply(dst, a, b vector)
	multiplyAdd(dst, a, b vector)
	// raise and lower bring the lanes of v that pass a bound to it, and keep a NaN.
	raise(v, bound vector)
	lower(v, bound vector)
	// scaleNegative multiplies the lanes whose sign bit is set. It spoils two spare registers.
	scaleNegative(v, factor, spare vector)
	// raiseWords masks v, and raises each unsigned 32-bit word of best to v's.
	raiseWords(best, v, mask vector)
	// zip interleaves units of the given bytes from the low or high half of each piece.
	zip(dst, a, b vector, bytes int, high bool)
	// unzipPieces takes the even or the odd pieces of a and then of b.
	unzipPieces(dst, a, b vector, odd bool)
	// evenLanes sets a to the even lanes of a and then of b.
	evenLanes(a, b vector)

	// prepareTail readies tail for the count of lanes in a register, which must keep its
	// value and be less than a vector's. It spoils the spare and the last vector register.
	prepareTail(count, spare gpr)
	// tail emits body so that it touches only the first count lanes of memory. It may call
	// the step with one element at a time, and may spoil the spare register.
	tail(count, spare gpr, body func(m mover), step func(elements int))
}

// mover moves vectors, or what a tail leaves of them, to and from memory.
type mover interface {
	loadVector(dst vector, src address)
	storeVector(dst address, src vector)
}

// advance adds a number of bytes to a register.
func advance(m machine, r gpr, bytes int) { m.lea(r, at(r, bytes)) }

// repeat emits a loop that runs as often as an argument says, which is at least once.
func repeat(m machine, counter gpr, count string, body func()) {
	m.load(counter, argument(count))
	m.label("next_" + count)
	body()
	m.countDown(counter, "next_"+count)
}

// stride advances a pointer by the elements that an argument holds.
func stride(m machine, pointer gpr, elements string, spare gpr) {
	m.loadOffset(spare, argument(elements))
	m.lea(pointer, indexed(pointer, spare))
}
