package main

import (
	"bytes"
	"fmt"
	"math/bits"
)

// neon writes arm64 assembly as text, since avo knows only x86.
type neon struct {
	*neonFile
	t     target
	slots map[string]int
}

type neonFile struct{ bytes.Buffer }

func newNEONFile() *neonFile {
	f := &neonFile{}
	fmt.Fprintf(f, "%s\n//go:build !purego\n\n#include \"textflag.h\"\n", header)
	return f
}

func (f *neonFile) text() ([]byte, error) { return f.Bytes(), nil }

// Registers beyond those that kernels name.
const (
	neonAddress gpr = gprs + iota
	neonValue
)

func (n *neon) target() target { return n.t }

func (n *neon) emit(format string, args ...any) { fmt.Fprintf(n, "\t"+format+"\n", args...) }

func (n *neon) function(name string, params []parameter, body func()) {
	var size int
	n.slots, size = layOut(n.t, params)
	fmt.Fprintf(n, "\n// func %s%s\nTEXT ·%[1]s(SB), NOSPLIT, $0-%[3]d\n", name, signature(n.t, params), size)
	body()
	n.emit("RET")
}

// mem returns an operand, having first added up what one operand cannot.
func (n *neon) mem(a address) string {
	switch {
	case a.argument != "":
		return fmt.Sprintf("%s+%d(FP)", a.argument, n.slots[a.argument])
	case !a.indexed:
		return fmt.Sprintf("%d(R%d)", a.bytes, a.base)
	case a.bytes == 0:
		return fmt.Sprintf("(R%d)(R%d)", a.base, a.offset)
	}
	n.lea(neonAddress, indexed(a.base, a.offset))
	return n.mem(at(neonAddress, a.bytes))
}

// pointer returns a register that holds the address.
func (n *neon) pointer(a address) gpr {
	if a.argument == "" && !a.indexed && a.bytes == 0 {
		return a.base
	}
	n.lea(neonAddress, a)
	return neonAddress
}

func (n *neon) load(dst gpr, src address)  { n.emit("MOVD %s, R%d", n.mem(src), dst) }
func (n *neon) store(dst address, src gpr) { n.emit("MOVD R%d, %s", src, n.mem(dst)) }
func (n *neon) set(dst gpr, value int)     { n.emit("MOVD $%d, R%d", value, dst) }
func (n *neon) and(dst gpr, mask int)      { n.emit("AND $%d, R%d", mask, dst) }
func (n *neon) prefetch(src address)       { n.emit("PRFM (R%d), PLDL2KEEP", n.pointer(src)) }
func (n *neon) label(name string)          { fmt.Fprintf(n, "\n%s:\n", name) }
func (n *neon) jump(label string)          { n.emit("B %s", label) }

func (n *neon) loadOffset(dst gpr, src address) {
	n.load(dst, src)
	n.shift(dst, bits.TrailingZeros(uint(n.t.size)))
}

func (n *neon) lea(dst gpr, src address) {
	if src.argument != "" {
		n.emit("MOVD $%s, R%d", n.mem(src), dst)
		return
	}
	if src.indexed {
		n.emit("ADD R%d, R%d, R%d", src.offset, src.base, dst)
		src.base = dst
	}
	if src.bytes != 0 || src.base != dst {
		n.emit("ADD $%d, R%d, R%d", src.bytes, src.base, dst)
	}
}

func (n *neon) addFrom(dst gpr, src address) {
	n.load(neonValue, src)
	n.emit("ADD R%d, R%d", neonValue, dst)
}

func (n *neon) subtractFrom(dst gpr, src address) {
	n.load(neonValue, src)
	n.emit("SUB R%d, R%d", neonValue, dst)
}

func (n *neon) shift(dst gpr, bits int) {
	if bits < 0 {
		n.emit("LSR $%d, R%d", -bits, dst)
		return
	}
	n.emit("LSL $%d, R%d", bits, dst)
}

func (n *neon) jumpIf(r gpr, c condition, value int, label string) {
	n.emit("CMP $%d, R%d", value, r)
	n.emit("%s %s", [...]string{equal: "BEQ", unequal: "BNE", less: "BLT", atLeast: "BGE"}[c], label)
}

func (n *neon) jumpIfBelow(r gpr, limit address, label string) {
	n.load(neonValue, limit)
	n.emit("CMP R%d, R%d", neonValue, r)
	n.emit("BLO %s", label)
}

func (n *neon) jumpUnlessBelow(r gpr, limit address, label string) {
	n.load(neonValue, limit)
	n.emit("CMP R%d, R%d", neonValue, r)
	n.emit("BHS %s", label)
}

