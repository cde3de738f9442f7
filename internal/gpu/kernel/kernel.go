// Package kernel is the contract between GPU solvers and whatever compiles and
// launches their kernels: a real GPU, a compiler on its own, or a simulator.
package kernel

import (
	"unsafe"

	"github.com/findconv/findconv/internal/driver"
)

// Vendor is a GPU's maker.
type Vendor uint8

// The vendors.
const (
	AMD Vendor = iota
	NVIDIA
)

// Target is what a solver may know of a GPU.
type Target struct {
	Vendor       Vendor
	Arch         string // without features: gfx90a, sm_90
	WaveSize     int
	ComputeUnits int
	SharedBytes  int  // the most that one block may have, static and dynamic together
	SharesMemory bool // with the host, by the runtime's account
}

// Loader turns specs into kernels, through the kernel cache.
type Loader interface {
	Target() Target
	// Load returns a kernel for each spec, and compiles those it lacks in parallel.
	Load(specs ...Spec) ([]Kernel, error)
}

// Kernel is a loaded kernel.
type Kernel interface {
	// Launch enqueues a grid of blocks, each of the spec's Threads along x. The
	// arguments are the bytes of the kernel's one parameter. A grid with y or z over
	// 65535, or with 2³² or more threads along x, is an error.
	Launch(s driver.Stream, grid [3]int, args []byte) error
}

// Args returns the bytes of a Go struct that mirrors a kernel's parameter. It must
// hold no Go pointer: a buffer goes in as its Address.
func Args[T any](args *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(args)), unsafe.Sizeof(*args))
}
