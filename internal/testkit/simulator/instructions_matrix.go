package simulator

import (
	"math"

	"github.com/x448/float16"
)

// gfx90a and gfx942 spell the same instructions differently.
func init() {
	single := func(word uint32) float32 { return math.Float32frombits(word) }
	tensorFloat := func(word uint32) float32 { return math.Float32frombits(word &^ (1<<13 - 1)) }
	half := func(word uint32) float32 { return float16.Float16(word).Float32() }
	bfloat := func(word uint32) float32 { return math.Float32frombits(word << 16) }

	define("v_mfma_f32_16x16x4f32, v_mfma_f32_16x16x4_f32", mfma{16, 4, 32, single}.run)
	define("v_mfma_f32_32x32x2f32, v_mfma_f32_32x32x2_f32", mfma{32, 2, 32, single}.run)
	define("v_mfma_f32_16x16x8_xf32", mfma{16, 8, 32, tensorFloat}.run)
	define("v_mfma_f32_32x32x4_xf32", mfma{32, 4, 32, tensorFloat}.run)
	// Those of gfx90a flush subnormals, and are left out so that no kernel uses them.
	define("v_mfma_f32_16x16x16_f16", mfma{16, 16, 16, half}.run)
	define("v_mfma_f32_32x32x8_f16", mfma{32, 8, 16, half}.run)
	define("v_mfma_f32_16x16x16bf16_1k, v_mfma_f32_16x16x16_bf16", mfma{16, 16, 16, bfloat}.run)
	define("v_mfma_f32_32x32x8bf16_1k, v_mfma_f32_32x32x8_bf16", mfma{32, 8, 16, bfloat}.run)
}

// mfma is D = A·B + C for one square block of float32 sums. Every lane takes part, active or not.
type mfma struct {
	side, depth int
	bits        int // of an element of A or B
	value       func(lowBits uint32) float32
}

// lines returns the rows of A, or the columns of B. Lane l holds a run of line l%side.
func (m mfma) lines(w *wave, o *operand) (lines [32][16]float32) {
	run := m.side * m.depth / lanes
	for lane := range lanes {
		for e := range run {
			register := *o
			register.index += e * m.bits / 32
			lines[lane%m.side][lane/m.side*run+e] = m.value(read[uint32](w, &register, lane) >> (e * m.bits % 32))
		}
	}
	return lines
}

func (m mfma) run(w *wave, i *instruction) {
	a, b := m.lines(w, i.operands[1]), m.lines(w, i.operands[2])
	var sums [16][lanes]uint32
	registers := m.side * m.side / lanes
	for v := range registers {
		c := *i.operands[3]
		c.index += v
		for lane := range lanes {
			row, column := v/4*4*lanes/m.side+lane/m.side*4+v%4, lane%m.side
			sum := read[float32](w, &c, lane)
			for k := range m.depth {
				sum = fma(a[row][k], b[column][k], sum)
			}
			sums[v][lane] = math.Float32bits(sum)
		}
	}
	copy(w.vectors[i.operands[0].index:], sums[:registers])
}
