package cpu

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

// isMapped reports whether an address is in one of the process's mappings.
func isMapped(address uintptr) bool {
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/maps")))) {
		var start, end uintptr
		must(fmt.Sscanf(line, "%x-%x", &start, &end))
		if start <= address && address < end {
			return true
		}
	}
	return false
}

func TestALargeBlockIsOutsideTheHeapAndTrimGivesItBack(t *testing.T) {
	const size = 64<<20 + 4
	d := newDevice(simd.Available()[0])
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	block := must(d.Alloc(size))
	runtime.ReadMemStats(&after)
	if grown := after.TotalAlloc - before.TotalAlloc; grown > size/8 {
		t.Errorf("the heap has grown by %d bytes", grown)
	}
	if block.Size() != size || block.Address()%driver.Alignment != 0 {
		t.Errorf("got %d bytes at %#x", block.Size(), block.Address())
	}
	middle := block.Address() + size/2
	d.Trim()
	driver.Elements[byte](block)[size-1] = 1
	d.Free(block)
	if !isMapped(middle) {
		t.Error("the pool has not kept the block")
	}
	d.Trim()
	if isMapped(middle) {
		t.Error("the block is still mapped after Trim")
	}
}

func TestABlockThatCannotBeMappedIsAnError(t *testing.T) {
	if _, err := Open().Alloc(math.MaxInt); !errors.Is(err, driver.ErrOutOfMemory) {
		t.Errorf("got %v", err)
	}
}
