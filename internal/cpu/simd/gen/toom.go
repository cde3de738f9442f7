package main

import (
	"fmt"

	"github.com/findconv/findconv/internal/cooktoom"
)

// nodes holds, for each count of points, the finite ones at which Winograd's algorithm
// evaluates its polynomials. The last point is infinity. Pairs of opposite sign share
// work, and sizes near 1 keep the rounding error small.
var nodes = []cooktoom.Nodes{
	{0, 1, -1},
	{0, 1, -1, 0.5},
	{0, 0.625, -0.625, 1.5, -1.5},
	{0, 0.5, -0.5, 1, -1, 2, -2},
}

type matrix cooktoom.Matrix

func (m matrix) transposed() matrix { return matrix(cooktoom.Matrix(m).Transposed()) }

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
		all = append(all, transform{"Window", points, points, matrix(finite.Normalised(finite.Numerators()))})
		for terms := 2; terms < points; terms++ {
			v := matrix(finite.Powers(terms))
			all = append(all, transform{"Expand", terms, points, v}, transform{"Reduce", points, terms, v.transposed()})
		}
	}
	return all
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
