package main

import (
	"fmt"
	"slices"
)

// nodes holds, for each count of points, the finite ones at which Winograd's algorithm
// evaluates its polynomials. The last point is infinity. Pairs of opposite sign share
// work, and sizes near 1 keep the rounding error small.
var nodes = [][]float64{
	{0, 1, -1},
	{0, 1, -1, 0.5},
	{0, 0.625, -0.625, 1.5, -1.5},
	{0, 0.5, -0.5, 1, -1, 2, -2},
}

type matrix [][]float64

// transform is a matrix with the fields of its simd.TransformID.
type transform struct {
	kind            string
	inputs, outputs int
	matrix
}

func (t transform) name() string { return fmt.Sprintf("%s%dTo%d", t.kind, t.inputs, t.outputs) }
func (t transform) id() string   { return fmt.Sprintf("{%s, %d, %d}", t.kind, t.inputs, t.outputs) }

func transforms() (all []transform) {
	for _, finite := range nodes {
		points := len(finite) + 1
		all = append(all, transform{"Window", points, points, lagrange(finite)})
		for terms := 2; terms < points; terms++ {
			v := vandermonde(finite, terms)
			all = append(all, transform{"Expand", terms, points, v}, transform{"Reduce", points, terms, v.transposed()})
		}
	}
	return all
}

// vandermonde evaluates a polynomial of so many terms at each point.
func vandermonde(finite []float64, terms int) (m matrix) {
	for _, x := range finite {
		row := []float64{1}
		for len(row) < terms {
			row = append(row, row[len(row)-1]*x)
		}
		m = append(m, row)
	}
	return append(m, append(make([]float64, terms-1), 1))
}

// lagrange has for each point the coefficients of the polynomial that is 1 there and 0 at the others.
func lagrange(finite []float64) (m matrix) {
	for i, x := range finite {
		others := slices.Delete(slices.Clone(finite), i, i+1)
		row, value := withRoots(others), 1.0
		for _, other := range others {
			value *= x - other
		}
		for j := range row {
			row[j] /= value
		}
		m = append(m, append(row, 0))
	}
	return append(m, withRoots(finite))
}

// withRoots returns the coefficients of a monic polynomial, the constant first.
func withRoots(roots []float64) []float64 {
	p := []float64{1}
	for _, root := range roots {
		p = slices.Insert(p, 0, 0)
		for j := range len(p) - 1 {
			p[j] -= root * p[j+1]
		}
	}
	return p
}

func (m matrix) transposed() matrix {
	t := make(matrix, len(m[0]))
	for _, row := range m {
		for j, v := range row {
			t[j] = append(t[j], v)
		}
	}
	return t
}

// mirrored reports whether rows i and i+1 come from opposite points: alike at even
// places, and opposite at odd ones.
func (m matrix) mirrored(i int) bool {
	if i+1 >= len(m) {
		return false
	}
	for j, v := range m[i] {
		if m[i+1][j] != v*float64(1-j%2*2) {
			return false
		}
	}
	return true
}
