package simulator

import (
	"math"
	"math/bits"
)

func init() {
	define("v_mov_b32, v_accvgpr_read_b32, v_accvgpr_write_b32, v_accvgpr_mov_b32", unary(func(a uint32) uint32 {
		return a
	}))
	define("v_mov_b64", unary(func(a uint64) uint64 { return a }))
	define("v_swap_b32", func(w *wave, i *instruction) {
		for lane := range w.active(i) {
			a, b := w.word(i.operands[0], 0, lane), w.word(i.operands[1], 0, lane)
			*a, *b = *b, *a
		}
	})
	defineAcrossLanes()
	defineBitwise()
	defineIntegerArithmetic[uint32]("u32")
	defineIntegerArithmetic[int32]("i32")
	defineIntegerArithmetic[uint16]("u16")
	defineIntegerArithmetic[int16]("i16")
	defineProducts()

	define("v_sub_u32 clamp", binaryOp(func(a, b uint32) uint32 { return a - min(a, b) }))
	define("v_sub_u16 clamp", binaryOp(func(a, b uint16) uint16 { return a - min(a, b) }))
	define("v_add_u32 clamp", binaryOp(func(a, b uint32) uint32 { return a + min(b, math.MaxUint32-a) }))
	define("v_xad_u32", ternary(func(a, b, c uint32) uint32 { return a ^ b + c }))
	define("v_add_co_u32, v_addc_co_u32", carrying(bits.Add32))
	define("v_sub_co_u32, v_subb_co_u32", carrying(bits.Sub32))
	define("v_subrev_co_u32, v_subbrev_co_u32", carrying(func(a, b, borrow uint32) (uint32, uint32) {
		return bits.Sub32(b, a, borrow)
	}))
}

func defineAcrossLanes() {
	define("v_readfirstlane_b32", func(w *wave, i *instruction) {
		write(w, i.operands[0], 0, read[uint32](w, i.operands[1], bits.TrailingZeros64(w.pair(execMask))%lanes))
	})
	define("v_readlane_b32", func(w *wave, i *instruction) {
		write(w, i.operands[0], 0, read[uint32](w, i.operands[1], int(read[uint32](w, i.operands[2], 0)%lanes)))
	})
	define("v_writelane_b32", func(w *wave, i *instruction) {
		write(w, i.operands[0], int(read[uint32](w, i.operands[2], 0)%lanes), read[uint32](w, i.operands[1], 0))
	})
	for name, shift := range map[string]int{"v_mbcnt_lo_u32_b32": 0, "v_mbcnt_hi_u32_b32": 32} {
		define(name, func(w *wave, i *instruction) {
			for lane := range w.active(i) {
				below := read[uint32](w, i.operands[1], lane) & uint32((uint64(1)<<lane-1)>>shift)
				write(w, i.operands[0], lane, uint32(bits.OnesCount32(below))+read[uint32](w, i.operands[2], lane))
			}
		})
	}
}

func defineBitwise() {
	define("v_ffbh_u32", unary(func(a uint32) int32 { return int32(bits.LeadingZeros32(a)) | -int32(bit(a == 0)) }))
	define("v_not_b32", unary(func(a uint32) uint32 { return ^a }))
	define("v_and_b32", binaryOp(func(a, b uint32) uint32 { return a & b }))
	define("v_or_b32", binaryOp(func(a, b uint32) uint32 { return a | b }))
	define("v_xor_b32", binaryOp(func(a, b uint32) uint32 { return a ^ b }))
	define("v_xnor_b32", binaryOp(func(a, b uint32) uint32 { return ^(a ^ b) }))
	define("v_or3_b32", ternary(func(a, b, c uint32) uint32 { return a | b | c }))
	define("v_and_or_b32", ternary(func(a, b, c uint32) uint32 { return a&b | c }))
	define("v_bfi_b32", ternary(func(mask, a, b uint32) uint32 { return mask&a | b&^mask }))
	define("v_alignbit_b32", ternary(func(high, low, n uint32) uint32 {
		return uint32((uint64(high)<<32 | uint64(low)) >> (n % 32))
	}))
	define("v_pack_b32_f16", binaryOp(func(low, high uint16) uint32 { return uint32(low) | uint32(high)<<16 }))
	define("v_perm_b32", ternary(permute))
	defineShifts[uint16, int16]("16", 16)
	defineShifts[uint32, int32]("32", 32)
	defineShifts[uint64, int64]("64", 64)
}

