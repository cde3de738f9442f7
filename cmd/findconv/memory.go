package main

import (
	"math"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pbnjay/memory"
	"github.com/pkg/errors"
)

// memoryLimit is a bound on this process's memory, and what sets it.
type memoryLimit struct {
	bytes  uint64
	source string
}

// hostMemory returns the tightest limit. It also tells the garbage collector, which would
// otherwise let the heap grow to twice the live tensors.
var hostMemory = sync.OnceValue(func() memoryLimit {
	cgroup, _ := memlimit.FromCgroup() // 0 where there is none
	limit := tightest(append(processLimits(),
		memoryLimit{memory.TotalMemory(), "this machine"}, memoryLimit{cgroup, "the cgroup"}))
	if limit.bytes < uint64(debug.SetMemoryLimit(-1)) {
		debug.SetMemoryLimit(int64(limit.bytes / 10 * 9))
	}
	return limit
})

// tightest skips limits of 0, which are unknown.
func tightest(limits []memoryLimit) memoryLimit {
	least := memoryLimit{bytes: math.MaxUint64}
	for _, limit := range limits {
		if limit.bytes > 0 && limit.bytes < least.bytes {
			least = limit
		}
	}
	return least
}

// checkMemory refuses tensors that the host cannot hold: Go ends a process whose allocation fails.
func checkMemory(device driver.Device, bytes int) error {
	if !device.Info().Host {
		return nil
	}
	need, limit := uint64(bytes), hostMemory()
	if need > limit.bytes/4*3 {
		return errors.Errorf("its tensors take %d MiB: the limit is three quarters of the %d MiB that %s allows",
			need>>20, limit.bytes>>20, limit.source)
	}
	if need > limit.bytes/8 {
		runtime.GC() // the last problem's tensors must be gone before these are allocated
	}
	return nil
}
