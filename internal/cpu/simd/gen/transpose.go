package main

import "slices"

var transposeParameters = slices.Concat(
	parameters("*T", "dst", "src"),
	parameters("*int", "dstRows", "srcRows"),
	parameters("int", "across", "down"),
)

// emitTranspose writes the kernel of simd.Transpose. A block reads some pieces from
// as many source rows as there are lanes, and writes a vector for each column read.
// Loads put the pieces in place, so that shuffles need not cross from piece to piece.
func emitTranspose(m machine, pieces int) {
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
	perPiece := pieceBytes / t.size
	m.load(dst, argument("dst"))
	m.load(srcRows, argument("srcRows"))
	repeat(m, down, "down", func() {
		m.load(src, argument("src"))
		m.load(dstRows, argument("dstRows"))
		repeat(m, across, "across", func() {
			for row := range t.lanes() {
				m.loadOffset(offset, at(srcRows, row*wordBytes))
				m.lea(offset, indexed(src, offset))
				for piece := range pieces {
					m.loadPiece(vector(piece*perPiece+row%perPiece), row/perPiece, at(offset, piece*pieceBytes))
				}
			}
			for piece := range pieces {
				for i, column := range transposePieces(m, vector(piece*perPiece), vector(pieces*perPiece)) {
					m.loadOffset(offset, at(dstRows, (piece*perPiece+i)*wordBytes))
					m.storeVector(indexed(dst, offset), column)
				}
			}
			advance(m, src, pieces*pieceBytes)
			advance(m, dstRows, pieces*perPiece*wordBytes)
		})
		advance(m, dst, t.vectorBytes)
		advance(m, srcRows, t.lanes()*wordBytes)
	})
}

// transposePieces transposes the square that each piece forms across the registers
// from first on, and returns the registers of its columns.
func transposePieces(m machine, first, spare vector) []vector {
	zipBoth := func(dst, a, b vector, bytes int) {
		m.zip(dst, a, b, bytes, false)
		m.zip(dst+1, a, b, bytes, true)
	}
	size := m.target().size
	zipBoth(spare, first, first+1, size)
	if size == wordBytes {
		return []vector{spare, spare + 1}
	}
	zipBoth(spare+2, first+2, first+3, size)
	zipBoth(first, spare, spare+2, wordBytes)
	zipBoth(first+2, spare+1, spare+3, wordBytes)
	return []vector{first, first + 1, first + 2, first + 3}
}
