package expression

import (
	"math"
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/cpu/simd"
)

// precision has the constants of the elementary functions for one type. Polynomials have their highest term first.
type precision struct {
	bias                  float64 // of the exponent
	expLowest, expHighest float64 // beyond which exp is 0, and infinite
	erfHighest            float64 // beyond which erf is 1
	ln2, twoThirds        [2]float64

	exp       []float64 // eˣ within ln 2 / 2 of 0; it ends in x + 1
	atanh     []float64 // of (2·atanh(s) − 2s)/s³ in s², with two more terms than log needs
	erfSeries []float64 // of erf(x)/x in x²
	erfFit    []float64 // −exp(x²)·erfc(x) from 1 to erfHighest, in the distance from the middle of those
}

const singleMantissa = 23

var single = sync.OnceValue(func() *precision {
	const ln2, twoThirds = float64(float32(math.Ln2)), float64(float32(2.0 / 3))
	return &precision{
		bias: 127, expLowest: -105, expHighest: 89, erfHighest: 4,
		ln2: [2]float64{ln2, math.Ln2 - ln2}, twoThirds: [2]float64{twoThirds, 2.0/3 - twoThirds},
		exp:   append(interpolate(simd.ExpTerms[float32]()-2, -math.Ln2/2, math.Ln2/2, expRest), 1, 1),
		atanh: series(6, atanhTerm), erfSeries: series(11, erfTerm),
		erfFit: interpolate(11, 1, 4, scaledErfc),
	}
})

var double = sync.OnceValue(func() *precision {
	const ln2, twoThirds = 0x1.62e42fefa39efp-1, 0x1.5555555555555p-1
	return &precision{
		bias: 1023, expLowest: -746, expHighest: 710, erfHighest: 6,
		ln2: [2]float64{ln2, math.Ln2 - ln2}, twoThirds: [2]float64{twoThirds, 2.0/3 - twoThirds},
		exp: series(simd.ExpTerms[float64](), expTerm), atanh: series(12, atanhTerm), erfSeries: series(18, erfTerm),
		erfFit: interpolate(29, 1, 6, scaledErfc),
	}
})

func series(terms int, term func(n float64) float64) []float64 {
	coefficients := make([]float64, terms)
	for n := range coefficients {
		coefficients[terms-1-n] = term(float64(n))
	}
	return coefficients
}

func expTerm(n float64) float64   { return 1 / math.Gamma(n+1) }
func atanhTerm(n float64) float64 { return 2 / (2*n + 3) }
func erfTerm(n float64) float64   { return 2 / math.SqrtPi * math.Pow(-1, n) * expTerm(n) / (2*n + 1) }

// expRest is (eˣ − 1 − x)/x² for a small x.
func expRest(x float64) (sum float64) {
	for n := 12.0; n >= 2; n-- {
		sum = sum*x + expTerm(n)
	}
	return sum
}

func scaledErfc(x float64) float64 {
	square := x * x
	return -math.Erfc(x) * math.Exp(square) * (1 + math.FMA(x, x, -square))
}

// interpolate returns the polynomial, in the distance from the middle of a range, that
// meets f at Chebyshev's points there. It is nearly the best of its degree.
func interpolate(terms int, lowest, highest float64, f func(float64) float64) []float64 {
	middle, radius := (lowest+highest)/2, (highest-lowest)/2
	points, differences := make([]float64, terms), make([]float64, terms)
	for i := range points {
		x := middle - radius*math.Cos(math.Pi*(float64(i)+0.5)/float64(terms))
		points[i], differences[i] = x-middle, f(x)
	}
	// Newton's divided differences, and then his form multiplied out.
	for order := 1; order < terms; order++ {
		for i := terms - 1; i >= order; i-- {
			differences[i] = (differences[i] - differences[i-1]) / (points[i] - points[i-order])
		}
	}
	for order := terms - 2; order >= 0; order-- {
		for i := order; i < terms-1; i++ {
			differences[i] -= points[order] * differences[i+1]
		}
	}
	slices.Reverse(differences)
	return differences
}
