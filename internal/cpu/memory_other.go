//go:build !linux

package cpu

import (
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/driver"
)

// Only Linux has memory outside Go's heap.

func mapMemory(bytes int) (driver.Buffer, error) { return work.Allocate(bytes), nil }

func unmapMemory(driver.Buffer) {}
