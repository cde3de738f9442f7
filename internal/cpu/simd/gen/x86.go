package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// x86 is AVX2 or AVX-512, through avo.
type x86 struct {
	*x86File
	t     target
	slots map[string]int
}

// x86File is an assembly file, which the element types of an instruction set share.
type x86File struct {
	asm   *build.Context
	masks operand.Mem // AVX2: a vector of ones, then one of zeros
}

func newX86File(isa string) *x86File {
	f := &x86File{asm: build.NewContext()}
	f.asm.ConstraintExpr("!purego")
	if isa == "avx2" {
		f.masks = f.asm.StaticGlobal("masks")
		f.asm.DataAttributes(attr.RODATA | attr.NOPTR)
		for _, word := range []int64{-1, -1, -1, -1, 0, 0, 0, 0} {
			f.asm.AppendDatum(operand.I64(word))
		}
	}
	return f
}

func (f *x86File) text() ([]byte, error) {
	file, err := f.asm.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	return printer.NewGoAsm(printer.Config{Name: generator}).Print(file)
}

var x86GPRs = [gprs]reg.GPPhysical{
	reg.RAX, reg.RBX, reg.RDX, reg.RSI, reg.RDI, reg.R8, reg.R9,
	reg.R10, reg.R11, reg.R12, reg.R13, reg.R14, reg.R15, reg.RCX,
}

func (x *x86) target() target { return x.t }
func (x *x86) wide() bool     { return x.t.vectorBytes == 64 }

func (x *x86) function(name string, params []parameter, body func()) {
	x.asm.Function(name)
	x.asm.Attributes(attr.NOSPLIT)
	x.asm.SignatureExpr("func" + strings.ReplaceAll(signature(x.t, params), "*Pair", "*[2]int"))
	x.slots, _ = layOut(x.t, params)
	body()
	x.asm.VZEROUPPER()
	x.asm.RET()
}

func (x *x86) mem(a address) operand.Mem {
	if a.argument != "" {
		return operand.NewParamAddr(a.argument, x.slots[a.argument])
	}
	m := operand.Mem{Base: x86GPRs[a.base], Disp: a.bytes}
	if a.indexed {
		m = m.Idx(x86GPRs[a.offset], uint8(x.t.size))
	}
	return m
}

func (x *x86) load(dst gpr, src address)         { x.asm.MOVQ(x.mem(src), x86GPRs[dst]) }
func (x *x86) store(dst address, src gpr)        { x.asm.MOVQ(x86GPRs[src], x.mem(dst)) }
func (x *x86) loadOffset(dst gpr, src address)   { x.load(dst, src) }
func (x *x86) lea(dst gpr, src address)          { x.asm.LEAQ(x.mem(src), x86GPRs[dst]) }
func (x *x86) set(dst gpr, value int)            { x.asm.MOVQ(operand.I32(value), x86GPRs[dst]) }
func (x *x86) addFrom(dst gpr, src address)      { x.asm.ADDQ(x.mem(src), x86GPRs[dst]) }
func (x *x86) subtractFrom(dst gpr, src address) { x.asm.SUBQ(x.mem(src), x86GPRs[dst]) }
func (x *x86) and(dst gpr, mask int)             { x.asm.ANDQ(operand.I32(mask), x86GPRs[dst]) }
func (x *x86) prefetch(src address)              { x.asm.PREFETCHT1(x.mem(src)) }
func (x *x86) label(name string)                 { x.asm.Label(name) }
func (x *x86) jump(label string)                 { x.asm.JMP(operand.LabelRef(label)) }

func (x *x86) shift(dst gpr, bits int) {
	if bits < 0 {
		x.asm.SHRQ(operand.U8(-bits), x86GPRs[dst])
		return
	}
	x.asm.SHLQ(operand.U8(bits), x86GPRs[dst])
}

func (x *x86) jumpIf(r gpr, c condition, value int, label string) {
	x.asm.CMPQ(x86GPRs[r], operand.I32(value))
	jumps := [...]func(operand.Op){equal: x.asm.JEQ, unequal: x.asm.JNE, less: x.asm.JLT, atLeast: x.asm.JGE}
	jumps[c](operand.LabelRef(label))
}

func (x *x86) jumpIfBelow(r gpr, limit address, label string) {
	x.asm.CMPQ(x86GPRs[r], x.mem(limit))
	x.asm.JCS(operand.LabelRef(label))
}

func (x *x86) jumpUnlessBelow(r gpr, limit address, label string) {
	x.asm.CMPQ(x86GPRs[r], x.mem(limit))
	x.asm.JCC(operand.LabelRef(label))
}

func (x *x86) countDown(r gpr, label string) {
	x.asm.DECQ(x86GPRs[r])
	x.asm.JNE(operand.LabelRef(label))
}

// part returns the low bytes of a vector register.
func part(v vector, bytes int) operand.Op {
	return reg.Vector.Lookup(reg.Index(v), map[int]reg.Spec{16: reg.S128, 32: reg.S256, 64: reg.S512}[bytes])
}

func (x *x86) v(v vector) operand.Op { return part(v, x.t.vectorBytes) }

// typed emits an instruction whose name ends in S or D for the element type.
func (x *x86) typed(stem string, operands ...operand.Op) {
	x.emit(stem+x.pick("S", "D"), operands...)
}

// emit goes around avo's constructors, which are one for each name. The registers
// are physical, so avo need not know which of them an instruction writes.
func (x *x86) emit(opcode string, operands ...operand.Op) {
	x.asm.Instruction(&ir.Instruction{Opcode: opcode, Operands: operands})
}

