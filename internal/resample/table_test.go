package resample

import (
	"slices"
	"strings"
	"testing"
)

func apply(table *Table, x ...float64) []float64 {
	return Reference(Problem{Outer: 1, Inner: 1, Table: table}, x)
}

func TestATableAndItsTranspose(t *testing.T) {
	table := NewTable(4, [][]Tap{{{2, 1}}, {}, {{0, 2}, {2, -1}, {0, 1}}})
	if got := apply(table, 1, 10, 100, 1000); !slices.Equal(got, []float64{100, 0, -97}) {
		t.Errorf("the table gives %v", got)
	}
	if got := apply(table.Transposed(), 1, 10, 100); !slices.Equal(got, []float64{300, 0, -99, 0}) {
		t.Errorf("its transpose gives %v", got)
	}
}

func TestSplitShortensRows(t *testing.T) {
	table := NewTable(2, [][]Tap{{}, slices.Repeat([]Tap{{1, 2}}, 2*MaxTaps+1), {{0, 1}}})
	pieces, totals := table.Split()
	got, want := apply(totals, apply(pieces, 3, 5)...), apply(table, 3, 5)
	if !slices.Equal(got, want) || pieces.Longest() != MaxTaps || totals.Longest() != 3 {
		t.Errorf("got %v from rows of up to %d and %d taps, want %v", got, pieces.Longest(), totals.Longest(), want)
	}
}

func TestCheck(t *testing.T) {
	for want, rows := range map[string][][]Tap{
		"is empty": {}, "has 65 taps": {make([]Tap, MaxTaps+1)}, "index 2 is out of range": {{{2, 1}}},
	} {
		err := Problem{Outer: 1, Inner: 1, Table: NewTable(2, rows)}.Check()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
