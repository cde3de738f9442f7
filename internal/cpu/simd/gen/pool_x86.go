package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Predicates of VCMPPS.
const (
	x86Ordered      = operand.U8(0x07)
	x86NotLessEqual = operand.U8(0x16)
)

// insert, on AVX2, copies the lanes of src in which the mask is all ones.
func (x *x86) insert(dst, src, mask vector) {
	x.typed("VBLENDVP", x.v(mask), x.v(src), x.v(dst), x.v(dst))
}

func (x *x86) keepGreater(best, place, v, vPlace, spare vector) {
	if x.wide() {
		x.typed("VCMPP", x86Ordered, x.v(best), x.v(best), reg.K2)
		x.typed("VCMPP", x86NotLessEqual, x.v(best), x.v(v), reg.K2, reg.K2)
		x.typed("VMOVAP", x.v(v), reg.K2, x.v(best))
		x.typed("VMOVAP", x.v(vPlace), reg.K2, x.v(place))
		return
	}
	x.typed("VCMPP", x86Ordered, x.v(best), x.v(best), x.v(spare+1))
	x.typed("VCMPP", x86NotLessEqual, x.v(best), x.v(v), x.v(spare))
	x.typed("VANDP", x.v(spare+1), x.v(spare), x.v(spare))
	x.insert(best, v, spare)
	x.insert(place, vPlace, spare)
}

func (x *x86) storePlaces(dst gpr, v, spare vector, _ gpr) {
	if x.wide() {
		x.emit("VPMOV"+x.pick("D", "Q")+"W", x.v(v), x.mem(at(dst, 0)))
		return
	}
	x.emit(x.pick("VMOVDQU", "VMOVQ"), x.narrow(v, spare), x.mem(at(dst, 0)))
}

func (x maskedX86) storePlaces(dst gpr, v, spare vector, count gpr) {
	if x.wide() {
		x.emit("VPMOV"+x.pick("D", "Q")+"W", x.v(v), reg.K1, x.mem(at(dst, 0)))
		return
	}
	// AVX2 has no masks for words.
	places := x.narrow(v, spare)
	for i := range x.t.lanes() - 1 {
		x.jumpIf(count, equal, i, "places_stored")
		x.asm.VPEXTRW(operand.U8(i), places, x.mem(at(dst, i*placeBytes)))
	}
	x.label("places_stored")
}

// narrow packs AVX2's integer lanes into uint16s, and returns the part of v that holds them.
func (x *x86) narrow(v, spare vector) operand.Op {
	low, high := part(v, pieceBytes), part(spare, pieceBytes)
	x.asm.VEXTRACTI128(operand.U8(1), x.v(v), high)
	x.asm.VPACKUSDW(high, low, low)
	if x.t.size == wordBytes {
		x.asm.VPACKUSDW(low, low, low)
	}
	return low
}
