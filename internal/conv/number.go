package conv

import "math"

// Float is the element type of a tensor.
type Float interface{ float32 | float64 }

// Type names a Float at run time.
type Type uint8

// The element types.
const (
	Float32 Type = iota
	Float64
)

// Size returns the bytes of one element.
func (t Type) Size() int { return 4 << t }

func (t Type) String() string { return [...]string{"float32", "float64"}[t] }

// Precision is how far a device may round the operands of a float32 product.
// Tensors and sums stay float32, and a more exact path is always allowed.
type Precision uint8

// The precisions.
const (
	Exact Precision = iota
	TF32
	FP16
	BF16
)

func (p Precision) String() string { return [...]string{"exact", "tf32", "fp16", "bf16"}[p] }

// Tolerance returns the largest RelativeError that a solver may have.
func Tolerance(t Type, p Precision) float64 {
	if t == Float64 {
		return 1e-12
	}
	return [...]float64{Exact: 5e-5, TF32: 2e-3, FP16: 2e-3, BF16: 2e-2}[p]
}

// RelativeError returns ‖got − want‖ / ‖want‖. It is +Inf, never NaN, when either
// holds a NaN, so that no comparison with a tolerance lets one through.
func RelativeError[T Float](got []T, want []float64) float64 {
	var difference, norm float64
	for i, w := range want {
		d := float64(got[i]) - w
		difference += d * d
		norm += w * w
	}
	if difference == 0 {
		return 0
	}
	if ratio := difference / norm; !math.IsNaN(ratio) {
		return math.Sqrt(ratio)
	}
	return math.Inf(1)
}

// Seeded returns element i of a repeatable sequence in [-1, 1) that float32 holds exactly.
func Seeded(seed, i int) float64 {
	z := (uint64(i) + uint64(seed)<<40) * 0x9E3779B97F4A7C15
	z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return float64(z>>40)/(1<<23) - 1
}

// SeededSlice returns the first n elements of a Seeded sequence.
func SeededSlice[T Float](seed, n int) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(Seeded(seed, i))
	}
	return values
}
