package solver

import (
	"fmt"
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

// tile is the shape of a block of product.hip.
type tile struct {
	rows, columns, depth   int
	wavesDown, wavesAcross int
}

var tiles = []tile{
	{256, 128, 32, 4, 2}, {128, 256, 32, 2, 4}, {256, 128, 16, 4, 2},
	{128, 128, 32, 2, 2}, {128, 128, 16, 2, 2}, {128, 128, 32, 2, 4}, {128, 128, 16, 2, 4},
	{128, 64, 32, 2, 2}, {128, 64, 16, 2, 2},
	{64, 128, 32, 1, 4}, {64, 128, 16, 1, 4}, {64, 64, 32, 2, 2}, {64, 64, 16, 2, 2},
	{96, 128, 32, 2, 2}, {48, 128, 32, 1, 4}, {48, 128, 16, 1, 4},
	{32, 128, 32, 1, 4}, {32, 128, 16, 1, 4}, {32, 64, 32, 1, 4},
	{16, 128, 16, 1, 4}, {16, 64, 32, 1, 4},
}

// splitting is how a tuner may depart from the cost model's number of splits along k.
type splitting struct {
	suffix string
	factor float64
}

var splittings = []splitting{{"", 1}, {",splits*2", 2}, {",splits/2", 0.5}}

// blocking is how a matrix product is cut into tiles and splits, and which unit multiplies them.
type blocking struct {
	tile
	unit      unit
	splitting splitting
	waveSize  int

	atomic     bool // whether splits add to the result with atomics
	longestSum int  // the most terms of one split
	longestRun int  // the most that are summed in registers, or 0 for all of a split's
}

// Equal terms round the same way each time, so a float32 sum of n can be off by 2.2e-8·n.
const (
	longestExactRun   = 1 << 11 // within the tolerance of float32
	defaultLongestSum = 1 << 15 // within that of the lower precisions, or in a few runs
)

// anyLength stands for a sum over the batch and the image, whose size must not change the kernel.
const anyLength = math.MaxInt

// accurate returns a blocking that adds up an exact float32 sum of so many terms in short runs, or with atomics
// in short splits. Runs take more registers than splits would, but no workspace.
func (b blocking) accurate(terms int) blocking {
	switch {
	case b.unit.rounds:
	case b.atomic:
		b.longestSum = longestExactRun / 2 // and as many splits
	case b.unit.sumBytes == 4 && terms > longestExactRun:
		b.longestRun = longestExactRun
	}
	return b
}

// unsplit is accurate for a product that cannot split its sums.
func (b blocking) unsplit(terms int) blocking {
	if b.unit.rounds && terms > b.longestSum {
		b.longestRun = b.longestSum
	}
	return b.accurate(terms)
}

// departs reports whether the blocking overrides the cost model's number of splits.
func (b blocking) departs() bool { return b.splitting.factor != 1 }

// blockings returns the blockings that fit the machine and do not dwarf a product of so many rows.
func (m machine) blockings(t conv.Type, precision conv.Precision, rows int) []blocking {
	var list []blocking
	for _, shape := range tiles {
		b := blocking{tile: shape, unit: m.unit(t, precision), waveSize: m.WaveSize, longestSum: defaultLongestSum}
		suits := b.rows < 2*max(rows, unitSize) && b.rows >= min(rows/4, 48)
		if !suits || !m.fits(b, t) {
			continue
		}
		for _, b.splitting = range splittings {
			list = append(list, b)
		}
	}
	return list
}

// productSettings returns a setting for each blocking of an algorithm that is one product.
func productSettings(m machine, p conv.Problem, write func(*schedule, conv.Problem, blocking, operands)) []setting {
	var settings []setting
	for _, b := range m.blockings(p.Type, p.Precision, resultRows(p)) {
		settings = append(settings, setting{
			params: b.String(), family: b.rows * b.columns, departs: b.departs(),
			write: func(s *schedule, p conv.Problem, o operands) { write(s, p, b, o) },
		})
	}
	return settings
}

func (m machine) fits(b blocking, t conv.Type) bool {
	registers := b.registers(t)
	switch {
	case m.Vendor != kernel.AMD:
	case b.unit.name != fma:
		registers += 72 // its compiler loads all of a step's fragments at once
	case t == conv.Float64:
		registers += 24 // it has been seen to need that many more
	}
	return b.sharedBytes(t) <= m.SharedBytes && registers <= min(maxRegisters, m.hardware.Registers/b.threads())
}

func (b blocking) String() string {
	return fmt.Sprintf("tile=%dx%dx%d,waves=%dx%d%s",
		b.rows, b.columns, b.depth, b.wavesDown, b.wavesAcross, b.splitting.suffix)
}

func (b blocking) threads() int { return b.wavesDown * b.wavesAcross * b.waveSize }

// sharedBytes holds two stages of operand slabs, and afterwards a band of sums on its way to memory.
func (b blocking) sharedBytes(t conv.Type) int {
	pitch := b.depth*b.unit.storedBytes + max(16, 4*b.unit.storedBytes)
	return max(2*(b.rows+b.columns)*pitch, b.wavesDown*unitSize*(b.columns+4)*t.Size())
}

// registers estimates a thread's sums, values in flight, fragments and addresses.
func (b blocking) registers(t conv.Type) int {
	bytes := b.rows*b.columns*b.unit.sumBytes + (b.rows+b.columns)*b.depth*t.Size()
	return bytes/4/b.threads() + (b.rows/b.wavesDown/unitSize+2)*b.unit.fragment + addressRegisters
}
