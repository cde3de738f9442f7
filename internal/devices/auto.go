package devices

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

// tooFewLanes is the size up to which a GPU is there to drive a display, as in a desktop Ryzen, and is slower
// than the cores beside it. A larger one is weighed against the CPU for each graph.
const tooFewLanes = 256

// candidate is a GPU, which may be out of its runtime's reach.
type candidate struct {
	backend string
	index   int
	target  kernel.Target // zero if nothing is known of it
	err     error         // why the runtime lists no GPU
}

// lanes is the GPU's float32 multiply-adds a cycle. One of unknown size may be the best.
func (c candidate) lanes() int {
	if c.target.Arch == "" {
		return math.MaxInt32
	}
	return c.target.ComputeUnits * c.target.Hardware().Lanes
}

// candidates lists the backends' GPUs, the fastest first. It opens none.
func candidates(backends ...string) (list []candidate) {
	for _, name := range backends {
		lister, ok := driver.BackendNamed(name).(interface {
			Targets() ([]kernel.Target, error)
		})
		if !ok {
			continue
		}
		targets, err := lister.Targets()
		for i, target := range targets {
			list = append(list, candidate{name, i, target, err})
		}
	}
	slices.SortStableFunc(list, func(a, b candidate) int { return cmp.Compare(b.lanes(), a.lanes()) })
	return list
}

var auto = sync.OnceValue(best)

// best returns the fastest GPU that opens. It warns only of those that would have been better, once for a maker.
func best() driver.Device {
	warned := map[string]bool{}
	for _, c := range candidates(backends...) {
		if c.lanes() <= tooFewLanes {
			config.Log().Info("findconv: not using a GPU that is slower than the CPU", "target", c.target.Arch)
			continue
		}
		device, err := driver.BackendNamed(c.backend).Open(c.index)
		if err == nil {
			return device
		}
		if !warned[c.backend] {
			config.Log().Warn("findconv: not using the "+c.backend+" GPU", "error", err.Error())
		}
		warned[c.backend] = true
	}
	return cpu.Open()
}
