package simd

import (
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
)

// Pair is an offset into each of two of a Contraction's arrays, in the order A, B, C.
type Pair [2]int

// Contraction is a matrix product whose three axes are tables of offsets, so that one
// kernel serves every layout and window. For each row and column it computes the vector
//
//	C[row[1]+column[1]:] = Σ over steps of A[row[0]+step[0]] · B[column[0]+step[1]:]
//
// Columns may overlap in C only if there is no Add and the terms are at most MaxDepth.
type Contraction[T conv.Float] struct {
	A, B, C              []T
	Rows, Columns, Steps []Pair

	Mode Mode
	Run  int  // the terms of a Sliding step, at most MaxDepth
	Add  bool // the sums are added to C
	// Bias, unless it is empty, is added to each row, from column[1] on. Lanewise and Sliding take none.
	Bias []T
	// Activation is applied to the sums as they are stored. Lanewise and Sliding take none.
	Activation Activation[T]
	// ByRows finishes a few rows before it starts the next, which suits a C that is not
	// in the cache. Otherwise a few columns are finished first, which keeps their B in it.
	ByRows bool

	// Meanwhile Next is fetched into the cache, and then a share of Later.
	Next  []T
	Later *Lookahead
}

// Activation is what the kernel does to a finished sum, while that is in a register. The zero value does nothing.
type Activation[T conv.Float] struct {
	Slope  *T    // multiplies a negative sum
	Bounds *[2]T // the least and the greatest number to store, after that
}

// Of returns what is stored for a sum.
func (a Activation[T]) Of(sum T) T {
	if a.Slope != nil {
		sum = rectify(sum, *a.Slope)
	}
	if a.Bounds != nil {
		sum = min(max(sum, a.Bounds[0]), a.Bounds[1])
	}
	return sum
}

// Mode is what a step of a Contraction multiplies.
type Mode uint8

const (
	// Outer multiplies an element of A by a vector of B.
	Outer Mode = iota
	// Burst does that for a few adjacent elements and vectors, in fewer instructions.
	Burst
	// Lanewise multiplies a vector of A by a vector of B.
	Lanewise
	// Sliding does that for a run of adjacent vectors of each. The columns are adjacent vectors
	// too, of A and not of B, so that one load of A serves them all in turn.
	Sliding
	// Channelwise is Lanewise with column[0] added to the offset in A too. The columns are adjacent vectors.
	Channelwise
	modes
)

// Terms returns the products in a step, of a mode other than Sliding.
func (s Shape) Terms(m Mode) int {
	if m == Burst {
		return min(4, s.Lanes)
	}
	return 1
}

const (
	// MaxDepth is the most terms that are summed in a register. Longer sums go in
	// parts, which also keeps their rounding error small.
	MaxDepth = 512

	maxTileSide = 8
	// termsPerCall keeps a call of assembly under about 50 µs.
	termsPerCall = 8192
	lineBytes    = 64
)

type tileRoutine[T conv.Float] func(a, b, c, bias, slope, bounds *T, rows, columns, steps *Pair,
	depth, tiles, rowBytes, columnBytes, add int, ahead, aheadEnd uintptr, aheadBytes, aheadGap, aheadRow, terms int)

// tileRoutines has a routine for each count of rows and columns that fits the registers.
type tileRoutines[T conv.Float] [maxTileSide + 1][maxTileSide + 1]tileRoutine[T]

func (t *tileRoutines[T]) tallest(columns int) (rows int) {
	for rows = maxTileSide; t[rows][columns] == nil; rows-- {
	}
	return rows
}

func (t *tileRoutines[T]) widest(rows int) (columns int) {
	for columns = maxTileSide; t[rows][columns] == nil; columns-- {
	}
	return columns
}

// Tile returns the largest block of a contraction's sums that is held in registers.
func (k *Kernels[T]) Tile(rows, columns int, mode Mode) (height, width int) {
	if k.asm == nil {
		return min(rows, twinRows), 1
	}
	routines := &k.asm.tiles[mode]
	width = k.Panel
	if mode == Sliding || mode == Channelwise {
		width = evenly(columns, routines.widest(1)).size
	} else if rows <= maxTileSide && routines.widest(rows) >= k.Panel-1 {
		width = routines.widest(rows)
	}
	if columns < 2*width {
		width = evenly(columns, width).size
	}
	return min(rows, routines.tallest(width)), width
}

