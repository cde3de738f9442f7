package solver

import (
	"math"

	"github.com/findconv/findconv/internal/gpu/kernel"
)

// The cost model's constants. They were fitted on an H100, and are near enough to other
// GPUs' for ranking, since rates scale with the compute units.
const (
	launchSeconds = 2.4e-6
	cycleSeconds  = 1 / 1.75e9

	memoryBytesPerCycle = 11  // of one compute unit's share of device memory
	cacheBytesPerCycle  = 128 // of its shared memory and first-level cache
	memoryLatency       = 620 // cycles
)

// maxRegisters is how many 32-bit vector registers a thread can have on every target.
const maxRegisters = 255

// machine is a target, with what the cost model and the choice of parameters need to know of it.
type machine struct {
	kernel.Target
	lanes       int // float32 multiply-adds a cycle in a compute unit
	registers   int // 32-bit, in a compute unit
	sliceLen    int // the most elements of x or y that one launch is given, if the batch can be cut
	leastListed int // the least capacity of the DirectOutputs, whatever the cost model says
}

func machineOf(t kernel.Target) machine {
	m := machine{Target: t, lanes: 64, registers: 1 << 16, sliceLen: 1 << 30}
	switch t.Arch {
	case "sm_70", "sm_75", "sm_80", "gfx900", "gfx906", "gfx908":
	case "gfx90a", "gfx942", "gfx950":
		m.registers = 1 << 17
	default:
		m.lanes = 128
	}
	return m
}

// moving returns the seconds that it takes to read or write device memory.
func (m machine) moving(bytes float64) float64 {
	return bytes / float64(memoryBytesPerCycle*m.ComputeUnits) * cycleSeconds
}

// residents returns how many blocks a compute unit holds at once.
func (m machine) residents(threads, registers, sharedBytes int) int {
	const maxThreads = 2048
	return max(min(m.registers/(threads*registers), m.SharedBytes/max(sharedBytes, 1), maxThreads/threads), 1)
}

// running returns the seconds that a grid takes, when a block keeps its compute unit
// busy for some cycles and waits for others, which the other residents can fill.
func (m machine) running(blocks, residents int, busy, waiting float64) float64 {
	round := func(blocks float64) float64 { return math.Hypot(blocks*busy, waiting+busy/3) }
	each, full := math.Ceil(float64(blocks)/float64(m.ComputeUnits)), float64(residents)
	rounds := math.Ceil(each/full) - 1
	last := each - rounds*full
	if rounds > 0 {
		last += (full - last) / 4 // the last blocks are spread unevenly
	}
	return (rounds*round(full) + round(last)) * cycleSeconds
}
