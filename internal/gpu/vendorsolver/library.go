// Package vendorsolver makes a GPU maker's convolution library, MIOpen or cuDNN, one more solver.
//
// A binding implements Library, and only translates. This package decides which problems and algorithms are
// allowed, keeps the library's handles, and applies the bias and the activation.
package vendorsolver

import (
	"fmt"

	"github.com/findconv/findconv/internal/driver"
)

// Library is a loaded convolution library. For any one GPU, its methods and those of
// its Convolutions are called one at a time, with that GPU current.
type Library interface {
	Path() string
	Version() Version
	// NewHandle returns a handle whose work goes to the runtime's stream. 0 is the default stream.
	NewHandle(stream uintptr) (Handle, error)
	DestroyHandle(h Handle)
	// Algorithms lists the ways to run a shape, the most promising first. It may leave
	// out those that the shape does not allow, and runs nothing on the GPU.
	Algorithms(h Handle, s Shape) ([]Algorithm, error)
	// Prepare takes an algorithm that Algorithms listed for the shape.
	Prepare(h Handle, s Shape, a Algorithm) (Convolution, error)
}

// Handle is a library's context for one stream of one GPU.
type Handle uintptr

// Convolution is an algorithm prepared for a shape. It runs with any handle of its GPU.
type Convolution interface {
	// Run enqueues the sums. The workspace is of the algorithm's size exactly, and so may be empty.
	Run(h Handle, args driver.Args) error
	Destroy()
}

// Algorithm is one way in which a library runs a shape.
type Algorithm struct {
	Name      string // the same in every process that has this version of the library
	Workspace int    // bytes

	Transforms bool // Winograd or FFT, which mix the values of different windows
	TF32       bool // it may round float32 operands to TF32
	Narrows    bool // it may round operands, or sums, further than that
}

// Version is a library's major, minor and patch number.
type Version [3]int

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }

// The two solvers, without their libraries' versions.
var (
	MIOpen = driver.SolverInfo{
		Name: "gpu-miopen", Number: 111, Version: 1, Vendor: true,
		Summary: "MIOpen's direct and GEMM algorithms, where it is installed",
	}
	CuDNN = driver.SolverInfo{
		Name: "gpu-cudnn", Number: 112, Version: 1, Vendor: true,
		Summary: "cuDNN's direct and GEMM algorithms, where it is installed",
	}
)

// withVersion appends two digits for each of the library's numbers to the solver's
// version, so that what was stored under any other library is stale.
func withVersion(info driver.SolverInfo, v Version) driver.SolverInfo {
	for _, number := range v {
		info.Version = info.Version*100 + number
	}
	return info
}
