// Package resample is the CPU's kernel for resample.Problem.
package resample

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/resample"
)

// Run computes y.
func Run[T conv.Float](p resample.Problem, x, y []T) {
	for i := range p.Outer * p.Table.Out() {
		row, src, dst := p.Table.Row(i%p.Table.Out()), x[i/p.Table.Out()*p.Table.In()*p.Inner:], y[i*p.Inner:][:p.Inner]
		clear(dst)
		for j, tap := range row {
			from := src[tap.Index*p.Inner:][:p.Inner]
			if len(row) == 1 && tap.Weight == 1 {
				copy(dst, from)
				break
			}
			for k, v := range from {
				if j == 0 {
					dst[k] = T(tap.Weight) * v
				} else {
					dst[k] += T(tap.Weight) * v
				}
			}
		}
	}
}
