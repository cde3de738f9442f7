package main

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// processLimits returns what is left under ulimit -v and -d. Go's runtime reserves over a
// gigabyte of address space as it starts, so what is mapped already is taken off.
func processLimits() (limits []memoryLimit) {
	var mappedPages, dataPages, other uint64
	statm, _ := os.ReadFile("/proc/self/statm") // without it, nothing is taken off
	fmt.Sscan(string(statm), &mappedPages, &other, &other, &other, &other, &dataPages)
	add := func(resource int, usedPages uint64, source string) {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
			used := usedPages * uint64(os.Getpagesize())
			limits = append(limits, memoryLimit{max(limit.Cur, used+1) - used, source})
		}
	}
	add(unix.RLIMIT_AS, mappedPages, "ulimit -v")
	add(unix.RLIMIT_DATA, dataPages, "ulimit -d")
	return limits
}
