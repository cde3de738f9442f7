package layer

import "math"

// Digits is the binary digits of the number that Draw draws for each element. Digit d
// of element i is bit i%64 of Noise(Noise(seed, 0), i/64·Digits + d), and the
// element's bit is set if its number is below the Odds.
const Digits = 16

// Odds returns Draw's probability in units of 2^-Digits.
func (p Problem) Odds() uint64 { return uint64(math.Round(p.Factor * (1 << Digits))) }

// Noise returns one word of the SplitMix64 sequence that starts from the key.
func Noise(key, counter uint64) uint64 {
	z := key + (counter+1)*0x9E3779B97F4A7C15
	z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return z ^ z>>31
}
