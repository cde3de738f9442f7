package ir

import (
	"slices"

	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/resample"
)

// Tap is one term of a weighted sum: an Index along an axis, and a Weight.
type Tap = resample.Tap

// Resample returns the tensor whose element i along an axis is the weighted sum of the
// value's elements that rows[i] lists. An empty row gives 0.
func (v *Value) Resample(axis int, rows [][]Tap) *Value {
	table := resample.NewTable(v.Shape[axis], rows)
	leaves := func(tap Tap) bool { return tap.Index < 0 || tap.Index >= table.In() }
	require(len(rows) > 0 && !slices.ContainsFunc(table.Taps(), leaves), "a table leaves axis %d of %v", axis, v)
	shape := slices.Clone(v.Shape)
	shape[axis] = len(rows)
	return v.ResampleBy(table, Size(v.Shape[axis+1:]), shape)
}

// ResampleBy is Resample along the axis whose elements are inner apart. The result has the given shape.
func (v *Value) ResampleBy(table *resample.Table, inner int, shape []int) *Value {
	p := resample.Problem{Type: v.Type, Outer: v.Size() / inner / table.In(), Inner: inner, Table: table}
	require(p.InLen() == v.Size() && p.OutLen() == Size(shape), "%v cannot take %v to %v", p, v, shape)
	if len(table.Taps()) == 0 {
		return v.graph.Constant(0, v.Type, shape)
	}
	if start, step, times, ok := asView(table); ok {
		picked := v.Reshape(p.Outer, table.In(), inner).Slice(1, start, table.Out()/times, step)
		return picked.Repeat(1, times).Reshape(shape...)
	}
	if table.Longest() > resample.MaxTaps {
		pieces, totals := table.Split()
		return v.ResampleBy(pieces, inner, []int{p.Outer, pieces.Out(), inner}).ResampleBy(totals, inner, shape)
	}
	return v.graph.Step(engine.Resample{Problem: p}, v.Type, shape, v)
}

// asView reports whether a table only copies a slice, each element a number of times. Unlike a step, a view fuses.
func asView(table *resample.Table) (start, step, times int, ok bool) {
	taps := table.Taps()
	start, step, times = taps[0].Index, 1, len(taps)
	if next := slices.IndexFunc(taps, func(tap Tap) bool { return tap.Index != start }); next > 0 {
		step, times = taps[next].Index-start, next
	}
	ok = step > 0 && table.Out()%times == 0
	for i := 0; ok && i < table.Out(); i++ {
		row := table.Row(i)
		ok = len(row) == 1 && row[0] == Tap{Index: start + i/times*step, Weight: 1}
	}
	return start, step, times, ok
}
