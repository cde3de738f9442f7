package cpu

import (
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/driver"
)

// leastMapped is the size from which a block is mapped from the system, and not taken from Go's heap. There
// it would raise the collector's goal by its own size, and outlast its release until the next collection.
// So a large buffer must be freed, and must not be touched afterwards.
const leastMapped = 4 << 20

func allocate(bytes int) (driver.Buffer, error) {
	if bytes < leastMapped {
		return work.Allocate(bytes), nil
	}
	return mapMemory(bytes)
}

func release(block driver.Buffer) {
	if block.Size() >= leastMapped {
		unmapMemory(block)
	}
}