func defineShifts[U uint16 | uint32 | uint64, S int16 | int32 | int64](suffix string, width uint32) {
	define("v_lshlrev_b"+suffix, binaryOp(func(n uint32, a U) U { return a << (n % width) }))
	define("v_lshrrev_b"+suffix, binaryOp(func(n uint32, a U) U { return a >> (n % width) }))
	define("v_ashrrev_i"+suffix, binaryOp(func(n uint32, a S) S { return a >> (n % width) }))
}

// permute picks each byte from eight, or makes it a sign, 0 or 0xFF.
func permute(high, low, selectors uint32) (result uint32) {
	all := uint64(high)<<32 | uint64(low)
	for n := 0; n < 32; n += 8 {
		var picked byte
		selector := byte(selectors >> n)
		switch {
		case selector < 8:
			picked = byte(all >> (8 * selector))
		case selector < 12:
			picked = -byte(all >> (16*(selector-8) + 15) & 1)
		case selector > 12:
			picked = 0xFF
		}
		result |= uint32(picked) << n
	}
	return result
}

func defineIntegerArithmetic[T number](suffix string) {
	define("v_add_"+suffix, binaryOp(func(a, b T) T { return a + b }))
	define("v_sub_"+suffix, binaryOp(func(a, b T) T { return a - b }))
	define("v_subrev_"+suffix, binaryOp(func(a, b T) T { return b - a }))
	define("v_min_"+suffix, binaryOp(func(a, b T) T { return min(a, b) }))
	define("v_max_"+suffix, binaryOp(func(a, b T) T { return max(a, b) }))
	define("v_med3_"+suffix, ternary(func(a, b, c T) T { return max(min(a, b), min(max(a, b), c)) }))
}

func defineProducts() {
	unsigned24 := func(a, b uint32) uint64 { return uint64(a&0xFFFFFF) * uint64(b&0xFFFFFF) }
	signed24 := func(a, b int32) int64 { return int64(a<<8>>8) * int64(b<<8>>8) }
	define("v_mul_u32_u24", binaryOp(func(a, b uint32) uint32 { return uint32(unsigned24(a, b)) }))
	define("v_mul_i32_i24", binaryOp(func(a, b int32) int32 { return int32(signed24(a, b)) }))
	define("v_mul_hi_u32_u24", binaryOp(func(a, b uint32) uint32 { return uint32(unsigned24(a, b) >> 32) }))
	define("v_mul_hi_i32_i24", binaryOp(func(a, b int32) int32 { return int32(signed24(a, b) >> 32) }))
	define("v_mad_u32_u24", ternary(func(a, b, c uint32) uint32 { return uint32(unsigned24(a, b)) + c }))
	define("v_mul_lo_u16", binaryOp(func(a, b uint16) uint16 { return a * b }))
	define("v_mad_u16, v_mad_legacy_u16", ternary(func(a, b, c uint16) uint16 { return a*b + c }))
	define("v_mad_u64_u32", wideMultiplyAdd[uint32])
	define("v_mad_i64_i32", wideMultiplyAdd[int32])
}

// wideMultiplyAdd puts bit 64 of each sum in its second operand.
func wideMultiplyAdd[T uint32 | int32](w *wave, i *instruction) {
	signed := ^T(0) < 0
	w.laneMask(i, i.operands[1], func(lane int) bool {
		product := uint64(read[T](w, i.operands[2], lane)) * uint64(read[T](w, i.operands[3], lane))
		addend := read[uint64](w, i.operands[4], lane)
		sum, carry := bits.Add64(product, addend, 0)
		write(w, i.operands[0], lane, sum)
		return carry^(product^addend)>>63&bit(signed) != 0
	})
}

// carrying has the operands result, carry out, two sources, and perhaps carry in.
func carrying(f func(a, b, carry uint32) (uint32, uint32)) meaning {
	return func(w *wave, i *instruction) {
		var carries uint64
		if len(i.operands) == 5 {
			carries = read[uint64](w, i.operands[4], 0)
		}
		w.laneMask(i, i.operands[1], func(lane int) bool {
			result, carry := f(read[uint32](w, i.operands[2], lane), read[uint32](w, i.operands[3], lane),
				uint32(carries>>lane&1))
			write(w, i.operands[0], lane, result)
			return carry != 0
		})
	}
}
