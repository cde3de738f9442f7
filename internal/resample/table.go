// Package resample describes sparse linear maps along one axis of a tensor. Average pooling,
// resizing, most kinds of padding and gathering are all such maps, and so are their gradients.
package resample

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"sync"
)

// Tap is one term of a weighted sum.
type Tap struct {
	Index  int
	Weight float64
}

// Table is a sparse matrix, with a row for each output. It never changes, so it may be shared.
type Table struct {
	in     int
	starts []int // of each row in taps, and then the end of the last
	taps   []Tap

	digest     func() [sha256.Size]byte
	transposed func() *Table
}

// NewTable returns a copy of rows as a table, whose indices must be below in.
func NewTable(in int, rows [][]Tap) *Table {
	starts := make([]int, len(rows)+1)
	for i, row := range rows {
		starts[i+1] = starts[i] + len(row)
	}
	taps := make([]Tap, 0, starts[len(rows)])
	for _, row := range rows {
		taps = append(taps, row...)
	}
	return newTable(in, starts, taps)
}

func newTable(in int, starts []int, taps []Tap) *Table {
	t := &Table{in: in, starts: starts, taps: taps}
	t.digest, t.transposed = sync.OnceValue(t.hash), sync.OnceValue(t.transpose)
	return t
}

// In returns the length of the axis that the table reads.
func (t *Table) In() int { return t.in }

// Out returns the number of rows.
func (t *Table) Out() int { return len(t.starts) - 1 }

// Row returns an output's taps.
func (t *Table) Row(i int) []Tap { return t.taps[t.starts[i]:t.starts[i+1]] }

// Taps returns all the rows, one after another.
func (t *Table) Taps() []Tap { return t.taps }

// Longest returns the most taps that any row has.
func (t *Table) Longest() (taps int) {
	for i := range t.Out() {
		taps = max(taps, len(t.Row(i)))
	}
	return taps
}

// Digest is equal for equal tables.
func (t *Table) Digest() [sha256.Size]byte { return t.digest() }

func (t *Table) hash() [sha256.Size]byte {
	text := binary.AppendUvarint(nil, uint64(t.in))
	for i := range t.Out() {
		text = binary.AppendUvarint(text, uint64(len(t.Row(i))))
		for _, tap := range t.Row(i) {
			text = binary.AppendUvarint(text, uint64(tap.Index))
			text = binary.LittleEndian.AppendUint64(text, math.Float64bits(tap.Weight))
		}
	}
	return sha256.Sum256(text)
}

// Transposed returns the map from the gradient of the outputs to that of the inputs.
func (t *Table) Transposed() *Table { return t.transposed() }

func (t *Table) transpose() *Table {
	// Each row's end is counted first, and moves back to its start as the row is filled.
	starts, taps := make([]int, t.in+1), make([]Tap, len(t.taps))
	for _, tap := range t.taps {
		starts[tap.Index]++
	}
	for i := range t.in {
		starts[i+1] += starts[i]
	}
	for i := t.Out() - 1; i >= 0; i-- {
		for _, tap := range t.Row(i) {
			starts[tap.Index]--
			taps[starts[tap.Index]] = Tap{i, tap.Weight}
		}
	}
	return newTable(t.Out(), starts, taps)
}

// Split returns two tables that do the work of one, in turn. The first sums pieces of
// the rows, of at most MaxTaps each, and the second adds up each row's pieces.
func (t *Table) Split() (pieces, totals *Table) {
	var pieceStarts []int
	var ones []Tap
	starts := make([]int, len(t.starts))
	for i := range t.Out() {
		for start := t.starts[i]; start < t.starts[i+1]; start += MaxTaps {
			pieceStarts, ones = append(pieceStarts, start), append(ones, Tap{len(ones), 1})
		}
		starts[i+1] = len(ones)
	}
	return newTable(t.in, append(pieceStarts, len(t.taps)), t.taps), newTable(len(ones), starts, ones)
}
