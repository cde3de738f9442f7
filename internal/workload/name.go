package workload

import (
	"fmt"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/conv"
)

// nameOf names a layer by all in which it differs from the plainest, as in n8-c3-224x224-k64-f7x7-p3x3-s2x2.
func nameOf(l conv.Layer) string {
	filters := l.W[0]
	if l.Transposed {
		filters = l.W[1] * l.Groups
	}
	name := fmt.Sprintf("n%d-c%d-%s-k%d-f%s", l.X[0], l.X[1], crossed(l.X[2:]), filters, crossed(l.W[2:]))
	add := func(when bool, part string) {
		if when {
			name += "-" + part
		}
	}
	differs := func(values []int, usual int) bool {
		return slices.ContainsFunc(values, func(v int) bool { return v != usual })
	}
	add(differs(l.Pad, 0), "p"+crossed(l.Pad))
	add(len(l.PadEnd) > 0 && !slices.Equal(l.PadEnd, l.Pad), "pe"+crossed(l.PadEnd))
	add(differs(l.Stride, 1), "s"+crossed(l.Stride))
	add(differs(l.Dilation, 1), "d"+crossed(l.Dilation))
	add(l.Groups > 1, fmt.Sprint("g", l.Groups))
	add(l.Transposed, "trans")
	add(differs(l.OutputPad, 0), "op"+crossed(l.OutputPad))
	add(l.Bias, "bias")
	add(l.Rectify, fmt.Sprint("relu", l.Slope))
	add(l.Precision != conv.Exact, l.Precision.String())
	return name
}

func crossed(values []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", "x")
}
