package main

import "slices"

var transposeParameters = slices.Concat(
	parameters("*T", "dst", "src"),
	parameters("*int", "dstRows", "srcRows"),
	parameters("int", "across", "down"),
)

// transposer loads a block from as many source rows as there are lanes, and returns a register for each of its columns.
type transposer func(m machine, row func(i int) address) []vector

// emitTranspose writes a kernel of simd.Transpose.
func emitTranspose(m machine, block transposer) {
	const (
		dst gpr = iota
		src
		dstRows
		srcRows
		offset
		across
		down
	)
	t := m.target()
	m.load(dst, argument("dst"))
	m.load(srcRows, argument("srcRows"))
	repeat(m, down, "down", func() {
		m.load(src, argument("src"))
		m.load(dstRows, argument("dstRows"))
		repeat(m, across, "across", func() {
			columns := block(m, func(i int) address {
				m.loadOffset(offset, at(srcRows, i*wordBytes))
				return indexed(src, offset)
			})
			for j, column := range columns {
				m.loadOffset(offset, at(dstRows, j*wordBytes))
				m.storeVector(indexed(dst, offset), column)
			}
			advance(m, src, len(columns)*t.size)
			advance(m, dstRows, len(columns)*wordBytes)
		})
		advance(m, dst, t.vectorBytes)
		advance(m, srcRows, t.lanes()*wordBytes)
	})
}

// transposePieces reads one piece of each row. The loads put the pieces in place.
func transposePieces(m machine, row func(int) address) []vector {
	s := newShuffler(m, pieceBytes/m.target().size)
	for i := range m.target().lanes() {
		m.loadPiece(s.held[i%len(s.held)], i/len(s.held), row(i))
	}
	s.withinPieces(s.held)
	return s.held
}

// transposeSquare reads a vector of each row.
func transposeSquare(m machine, row func(int) address) []vector {
	s, perPiece := newShuffler(m, m.target().lanes()), pieceBytes/m.target().size
	for i, v := range s.held {
		m.loadVector(v, row(i))
	}
	for square := range slices.Chunk(s.held, perPiece) {
		s.withinPieces(square)
	}
	for distance := perPiece; distance < len(s.held); distance *= 2 {
		s.butterflies(s.held, distance, m.unzipPieces)
	}
	return s.held
}

// shuffler renames registers, so that no shuffle needs a move.
type shuffler struct {
	machine
	held  []vector
	spare vector
}

func newShuffler(m machine, count int) *shuffler {
	s := &shuffler{machine: m}
	for s.spare = 0; int(s.spare) < count; s.spare++ {
		s.held = append(s.held, s.spare)
	}
	return s
}

// butterflies replaces each two registers a distance apart by the two halves of a shuffle.
func (s *shuffler) butterflies(v []vector, distance int, shuffle func(dst, a, b vector, second bool)) {
	for i := range v {
		if i&distance == 0 {
			j := i + distance
			shuffle(s.spare, v[i], v[j], false)
			shuffle(v[j], v[i], v[j], true)
			v[i], s.spare = s.spare, v[i]
		}
	}
}

// withinPieces transposes the square that each piece forms across some registers.
func (s *shuffler) withinPieces(v []vector) {
	for distance := len(v) / 2; distance > 0; distance /= 2 {
		s.butterflies(v, distance, func(dst, a, b vector, high bool) { s.zip(dst, a, b, s.target().size, high) })
	}
}
