package solver

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

// maxRegisters is how many 32-bit vector registers a thread can have on every target.
const maxRegisters = 255

// addressRegisters is about how many of them a thread needs for addresses and counters.
const addressRegisters = 24

// machine is a target, with what the cost model and the choice of parameters need to know of it.
type machine struct {
	kernel.Target
	hardware    kernel.Hardware
	sliceLen    int // the most elements of x or y that one launch is given, if the batch can be cut
	leastListed int // the least capacity of the DirectOutputs, whatever the cost model says
}

func machineOf(t kernel.Target) machine {
	return machine{Target: t, hardware: t.Hardware(), sliceLen: 1 << 30}
}

// moving returns the seconds that it takes to read or write device memory.
func (m machine) moving(bytes float64) float64 {
	seconds := bytes / (weights.memoryBytesPerCycle * float64(m.ComputeUnits)) * weights.cycleSeconds
	if m.hardware.Integrated() {
		return max(seconds, bytes/m.hardware.HostBandwidth)
	}
	return seconds
}

// productCost returns how many float32 multiply-adds take as long as one of a type.
func (m machine) productCost(t conv.Type) float64 {
	if t == conv.Float64 {
		return float64(m.hardware.DoubleCost)
	}
	return 1
}

// residents returns how many blocks a compute unit holds at once.
func (m machine) residents(threads, registers, sharedBytes int) int {
	const maxThreads = 2048
	byRegisters, byShared := m.hardware.Registers/(threads*registers), m.hardware.SharedBytes/max(sharedBytes, 1)
	return max(min(byRegisters, byShared, maxThreads/threads), 1)
}

// running returns the seconds that a grid takes. Each block keeps its compute unit busy for some cycles,
// and waits for memory so many times, during which the other resident blocks can work.
// Here and elsewhere in the model, Hypot is a smooth maximum of two limits.
func (m machine) running(blocks, residents int, busy, waits float64) float64 {
	alone := waits*weights.memoryLatency + busy*weights.serialShare
	round := func(blocks float64) float64 { return math.Hypot(blocks*busy, alone) }
	each, full := math.Ceil(float64(blocks)/float64(m.ComputeUnits)), float64(residents)
	rounds := math.Ceil(each/full) - 1
	last := each - rounds*full
	if rounds > 0 {
		last += (full - last) * weights.tailShare // the last blocks are spread unevenly
	}
	return (rounds*round(full) + round(last)) * weights.cycleSeconds
}
