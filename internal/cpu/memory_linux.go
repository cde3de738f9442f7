package cpu

import (
	"sync"
	"syscall"

	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

const hugePageBytes = 2 << 20

// mappings holds the whole mapping of each block, by the block's address.
var mappings sync.Map

// mapMemory returns a block that starts at a huge page. The slack before and after it is never touched.
func mapMemory(bytes int) (driver.Buffer, error) {
	mapping, err := syscall.Mmap(-1, 0, bytes+hugePageBytes,
		syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		return driver.Buffer{}, errors.Wrapf(driver.ErrOutOfMemory, "mapping %d bytes on the host: %v", bytes, err)
	}
	whole := driver.HostBuffer(mapping)
	block := whole.Slice(int(-whole.Address()%hugePageBytes), bytes)
	_ = syscall.Madvise(driver.Elements[byte](block), syscall.MADV_HUGEPAGE) // not every kernel has huge pages
	mappings.Store(block.Address(), mapping)
	return block, nil
}

func unmapMemory(block driver.Buffer) {
	if mapping, ok := mappings.LoadAndDelete(block.Address()); ok {
		_ = syscall.Munmap(mapping.([]byte)) // fails only for what is not a mapping
	}
}
