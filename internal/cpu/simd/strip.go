package simd

import (
	"sync"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
)

// The strip interpreter runs a short program on rows of elements, one strip at a time.
// A strip is as many elements as half the vector registers hold, or a quarter with AVX-512.
// Those registers are the accumulator: each step leaves its result there, and jumps straight
// to the routine of the next step. So a chain of operators costs one load and one store.

// Opcode is what a step does with its operands a, b, c and d.
type Opcode uint8

// These steps set the accumulator. Each operator in them rounds its own result.
// A mask has all of a lane's bits set, or none.
const (
	OpMove Opcode = iota
	OpSqrt
	OpFloor
	OpCeil
	OpAdd
	OpSub
	OpMul
	OpDiv
	OpMax     // NaN if either is
	OpMin     // likewise
	OpAtLeast // OpMax, where b is no NaN
	OpAtMost  // OpMin, where b is no NaN
	OpLess    // a mask
	OpLessEqual
	OpEqual
	OpAnd
	OpOr
	OpXor
	OpAddBits    // as integers
	OpExponent   // a's bits, shifted right past the mantissa
	OpMulAdd     // a·b + c, which assembly rounds once
	OpBlend      // b where the mask a is set, or else c
	OpMulThenAdd // a·b + c
	OpSubThenMul // (a − b)·c
	OpScaleBelow // c·d where a < b, or else c
	OpPolynomial // in a, with the step's Count coefficients from b on, the highest first
	OpScale      // a·2ⁿ, where b is n + Rounder
	// OpExp is eᵃ. From b on are the bounds of a, log₂e, Rounder, the two parts of −ln 2,
	// and ExpTerms coefficients. It overwrites c.
	OpExp
	// OpSigmoid has constants like those of OpExp, but with −0 for the upper bound, and a power of two, 2ᵏ, at the
	// end. Its Rounder has k less the exponent's bias added.
	OpSigmoid

	// These steps keep the accumulator.

	OpStore     // sets b to a
	OpSumAcross // adds a to b
	OpMaxAcross // sets b to the greater of a and b
	OpSumAlong  // adds all of a to the first vector of b
	OpMaxAlong  // likewise
	OpDotAcross // OpSumAcross of a·c
	OpDotAlong  // OpSumAlong of a·c
	OpFoldSum   // sets b to the sum of the first vector of a over c, and that vector to d
	OpFoldMax   // likewise
	OpCopyPart  // sets a to b, for only the elements that are left of the row
	OpPrefetch  // asks for the memory of a later strip of each operand
	OpNextStrip // ends the body
	OpNextRow   // ends the program
	OpCall      // sets a to the program's function number Count of b and c. It spoils the accumulator.

	// Opcodes is their number.
	Opcodes
)

// Where an operand of a step is.
const (
	InAccumulator = 'A'
	InMemory      = 'M' // a strip
	Uniform       = 'U' // one element, for all lanes
)

// Form is an opcode, and a letter for where each of its operands is. Forms lists those that exist.
type Form struct {
	Op     Opcode
	Places string
}

// Step is one instruction of a Program.
type Step struct {
	routine  uintptr   // its address, or for the twin its place in Forms
	operands [4]uint16 // in bytes from the start of the table
	count    uint16

	// A jump to the next routine costs about as much as an operator, so assembly
	// can do an OpStore and an OpNextStrip as part of the step before.
	store uint16 // an operand, or noStore
	loops uint16 // 1 or 0
	op    Opcode
}

const noStore = 1

// Program is the steps for one row. Its body starts at step 0 and ends with OpNextStrip.
// The steps from Tail run once if less than a strip is left, and those from End run last.
type Program struct {
	Steps     []Step
	Tail, End int
	Functions []func(a, b float64) float64
}

// Operand is an entry in the table of a Frame.
type Operand struct {
	Base    unsafe.Pointer
	Moves   int // −1 if it moves along the row from strip to strip, or else 0
	RowStep int // in bytes
	Ahead   int // the bytes from a strip to the one that OpPrefetch asks for
}

const operandBytes = int(unsafe.Sizeof(Operand{}))

// Frame is one thread's state in the interpreter. The generator knows the order of its fields.
type Frame struct {
	next   *Step // nil once the program is over
	offset int   // of the strip in its row, in bytes

	first, body, afterBody *Step
	whole                  int // the bytes of a row that fill strips
	left                   int // the elements after those
	rows                   int
	stepping               int // how many entries of the table have a RowStep

	Table []Operand
}

