package expr

// Uniform returns element i of a key's random sequence: a multiple of 2⁻²⁴ in [0, 1).
// It needs only 32-bit integer arithmetic, so that SIMD lanes and GPUs draw the same numbers.
func Uniform(key uint64, i int) float64 {
	low, high := uint32(i), uint32(uint64(i)>>32)
	bits := mix(mix(low+uint32(key)) ^ (uint32(key>>32) + high*0x9E3779B9))
	return float64(bits>>8) / (1 << 24)
}

// mix is MurmurHash3's finalizer.
func mix(h uint32) uint32 {
	h = (h ^ h>>16) * 0x85EBCA6B
	h = (h ^ h>>13) * 0xC2B2AE35
	return h ^ h>>16
}
