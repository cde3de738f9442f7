package solver

import (
	"slices"
	"strconv"
	"strings"

	"github.com/findconv/findconv/internal/cooktoom"
)

// interpolationPoints are taken in this order, which keeps the matrices' entries near 1.
// The last point of every transform is infinity.
var interpolationPoints = []float64{0, 1, -1, 0.5, -2, 2, -0.5}

// cookToom is the algorithm F(outputs, taps). Each of its three matrices takes a tensor's
// values to one for each point. There the correlation is a plain product, and the
// transpose of the result's matrix brings it back.
type cookToom struct{ outputs, taps int }

func (f cookToom) points() int { return f.outputs + f.taps - 1 }

func (f cookToom) nodes() cooktoom.Nodes { return interpolationPoints[:f.points()-1] }

func (f cookToom) input() transform  { return transform(f.nodes().Numerators()) }
func (f cookToom) output() transform { return transform(f.nodes().Powers(f.outputs)) }

// filter takes the division, since it is the smallest of the tensors.
func (f cookToom) filter() transform {
	return transform(f.nodes().Normalised(f.nodes().Powers(f.taps)))
}

// transform is a matrix, by rows.
type transform cooktoom.Matrix

func (t transform) transposed() transform { return transform(cooktoom.Matrix(t).Transposed()) }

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