// stripRoutines is the generator's table for the interpreter.
type stripRoutines[T conv.Float] struct {
	resume    func(frame *byte)
	list      func(routines *uintptr)
	listed    sync.Once
	addresses [len(Forms)]uintptr // which list fills

	repeat  func(dst, src *T, srcStride, rows, width int)
	twice   func(dst, src *T, vectors int)
	uniform func(dst *T, state *byte, vectors int)
}

// MaxStrip is the longest strip of any instruction set.
const MaxStrip = 128

// Strip returns the elements in a strip.
func (k *Kernels[T]) Strip() int {
	if k.Lanes*sizeOf[T]() == pieceBytes {
		return 16 * k.Lanes
	}
	return 8 * k.Lanes
}

// Assembled reports whether the kernels are assembly, and so whether OpMulAdd rounds once.
func (k *Kernels[T]) Assembled() bool { return k.asm != nil }

// Rounder returns the number whose sum with a small x has x, rounded, in its last bits.
func Rounder[T conv.Float]() float64 {
	if sizeOf[T]() == 4 {
		return 0x1.8p23 + 2*127
	}
	return 0x1.8p52 + 2*1023
}

// ExpTerms returns how many coefficients OpExp takes.
func ExpTerms[T conv.Float]() int { return choose(sizeOf[T]() == 4, 7, 14) }

// Append adds a step of the form with a number in Forms. Its operands are places in the table.
func (k *Kernels[T]) Append(steps []Step, form int, operands [4]int, count int) []Step {
	s := Step{routine: uintptr(form), count: uint16(count), store: noStore, op: Forms[form].Op}
	for i := range Forms[form].Places {
		s.operands[i] = uint16(operands[i] * operandBytes)
	}
	if k.asm == nil {
		return append(steps, s)
	}
	if len(steps) > 0 && steps[len(steps)-1].takeOver(s) {
		return steps
	}
	r := k.asm.strips
	r.listed.Do(func() { r.list(&r.addresses[0]) })
	s.routine = r.addresses[form]
	return append(steps, s)
}

// takeOver makes a step do the work of the next one too, if it can.
func (s *Step) takeOver(next Step) bool {
	switch {
	case next.op == OpStore && s.op < OpStore && s.store == noStore:
		s.store = next.operands[1]
	case next.op == OpNextStrip && (s.store != noStore || OpStore <= s.op && s.op <= OpDotAlong):
		s.loops = 1
	default:
		return false
	}
	return true
}

// Interpret runs a program on rows of columns. From row to row, it advances the first
// entries of the table, as many as stepping says. The caller keeps the call short.
func (k *Kernels[T]) Interpret(f *Frame, p *Program, rows, columns, stepping int) {
	strip := k.Strip()
	f.left = columns & (strip - 1)
	f.offset, f.whole, f.rows, f.stepping = 0, (columns-f.left)*sizeOf[T](), rows, stepping
	f.body, f.afterBody = &p.Steps[0], &p.Steps[p.End]
	if f.left > 0 {
		f.afterBody = &p.Steps[p.Tail]
	}
	f.first = f.body
	if f.whole == 0 {
		f.first = f.afterBody
	}
	for f.next = f.first; ; f.next = f.next.following() {
		if k.asm != nil {
			k.asm.strips.resume((*byte)(unsafe.Pointer(f)))
		} else {
			k.resumeTwin(f)
		}
		if f.next == nil {
			return
		}
		n, function := k.live(f), p.Functions[f.next.count]
		a, b, c := elementsOf[T](f, 0, n), elementsOf[T](f, 1, n), elementsOf[T](f, 2, n)
		for i := range a {
			a[i] = T(function(float64(b[i]), float64(c[i])))
		}
	}
}

func (s *Step) following() *Step { return (*Step)(unsafe.Add(unsafe.Pointer(s), unsafe.Sizeof(*s))) }

// live returns how many elements of the current strip are inside the row.
func (k *Kernels[T]) live(f *Frame) int {
	if f.offset < f.whole {
		return k.Strip()
	}
	return f.left
}

// elementsOf returns the memory of an operand of the current step.
func elementsOf[T conv.Float](f *Frame, operand, n int) []T {
	entry := &f.Table[int(f.next.operands[operand])/operandBytes]
	return unsafe.Slice((*T)(unsafe.Add(entry.Base, f.offset&entry.Moves)), n)
}
