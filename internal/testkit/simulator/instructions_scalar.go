package simulator

import "math/bits"

func init() {
	define("s_setprio, s_sleep, buffer_wbl2, buffer_inv, buffer_invl2, buffer_wbinvl1_vol",
		func(*wave, *instruction) {})
	define("s_movk_i32", unary(func(k int16) int32 { return int32(k) }))
	define("s_addk_i32", func(w *wave, i *instruction) {
		sum := int64(read[int32](w, i.operands[0], 0)) + int64(read[int16](w, i.operands[1], 0))
		write(w, i.operands[0], 0, int32(sum))
		w.scc = sum != int64(int32(sum))
	})
	define("s_mul_hi_i32, v_mul_hi_i32", binaryOp(func(a, b int32) int32 { return int32(int64(a) * int64(b) >> 32) }))
	define("s_sext_i32_i16", unary(func(a int16) int32 { return int32(a) }))
	define("s_sext_i32_i8", unary(func(a int32) int32 { return int32(int8(a)) }))
	define("s_flbit_i32_b32", unary(func(a uint32) int32 {
		return int32(bits.LeadingZeros32(a)) | -int32(bit(a == 0))
	}))
	define("s_flbit_i32_b64", unary(func(a uint64) int32 {
		return int32(bits.LeadingZeros64(a)) | -int32(bit(a == 0))
	}))
	define("s_ff1_i32_b64", unary(func(a uint64) int32 { return int32(bits.TrailingZeros64(a)) | -int32(bit(a == 0)) }))
	define("s_pack_ll_b32_b16", binaryOp(func(low, high uint32) uint32 { return low&0xFFFF | high<<16 }))
	define("s_bitset0_b32", func(w *wave, i *instruction) {
		w.scalars[i.operands[0].index] &^= 1 << (read[uint32](w, i.operands[1], 0) % 32)
	})
	define("s_bitset1_b32", func(w *wave, i *instruction) {
		w.scalars[i.operands[0].index] |= 1 << (read[uint32](w, i.operands[1], 0) % 32)
	})

	define("s_abs_i32", flagNonzero(unary(func(a int32) int32 { return max(a, -a) })))
	define("s_not_b32", flagNonzero(unary(func(a uint32) uint32 { return ^a })))
	define("s_not_b64", flagNonzero(unary(func(a uint64) uint64 { return ^a })))
	define("s_nand_b64", flagNonzero(binaryOp(func(a, b uint64) uint64 { return ^(a & b) })))
	define("s_nor_b64", flagNonzero(binaryOp(func(a, b uint64) uint64 { return ^(a | b) })))
	define("s_xnor_b64", flagNonzero(binaryOp(func(a, b uint64) uint64 { return ^(a ^ b) })))
	define("s_bcnt1_i32_b64", flagNonzero(unary(func(a uint64) int32 { return int32(bits.OnesCount64(a)) })))
	define("s_bfe_i64", flagNonzero(binaryOp(func(a int64, field uint32) int64 {
		width := field >> 16 & 127
		return a >> (field & 63) << (64 - width) >> (64 - width)
	})))

	define("s_bitcmp0_b32", flag(func(a, n uint32) bool { return a>>(n%32)&1 == 0 }))
	define("s_bitcmp1_b32", flag(func(a, n uint32) bool { return a>>(n%32)&1 == 1 }))
	for name, holds := range relations[uint64]() {
		define("s_cmp_"+name+"_u64", flag(holds))
	}
	for name, holds := range relations[int64]() {
		define("s_cmpk_"+name+"_i32", flag(func(a int32, k int16) bool { return holds(int64(a), int64(k)) }))
		define("s_cmpk_"+name+"_u32", flag(func(a uint32, k uint16) bool { return holds(int64(a), int64(k)) }))
	}
}

// flag sets SCC from two sources.
func flag[A, B number](f func(A, B) bool) meaning {
	return func(w *wave, i *instruction) { w.scc = f(read[A](w, i.operands[0], 0), read[B](w, i.operands[1], 0)) }
}

func flagNonzero(m meaning) meaning {
	return func(w *wave, i *instruction) {
		m(w, i)
		w.scc = w.readBits(i.operands[0], 0, 4*i.operands[0].count) != 0
	}
}