// division is a length cut into parts, of which the first few have the size, and the rest one less.
type division struct{ size, parts, full int }

func evenly(length, most int) division {
	if length <= most {
		return division{length, 1, 1}
	}
	parts := ceilDiv(length, most)
	size := ceilDiv(length, parts)
	return division{size, parts, length - parts*(size-1)}
}

func (d division) sizeOf(part int) int {
	if part < d.full {
		return d.size
	}
	return d.size - 1
}

// Contract computes a contraction, which must have at least one row, column and step.
func (k *Kernels[T]) Contract(c *Contraction[T]) {
	s := sweep[T]{Contraction: *c, add: c.Add, terms: k.Terms(c.Mode)}
	if c.Mode == Sliding {
		s.terms = c.Run
	}
	depths := evenly(len(c.Steps), MaxDepth/s.terms)
	if k.asm != nil {
		height, width := k.Tile(len(c.Rows), len(c.Columns), c.Mode)
		s.routines, s.down, s.across = &k.asm.tiles[c.Mode], evenly(len(c.Rows), height), evenly(len(c.Columns), width)
		s.pace()
	}
	for part, rest := 0, c.Steps; len(rest) > 0; part++ {
		s.steps, rest = rest[:depths.sizeOf(part)], rest[depths.sizeOf(part):]
		s.Activation = Activation[T]{}
		if len(rest) == 0 {
			s.Activation = c.Activation
		}
		switch {
		case k.asm == nil:
			s.twin(k.Lanes)
		case c.ByRows:
			s.byRows()
		default:
			s.byColumns()
		}
		s.add, s.Bias = true, nil
	}
	if c.Later != nil && s.borrowed {
		c.Later.current = s.next
	}
}

// sweep takes some of a contraction's steps over all of its tiles.
type sweep[T conv.Float] struct {
	Contraction[T]
	steps        []Pair
	add          bool
	routines     *tileRoutines[T]
	down, across division
	terms        int // in a step
	next         region
	borrowed     bool // whether next is from Later
	aheadBytes   int  // to fetch in each turn of the kernel
}

func (s *sweep[T]) byColumns() {
	for part, column := 0, 0; part < s.across.parts; part++ {
		width, d := s.across.sizeOf(part), s.down
		s.tiles(0, column, d.size, width, d.full, d.size, 0)
		if d.full < d.parts {
			s.tiles(d.full*d.size, column, d.size-1, width, d.parts-d.full, d.size-1, 0)
		}
		column += width
	}
}

func (s *sweep[T]) byRows() {
	for part, row := 0, 0; part < s.down.parts; part++ {
		height, a := s.down.sizeOf(part), s.across
		s.tiles(row, 0, height, a.size, a.full, 0, a.size)
		if a.full < a.parts {
			s.tiles(row, a.full*a.size, height, a.size-1, a.parts-a.full, 0, a.size-1)
		}
		row += height
	}
}

// turns returns how often the kernel's loop runs over some steps.
func (s *sweep[T]) turns(steps int) int {
	switch s.Mode {
	case Burst, Channelwise:
		return steps
	case Sliding:
		return steps * s.terms
	}
	return (steps + 1) / 2
}

// pace spreads the fetching ahead over the contraction. The kernel can fetch a line a turn, and two in a burst.
func (s *sweep[T]) pace() {
	s.next = regionOf(s.Next)
	bytes := float64(s.next.bytes)
	if s.Later != nil {
		bytes += s.Later.pace * float64(len(s.Rows)*len(s.Columns)*len(s.Steps)*s.terms)
	}
	turns := s.down.parts * s.across.parts * s.turns(len(s.Steps))
	most := lineBytes
	if s.Mode == Burst {
		most *= s.terms / 2
	}
	s.aheadBytes = min(int(bytes/float64(turns))+1, most)
}