func (n *neon) countDown(r gpr, label string) {
	n.emit("SUBS $1, R%d", r)
	n.emit("BNE %s", label)
}

// lanesOf returns a register as units of the given bytes.
func lanesOf(v vector, bytes int) string {
	return fmt.Sprintf("V%d.%s", v, map[int]string{1: "B16", 4: "S4", 8: "D2"}[bytes])
}

func (n *neon) v(v vector) string { return lanesOf(v, n.t.size) }

func (n *neon) three(opcode string, bytes int, dst, a, b vector) {
	n.emit("%s %s, %s, %s", opcode, lanesOf(b, bytes), lanesOf(a, bytes), lanesOf(dst, bytes))
}

// encode emits a vector instruction that Go's assembler lacks, from its float32 encoding.
func (n *neon) encode(name string, opcode uint32, dst, a, b vector) {
	double := uint32(n.t.size / 8 << 22)
	n.emit("WORD $%#08x // %s %s, %s, %s", opcode|double|uint32(b<<16|a<<5|dst), name, n.v(b), n.v(a), n.v(dst))
}

func (n *neon) loadVector(dst vector, src address)       { n.emit("FMOVQ %s, F%d", n.whole(src), dst) }
func (n *neon) storeVector(dst address, src vector)      { n.emit("FMOVQ F%d, %s", src, n.whole(dst)) }
func (n *neon) loadPiece(dst vector, _ int, src address) { n.loadVector(dst, src) }
func (n *neon) zero(dst vector)                          { n.three("VEOR", 1, dst, dst, dst) }
func (n *neon) move(dst, src vector)                     { n.three("VORR", 1, dst, src, src) }
func (n *neon) add(dst, a, b vector)                     { n.encode("VFADD", 0x4e20d400, dst, a, b) }
func (n *neon) subtract(dst, a, b vector)                { n.encode("VFSUB", 0x4ea0d400, dst, a, b) }
func (n *neon) multiply(dst, a, b vector)                { n.encode("VFMUL", 0x6e20dc00, dst, a, b) }
func (n *neon) multiplyAdd(dst, a, b vector)             { n.three("VFMLA", n.t.size, dst, a, b) }
func (n *neon) raise(v, bound vector)                    { n.encode("VFMAX", 0x4e20f400, v, v, bound) }
func (n *neon) lower(v, bound vector)                    { n.encode("VFMIN", 0x4ea0f400, v, v, bound) }
func (n *neon) evenLanes(a, b vector)                    { n.three("VUZP1", n.t.size, a, a, b) }

// whole returns an operand for FMOVQ, which the assembler does not let take an index.
func (n *neon) whole(a address) string {
	if a.indexed {
		a = at(n.pointer(indexed(a.base, a.offset)), a.bytes)
	}
	return n.mem(a)
}

func (n *neon) broadcast(dst vector, src address) {
	n.emit("VLD1R (R%d), [%s]", n.pointer(src), n.v(dst))
}

func (n *neon) scaleNegative(v, factor, spare vector) {
	negative := spare + 1
	n.multiply(spare, v, factor)
	n.emit("VUSHR $%d, %s, %s", 8*n.t.size-1, n.v(v), n.v(negative))
	n.three("VCMTST", n.t.size, negative, negative, negative)
	n.three("VBIT", 1, v, spare, negative)
}

func (n *neon) zip(dst, a, b vector, bytes int, high bool) {
	n.three(map[bool]string{false: "VZIP1", true: "VZIP2"}[high], bytes, dst, a, b)
}

func (n *neon) unzipPieces(dst, a, b vector, odd bool) {
	n.move(dst, map[bool]vector{false: a, true: b}[odd])
}

func (n *neon) prepareTail(_, _ gpr) {}

// tail goes element by element, as NEON has no masks.
func (n *neon) tail(count, spare gpr, body func(mover), step func(int)) {
	n.lea(spare, at(count, 0))
	n.label("next_element")
	body(scalarNEON{n})
	step(1)
	n.countDown(spare, "next_element")
}

type scalarNEON struct{ *neon }

func (n scalarNEON) opcode() string { return map[int]string{4: "FMOVS", 8: "FMOVD"}[n.t.size] }

func (n scalarNEON) loadVector(dst vector, src address) {
	n.emit("%s %s, F%d", n.opcode(), n.mem(src), dst)
}

func (n scalarNEON) storeVector(dst address, src vector) {
	n.emit("%s F%d, %s", n.opcode(), src, n.mem(dst))
}
