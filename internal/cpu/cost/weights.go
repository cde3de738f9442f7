package cost

// The model's weights. They were fitted to some thousands of timings of schedules, on a Xeon and
// an EPYC that both had AVX-512. Neither those timings nor the list of layers was kept.
// To time random layers and fit the weights again, run
//
//	go run ./bench/fit -device cpu
//
// They are variables for that tool's sake alone. New weights may shortlist other schedules, whose
// stored timings are then measured again.
var (
	CyclesPerCall        = 220.0  // of a kernel that moves data, with the Go around it
	cyclesPerContraction = 340.0  // to start a contraction
	CyclesPerBlock       = 1900.0 // to locate a block, and queue the prefetching of the next

	cyclesPerTile    = 17.0 // to start a tile of sums in registers
	cyclesPerSum     = 2.5  // to store a vector of a tile
	cyclesPerLoad    = 0.6  // where loads are the limit
	cyclesBesideLoad = 0.48 // that a load adds in any case
	slowStream       = 0.23 // that a load of B adds, if its panel does not fit the first-level cache
	unalignedLoads   = 2.3  // the loads that an unaligned vector counts for
	stepLoads        = 2.3  // the loads that reading the table of steps counts for, in each term
	burstLoads       = 0.58 // the same in a burst

	cyclesPerTransposed = 7.0 // for a vector
	cyclesPerCopied     = 3.3 // for a vector
	cyclesPerRow        = 2.2 // of a copy
	CyclesPerScalar     = 2.0 // for an element that Go moves
	CyclesPerWeight     = 1.5 // for an entry of a transform's matrix
	CyclesPerPoint      = 1.8 // to store a transformed vector

	CyclesPerExpectedByte   = 0.095 // of memory that is prefetched
	CyclesPerUnexpectedByte = 0.18  // of memory that is not
	CyclesPerSharedByte     = 0.1   // that one core writes and others read
	CyclesPerUnfetchedByte  = 0.6   // of a shared operand, when only the other is prefetched
	cyclesPerCachedByte     = 0.004 // of scratch memory that is read back from the cache
	cyclesPerSpilledByte    = 0.16  // of scratch memory that has left it
	bytesPerRun             = 270.0 // that starting a run of memory counts for

	neverHidden      = 0.28 // the share of prefetching that is still waited for
	spoiledBySpill   = 0.7  // the further share, if the cache cannot keep what is prefetched
	hiddenByProducts = 0.25 // the cycles of prefetching that a cycle of products hides
	spillStart       = 0.46 // the share of the second-level cache at which misses start
	spillWidth       = 8.7  // how many such caches more it takes for every access to miss
)

// Weights returns the model's weights by name.
func Weights() map[string]*float64 {
	return map[string]*float64{
		"CyclesPerCall":        &CyclesPerCall,
		"cyclesPerContraction": &cyclesPerContraction,
		"CyclesPerBlock":       &CyclesPerBlock,

		"cyclesPerTile":    &cyclesPerTile,
		"cyclesPerSum":     &cyclesPerSum,
		"cyclesPerLoad":    &cyclesPerLoad,
		"cyclesBesideLoad": &cyclesBesideLoad,
		"slowStream":       &slowStream,
		"unalignedLoads":   &unalignedLoads,
		"stepLoads":        &stepLoads,
		"burstLoads":       &burstLoads,

		"cyclesPerTransposed": &cyclesPerTransposed,
		"cyclesPerCopied":     &cyclesPerCopied,
		"cyclesPerRow":        &cyclesPerRow,
		"CyclesPerScalar":     &CyclesPerScalar,
		"CyclesPerWeight":     &CyclesPerWeight,
		"CyclesPerPoint":      &CyclesPerPoint,

		"CyclesPerExpectedByte":   &CyclesPerExpectedByte,
		"CyclesPerUnexpectedByte": &CyclesPerUnexpectedByte,
		"CyclesPerSharedByte":     &CyclesPerSharedByte,
		"CyclesPerUnfetchedByte":  &CyclesPerUnfetchedByte,
		"cyclesPerCachedByte":     &cyclesPerCachedByte,
		"cyclesPerSpilledByte":    &cyclesPerSpilledByte,
		"bytesPerRun":             &bytesPerRun,

		"neverHidden":      &neverHidden,
		"spoiledBySpill":   &spoiledBySpill,
		"hiddenByProducts": &hiddenByProducts,
		"spillStart":       &spillStart,
		"spillWidth":       &spillWidth,
	}
}