// tiles computes a line of tiles of one size.
func (s *sweep[T]) tiles(row, column, height, width, count, rowStep, columnStep int) {
	const pairBytes = int(unsafe.Sizeof(Pair{}))
	add, depth := 0, len(s.steps)
	if s.add {
		add = 1
	}
	var bias, bounds *T
	if s.Activation.Bounds != nil {
		bounds = &s.Activation.Bounds[0]
	}
	if len(s.Bias) > 0 {
		bias = &s.Bias[0]
	}
	for count > 0 {
		n := count
		if n*depth*s.terms > termsPerCall {
			n = termsPerCall / (depth * s.terms)
		}
		if s.next.count <= 0 && s.Later != nil {
			s.next, s.borrowed = s.Later.take(), true
		}
		ahead, aheadEnd, aheadBytes := uintptr(unsafe.Pointer(&s.steps[0])), ^uintptr(0), 0
		if r := &s.next; r.count > 0 {
			// A call ends with its rows. Only a burst has the time to go from one row to the next.
			rows := 1
			ahead = r.start + uintptr(r.done)
			if s.Mode == Burst && r.count > 1 {
				rows, aheadEnd = r.count, r.start+uintptr(r.bytes)
			}
			n, aheadBytes = r.spend(rows, n, s.turns(depth), s.aheadBytes)
		}
		s.routines[height][width](&s.A[0], &s.B[0], &s.C[0], bias, s.Activation.Slope, bounds,
			&s.Rows[row], &s.Columns[column], &s.steps[0], depth, n, rowStep*pairBytes, columnStep*pairBytes, add,
			ahead, aheadEnd, aheadBytes, s.next.stride-s.next.bytes, s.next.bytes, s.terms)
		row, column, count = row+n*rowStep, column+n*columnStep, count-n
		yield()
	}
}

// twinRows is how many rows the twin sums at once, two lanes at a time.
const twinRows = 4

func (s *sweep[T]) twin(lanes int) {
	for first := 0; first < len(s.Rows); first += twinRows {
		rows := s.Rows[first:min(first+twinRows, len(s.Rows))]
		for _, column := range s.Columns {
			for lane := 0; lane < lanes; lane += 2 {
				sums := s.twinSums(rows, column[0], lane, lanes)
				for i, row := range rows {
					home := s.C[row[1]+column[1]+lane:][:2]
					if len(s.Bias) > 0 {
						bias := s.Bias[column[1]+lane:][:2]
						sums[i][0], sums[i][1] = sums[i][0]+bias[0], sums[i][1]+bias[1]
					}
					if s.add {
						sums[i][0], sums[i][1] = sums[i][0]+home[0], sums[i][1]+home[1]
					}
					home[0], home[1] = s.Activation.Of(sums[i][0]), s.Activation.Of(sums[i][1])
				}
			}
		}
	}
}

func (s *sweep[T]) twinSums(rows []Pair, column, lane, lanes int) (sums [twinRows][2]T) {
	a := s.A
	switch s.Mode {
	case Sliding:
		a, column = a[column:], 0
	case Channelwise:
		a = a[column:]
	}
	b := s.B[column+lane:]
	if s.Mode != Outer && s.Mode != Burst {
		for i, row := range rows {
			var left, right T
			for _, step := range s.steps {
				for at, j := row[0]+step[0]+lane, step[1]; j < step[1]+s.terms*lanes; at, j = at+lanes, j+lanes {
					left, right = left+a[at]*b[j], right+a[at+1]*b[j+1]
				}
			}
			sums[i] = [2]T{left, right}
		}
		return sums
	}
	last := len(rows) - 1
	r0, r1, r2, r3 := rows[0][0], rows[min(1, last)][0], rows[min(2, last)][0], rows[last][0]
	var s00, s01, s10, s11, s20, s21, s30, s31 T
	for _, step := range s.steps {
		for i, j := step[0], step[1]; i < step[0]+s.terms; i, j = i+1, j+lanes {
			left, right := b[j], b[j+1]
			a0, a1, a2, a3 := a[r0+i], a[r1+i], a[r2+i], a[r3+i]
			s00, s01, s10, s11 = s00+a0*left, s01+a0*right, s10+a1*left, s11+a1*right
			s20, s21, s30, s31 = s20+a2*left, s21+a2*right, s30+a3*left, s31+a3*right
		}
	}
	return [twinRows][2]T{{s00, s01}, {s10, s11}, {s20, s21}, {s30, s31}}
}
