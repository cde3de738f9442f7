package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Predicates of VCMP.
const (
	ifEqual     = operand.U8(0x00)
	ifUnordered = operand.U8(0x03)
	ifLess      = operand.U8(0x11)
	ifLessEqual = operand.U8(0x12)
)

func (x *x86) source(s source) operand.Op {
	if s.memory != nil {
		return x.mem(*s.memory)
	}
	return x.v(s.vector)
}

// register loads a source, if it must, into a register counted back from the last.
func (x *x86) register(s source, i int) operand.Op { return x.v(toRegister(x, s, x.t.fromLast(i))) }

func (x *x86) unary(op operation, dst vector, a source) {
	const down, up = operand.U8(9), operand.U8(10) // with no exception for an inexact result
	round := map[bool]string{false: "VROUNDP", true: "VRNDSCALEP"}[x.wide()]
	switch op {
	case squareRoot:
		x.typed("VSQRTP", x.source(a), x.v(dst))
	case roundDown:
		x.typed(round, down, x.source(a), x.v(dst))
	case roundUp:
		x.typed(round, up, x.source(a), x.v(dst))
	case fromInteger:
		x.emit("VCVTDQ2PS", x.source(a), x.v(dst))
	}
}

func (x *x86) binary(op operation, dst vector, a, b source) {
	switch op {
	case below, notAbove, same:
		x.compare(map[operation]operand.U8{below: ifLess, notAbove: ifLessEqual, same: ifEqual}[op], dst, a, b)
	case atLeastNumber, atMostNumber:
		// These instructions give their second operand if either is a NaN.
		x.typed(map[bool]string{true: "VMAXP", false: "VMINP"}[op == atLeastNumber],
			x.source(a), x.register(b, 0), x.v(dst))
	case greatest, least:
		b, isNaN := in(toRegister(x, b, x.t.fromLast(0))), x.t.fromLast(1)
		x.compare(ifUnordered, isNaN, b, b)
		x.binary(map[operation]operation{greatest: atLeastNumber, least: atMostNumber}[op], dst, a, b)
		x.binary(bitOr, dst, in(dst), in(isNaN))
	default:
		p, integer := x.pick("PS", "PD"), x.pick("D", "Q")
		x.emit(map[operation]string{
			plus: "VADD" + p, minus: "VSUB" + p, times: "VMUL" + p, over: "VDIV" + p,
			bitAnd: "VAND" + p, bitOr: "VOR" + p, bitXor: "VXOR" + p,
			plusBits: "VPADD" + integer, minusBits: "VPSUB" + integer, plusWords: "VPADDD", timesWords: "VPMULLD",
		}[op], x.source(b), x.register(a, 0), x.v(dst))
	}
}

func (x *x86) compare(predicate operand.U8, dst vector, a, b source) {
	if !x.wide() {
		x.typed("VCMPP", predicate, x.source(b), x.register(a, 0), x.v(dst))
		return
	}
	x.typed("VCMPP", predicate, x.source(b), x.register(a, 0), reg.K2)
	x.emit(x.pick("VPMOVM2D", "VPMOVM2Q"), reg.K2, x.v(dst))
}

func (x *x86) fused(dst vector, a, b, c source) {
	switch {
	case a.is(dst) && b.memory != nil:
		x.typed("VFMADD132P", x.source(b), x.register(c, 0), x.v(dst))
	case a.is(dst):
		x.typed("VFMADD213P", x.source(c), x.source(b), x.v(dst))
	default:
		copyTo(x, dst, c)
		x.typed("VFMADD231P", x.source(a), x.register(b, 0), x.v(dst))
	}
}

func (x *x86) blend(dst vector, mask, a, b source) {
	if !x.wide() {
		x.typed("VBLENDVP", x.register(mask, 0), x.source(a), x.register(b, 1), x.v(dst))
		return
	}
	x.emit(x.pick("VPMOVD2M", "VPMOVQ2M"), x.register(mask, 0), reg.K2)
	x.typed("VBLENDMP", x.source(a), x.register(b, 1), reg.K2, x.v(dst))
}

func (x *x86) blendBelow(dst vector, left, right, a, b source, spare vector) {
	if !x.wide() {
		x.binary(below, spare, left, right)
		x.blend(dst, in(spare), a, b)
		return
	}
	x.typed("VCMPP", ifLess, x.source(right), x.register(left, 0), reg.K2)
	x.typed("VBLENDMP", x.source(a), x.register(b, 1), reg.K2, x.v(dst))
}

func (x *x86) shiftLanes(dst, src vector, bytes, bits int) {
	opcode := map[bool]string{false: "VPSLL", true: "VPSRL"}[bits < 0] + map[int]string{4: "D", 8: "Q"}[bytes]
	x.emit(opcode, operand.U8(max(bits, -bits)), x.v(src), x.v(dst))
}

func (x *x86) exchange(dst, src vector, bytes int) {
	const halves, neighbours = operand.U8(0b01_00_11_10), operand.U8(0b10_11_00_01)
	switch {
	case bytes < pieceBytes:
		x.emit("VPERMILPS", map[int]operand.U8{8: halves, 4: neighbours}[bytes], x.v(src), x.v(dst))
	case x.wide():
		x.emit("VSHUFF64X2", map[int]operand.U8{32: halves, 16: neighbours}[bytes], x.v(src), x.v(src), x.v(dst))
	default:
		x.emit("VPERM2F128", operand.U8(1), x.v(src), x.v(src), x.v(dst))
	}
}

func (x *x86) storeElement(dst address, src vector) {
	x.typed("VMOVS", part(src, pieceBytes), x.mem(dst))
}

func (x *x86) blendNegative(v, a, b vector) { x.blend(v, in(v), in(a), in(b)) }

func (x *x86) loadUint16(dst gpr, src address) { x.asm.MOVWQZX(x.mem(src), x86GPRs[dst]) }
func (x *x86) andRegister(dst, src gpr)        { x.asm.ANDQ(x86GPRs[src], x86GPRs[dst]) }
func (x *x86) prefetchNear(src address)        { x.asm.PREFETCHT0(x.mem(src)) }
func (x *x86) jumpTo(r gpr)                    { x.emit("JMP", x86GPRs[r]) }

func (x *x86) routineAddress(dst gpr, name string) {
	x.asm.LEAQ(operand.NewDataAddr(operand.Symbol{Name: "·" + name}, 0), x86GPRs[dst])
}
