package resample

import (
	"fmt"
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
)

// MaxTaps is the longest row that a kernel takes. It bounds the rounding error of a
// sum, and the work of one thread. Longer rows are done in stages: see Table.Split.
const MaxTaps = 64

// Problem applies a table along the middle axis of x, which is [Outer, In, Inner], to
// give y, which is [Outer, Out, Inner]. Its results are deterministic.
//
// An output reads only the elements in its row. An empty row gives 0, and one tap of weight 1 copies bits.
type Problem struct {
	Type         conv.Type
	Outer, Inner int
	Table        *Table
}

// InLen returns the elements of x.
func (p Problem) InLen() int { return p.Outer * p.Table.In() * p.Inner }

// OutLen returns the elements of y.
func (p Problem) OutLen() int { return p.Outer * p.Table.Out() * p.Inner }

func (p Problem) String() string {
	return fmt.Sprintf("resample %v outer%d in%d out%d inner%d taps%d",
		p.Type, p.Outer, p.Table.In(), p.Table.Out(), p.Inner, len(p.Table.Taps()))
}

// Check returns an error unless the devices' kernels take the problem.
func (p Problem) Check() error {
	if min(p.Outer, p.Inner, p.Table.In(), p.Table.Out()) < 1 {
		return errors.Errorf("%v: a tensor is empty", p)
	}
	if max(p.Table.In(), p.Table.Out(), len(p.Table.Taps())) >= math.MaxInt32 {
		return errors.Errorf("%v: the table is too long for indices of 32 bits", p)
	}
	if taps := p.Table.Longest(); taps > MaxTaps {
		return errors.Errorf("%v: a row has %d taps, and the limit is %d", p, taps, MaxTaps)
	}
	for _, tap := range p.Table.Taps() {
		if tap.Index < 0 || tap.Index >= p.Table.In() {
			return errors.Errorf("%v: index %d is out of range", p, tap.Index)
		}
	}
	return nil
}

// Reference computes y straight from the definition, in float64.
func Reference(p Problem, x []float64) []float64 {
	y := make([]float64, p.OutLen())
	for i := range y {
		outer, row, inner := i/p.Inner/p.Table.Out(), i/p.Inner%p.Table.Out(), i%p.Inner
		for j, tap := range p.Table.Row(row) {
			term := tap.Weight * x[(outer*p.Table.In()+tap.Index)*p.Inner+inner]
			if j > 0 { // 0 + term would lose the sign of −0
				term += y[i]
			}
			y[i] = term
		}
	}
	return y
}
