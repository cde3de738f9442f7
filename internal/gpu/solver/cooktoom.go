package solver

import (
	"slices"
	"strconv"
	"strings"
)

// interpolationPoints are taken in this order, which keeps the matrices' entries near 1.
// The last point of every transform is infinity.
var interpolationPoints = []float64{0, 1, -1, 0.5, -2, 2, -0.5}

// cookToom is the algorithm F(outputs, taps). Each of its three matrices takes a tensor's
// values to one for each point. There the correlation is a plain product, and the
// transpose of the result's matrix brings it back.
type cookToom struct{ outputs, taps int }

func (f cookToom) points() int { return f.outputs + f.taps - 1 }

func (f cookToom) finite() []float64 { return interpolationPoints[:f.points()-1] }

// output evaluates a polynomial at the points.
func (f cookToom) output() transform { return f.powers(f.outputs) }

// filter does too, and divides by Lagrange's denominators.
func (f cookToom) filter() transform {
	t := f.powers(f.taps)
	for i, point := range f.finite() {
		denominator := 1.0
		for _, other := range f.others(i) {
			denominator *= point - other
		}
		for j := range t[i] {
			t[i][j] /= denominator
		}
	}
	return t
}

// input holds the coefficients of Lagrange's numerators.
func (f cookToom) input() transform {
	var t transform
	for i := range f.finite() {
		t = append(t, append(withRoots(f.others(i)), 0))
	}
	return append(t, withRoots(f.finite()))
}

func (f cookToom) others(i int) []float64 { return slices.Concat(f.finite()[:i], f.finite()[i+1:]) }

func (f cookToom) powers(count int) transform {
	var t transform
	for _, point := range f.finite() {
		row := []float64{1}
		for len(row) < count {
			row = append(row, row[len(row)-1]*point)
		}
		t = append(t, row)
	}
	return append(t, append(make([]float64, count-1), 1))
}

// withRoots returns the coefficients of the monic polynomial, the constant first.
func withRoots(roots []float64) []float64 {
	coefficients := []float64{1}
	for _, root := range roots {
		coefficients = slices.Insert(coefficients, 0, 0)
		for i := range len(coefficients) - 1 {
			coefficients[i] -= root * coefficients[i+1]
		}
	}
	return coefficients
}

// transform is a matrix, by rows.
type transform [][]float64

func (t transform) transposed() transform {
	out := make(transform, len(t[0]))
	for _, row := range t {
		for j, v := range row {
			out[j] = append(out[j], v)
		}
	}
	return out
}

// flipped takes its input in reverse.
func (t transform) flipped() transform {
	out := t.transposed()
	slices.Reverse(out)
	return out.transposed()
}

// String lists the entries as a C++ initialiser does.
func (t transform) String() string {
	var entries []string
	for _, v := range slices.Concat(t...) {
		entries = append(entries, strconv.FormatFloat(v, 'g', -1, 64))
	}
	return strings.Join(entries, ", ")
}
