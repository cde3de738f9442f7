package engine

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
)

// Round figures, for choosing between the CPU and a GPU. They need only tell work
// that a GPU would slow down from work that it would speed up.
const (
	coreFLOPs, coreBytes = 60e9, 6e9   // a second, for a CPU's thread
	unitFLOPs, unitBytes = 150e9, 15e9 // and for a GPU's compute unit
	memoryBoundThreads   = 8           // that use up a CPU's bandwidth
	busBytes             = 20e9
	launchTime, copyTime = 30e-6, 15e-6 // seconds
)

// Work is what a step does.
type Work struct {
	Bytes       int           // read and written
	FLOP        float64       // of a matrix product
	Convolution *conv.Problem // if it runs one
}

// Seconds estimates the work on a device that already has the operands. It is
// infinite where FINDCONV_ONLY_SOLVER leaves no solver.
func (w Work) Seconds(device driver.Device) float64 {
	info := device.Info()
	units := float64(info.Threads)
	arithmetic, memory, overhead := w.FLOP/unitFLOPs/units, float64(w.Bytes)/unitBytes/units, launchTime
	if info.Host {
		arithmetic, memory, overhead = w.FLOP/coreFLOPs/units, float64(w.Bytes)/coreBytes/min(units, memoryBoundThreads), 0
	}
	if w.Convolution != nil {
		arithmetic = math.Inf(1)
		for _, solver := range device.Solvers() {
			if finder().Allows(solver.Info().Name) && solver.Applies(*w.Convolution) {
				arithmetic = min(arithmetic, solver.Cost(*w.Convolution).Seconds())
			}
		}
		if info.Host {
			arithmetic /= units
		}
	}
	return overhead + max(arithmetic, memory)
}

// CopySeconds estimates one copy to or from a GPU, which the CPU makes too, through pinned memory.
func CopySeconds(bytes int) float64 {
	return copyTime + float64(bytes)/busBytes + Work{Bytes: bytes}.Seconds(cpu.Open())
}
