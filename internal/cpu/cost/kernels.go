package cost

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// Contraction is the size of a simd.Contraction.
type Contraction struct {
	Rows, Columns, Terms   int
	Mode                   simd.Mode
	UnalignedA, UnalignedB bool
}

// ContractCycles is the time of a contraction whose operands are in the cache.
func ContractCycles[T conv.Float](k *simd.Kernels[T], c Contraction) float64 {
	const latency = 4
	height, width := k.Tile(c.Rows, c.Columns, c.Mode)
	down, across := conv.CeilDiv(c.Rows, height), conv.CeilDiv(c.Columns, width)
	tiles, sums := grid.Times(down, across), grid.Times(c.Rows, c.Columns)
	loadsA, loadsB, loadsOfTables := grid.Times(c.Rows, across), grid.Times(c.Columns, down), tiles*stepLoads
	term := 0.0
	if c.UnalignedA {
		loadsA *= unalignedLoads
	}
	if c.UnalignedB {
		loadsB *= unalignedLoads
	} else if BytesOf[T](min(c.Terms, simd.MaxDepth)*width*k.Lanes) > level1/2 {
		term = loadsB * slowStream
	}
	switch c.Mode {
	case simd.Burst:
		loadsOfTables = tiles * burstLoads
	case simd.Sliding:
		loadsB, term = tiles, 0
	}
	loads := loadsA + loadsB + loadsOfTables
	term += max(sums*k.CyclesPerFMA, loads*cyclesPerLoad, tiles*latency) + loads*cyclesBesideLoad
	return term*float64(c.Terms) + sums*cyclesPerSum + tiles*cyclesPerTile + cyclesPerContraction
}

// TransposeCycles is the time to transpose runs of vectors.
func TransposeCycles[T conv.Float](k *simd.Kernels[T], runs, vectors int) float64 {
	return float64(runs) * (CyclesPerCall + float64(vectors)*cyclesPerTransposed*(0.5+float64(k.Lanes)/32))
}

// CopyCycles is the time to copy rows within the cache.
func CopyCycles[T conv.Float](k *simd.Kernels[T], rows, width int) float64 {
	return CyclesPerCall +
		float64(rows)*(cyclesPerRow+float64(conv.CeilDiv(width, k.Lanes))*cyclesPerCopied*2*k.CyclesPerFMA)
}