func (x *x86) pick(single, double string) string {
	if x.t.size == 4 {
		return single
	}
	return double
}

func (x *x86) loadVector(dst vector, src address)  { x.typed("VMOVUP", x.mem(src), x.v(dst)) }
func (x *x86) storeVector(dst address, src vector) { x.typed("VMOVUP", x.v(src), x.mem(dst)) }
func (x *x86) broadcast(dst vector, src address)   { x.typed("VBROADCASTS", x.mem(src), x.v(dst)) }
func (x *x86) zero(dst vector)                     { x.typed("VXORP", x.v(dst), x.v(dst), x.v(dst)) }
func (x *x86) move(dst, src vector)                { x.typed("VMOVAP", x.v(src), x.v(dst)) }
func (x *x86) add(dst, a, b vector)                { x.typed("VADDP", x.v(b), x.v(a), x.v(dst)) }
func (x *x86) subtract(dst, a, b vector)           { x.typed("VSUBP", x.v(b), x.v(a), x.v(dst)) }
func (x *x86) multiply(dst, a, b vector)           { x.typed("VMULP", x.v(b), x.v(a), x.v(dst)) }
func (x *x86) multiplyAdd(dst, a, b vector)        { x.typed("VFMADD231P", x.v(b), x.v(a), x.v(dst)) }

// These instructions give their second operand if either is a NaN.
func (x *x86) raise(v, bound vector) { x.typed("VMAXP", x.v(v), x.v(bound), x.v(v)) }
func (x *x86) lower(v, bound vector) { x.typed("VMINP", x.v(v), x.v(bound), x.v(v)) }

func (x *x86) loadPiece(dst vector, piece int, src address) {
	switch {
	case piece == 0:
		x.asm.VMOVUPS(x.mem(src), part(dst, pieceBytes))
	case x.wide():
		x.asm.VINSERTF32X4(operand.U8(piece), x.mem(src), x.v(dst), x.v(dst))
	default:
		x.asm.VINSERTF128(operand.U8(piece), x.mem(src), x.v(dst), x.v(dst))
	}
}

func (x *x86) scaleNegative(v, factor, spare vector) {
	if x.wide() {
		x.emit(x.pick("VPMOVD2M", "VPMOVQ2M"), x.v(v), reg.K2)
		x.typed("VMULP", x.v(factor), x.v(v), reg.K2, x.v(v))
		return
	}
	x.multiply(spare, v, factor)
	x.typed("VBLENDVP", x.v(v), x.v(spare), x.v(v), x.v(v))
}

func (x *x86) zip(dst, a, b vector, bytes int, high bool) {
	half := map[bool]string{false: "L", true: "H"}[high]
	x.emit(fmt.Sprintf("VUNPCK%sP%s", half, map[int]string{4: "S", 8: "D"}[bytes]), x.v(b), x.v(a), x.v(dst))
}

func (x *x86) unzipPieces(dst, a, b vector, odd bool) {
	opcode, selector := "VPERM2F128", map[bool]operand.U8{false: 0x20, true: 0x31}
	if x.wide() {
		opcode, selector = "VSHUFF64X2", map[bool]operand.U8{false: 0b10_00_10_00, true: 0b11_01_11_01}
	}
	x.emit(opcode, selector[odd], x.v(b), x.v(a), x.v(dst))
}

func (x *x86) evenLanes(a, b vector) {
	// Within each piece first, which leaves a's and b's words alternating.
	if x.t.size == 4 {
		x.asm.VSHUFPS(operand.U8(0b10_00_10_00), x.v(b), x.v(a), x.v(a))
	} else {
		x.zip(a, a, b, wordBytes, false)
	}
	const evensFirst = operand.U8(0b11_01_10_00)
	x.asm.VPERMPD(evensFirst, x.v(a), x.v(a))
	if x.wide() {
		x.asm.VSHUFF64X2(evensFirst, x.v(a), x.v(a), x.v(a))
	}
}

func (x *x86) tailMask() operand.Op { return x.v(vector(x.t.vectors - 1)) }

func (x *x86) prepareTail(count, spare gpr) {
	n, r := x86GPRs[count], x86GPRs[spare]
	if x.wide() {
		x.set(spare, -1)
		x.asm.BZHIQ(n, r, r)
		x.asm.KMOVW(r.As32(), reg.K1)
		return
	}
	x.asm.LEAQ(x.masks.Offset(x.t.vectorBytes), r)
	x.asm.NEGQ(n)
	x.loadVector(vector(x.t.vectors-1), indexed(spare, count))
	x.asm.NEGQ(n)
}

func (x *x86) tail(_, _ gpr, body func(mover), _ func(int)) { body(maskedX86{x}) }

type maskedX86 struct{ *x86 }

func (x maskedX86) loadVector(dst vector, src address) {
	if x.wide() {
		x.emit("VMOVUP"+x.pick("S", "D")+".Z", x.mem(src), reg.K1, x.v(dst))
		return
	}
	x.typed("VMASKMOVP", x.mem(src), x.tailMask(), x.v(dst))
}

func (x maskedX86) storeVector(dst address, src vector) {
	if x.wide() {
		x.typed("VMOVUP", x.v(src), reg.K1, x.mem(dst))
		return
	}
	x.typed("VMASKMOVP", x.v(src), x.tailMask(), x.mem(dst))
}
