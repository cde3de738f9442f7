// Package cooktoom derives the matrices of Winograd's algorithm, by the method of Cook and Toom.
//
// A product of polynomials is evaluated at some nodes, where it is a product of numbers, and then
// interpolated. Transposing that gives a correlation. With m outputs, r taps and m + r - 1 nodes,
//
//	outputs = Powers(m)ᵀ · (Numerators() · inputs ⊙ Powers(r) · taps)
//
// once any one of the three matrices has been Normalised.
package cooktoom

import "slices"

// Matrix is a list of rows.
type Matrix [][]float64

// Transposed returns a new matrix.
func (m Matrix) Transposed() Matrix {
	t := make(Matrix, len(m[0]))
	for _, row := range m {
		for j, v := range row {
			t[j] = append(t[j], v)
		}
	}
	return t
}

// Nodes lists the finite nodes, which must differ. One more, at infinity, follows them.
// Each matrix has a row for each node.
type Nodes []float64

// Powers evaluates a polynomial of so many terms at each node.
func (n Nodes) Powers(terms int) (m Matrix) {
	for _, x := range n {
		row := []float64{1}
		for len(row) < terms {
			row = append(row, row[len(row)-1]*x)
		}
		m = append(m, row)
	}
	return append(m, append(make([]float64, terms-1), 1))
}

// Numerators holds the coefficients of the numerator of each node's Lagrange polynomial, which
// is zero at the other nodes.
func (n Nodes) Numerators() (m Matrix) {
	for i := range n {
		m = append(m, append(n.without(i).polynomial(), 0))
	}
	return append(m, n.polynomial())
}

// Normalised returns a matrix with each row divided by the denominator of its node's Lagrange polynomial.
func (n Nodes) Normalised(m Matrix) Matrix {
	m = slices.Clone(m)
	for i, x := range n {
		denominator := 1.0
		for _, other := range n.without(i) {
			denominator *= x - other
		}
		m[i] = slices.Clone(m[i])
		for j := range m[i] {
			m[i][j] /= denominator
		}
	}
	return m
}

func (n Nodes) without(i int) Nodes { return slices.Concat(n[:i], n[i+1:]) }

// polynomial returns the coefficients of the monic polynomial whose roots are the nodes, the constant first.
func (n Nodes) polynomial() []float64 {
	coefficients := []float64{1}
	for _, root := range n {
		coefficients = slices.Insert(coefficients, 0, 0)
		for i := range len(coefficients) - 1 {
			coefficients[i] -= root * coefficients[i+1]
		}
	}
	return coefficients
}
