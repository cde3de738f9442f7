// Package simd holds the CPU's kernels: assembly for each instruction set, from the
// generator in gen, and a Go twin of each. The purego build tag leaves only the twins.
//
// Offsets and strides count elements. The assembly checks no bounds; the twins do.
package simd

//go:generate go run -C gen .

import (
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
)

// Names lists every instruction set of any machine, the widest first.
var Names = []string{"avx512", "avx2", "neon", "go"}

// ISA is an instruction set's kernels.
type ISA struct {
	Name    string
	Float32 *Kernels[float32]
	Float64 *Kernels[float64]
}

// Available lists the instruction sets that this machine runs, the widest first. The last is Go.
func Available() []ISA {
	const goLanes = 4
	return append(assembled(), ISA{
		"go", newKernels[float32](goLanes, goShape, nil), newKernels[float64](goLanes, goShape, nil),
	})
}

// For returns an instruction set's kernels for an element type.
func For[T conv.Float](isa ISA) *Kernels[T] {
	if k, ok := any(isa.Float32).(*Kernels[T]); ok {
		return k
	}
	return any(isa.Float64).(*Kernels[T])
}

// MaxLanes is the most elements in a vector of any instruction set.
const MaxLanes = 16

// Shape is what a solver must know of the kernels to lay out its work.
type Shape struct {
	Lanes int // elements in a vector
	Panel int // the columns of a Contraction are best taken this many at a time
	// CyclesPerFMA is about how long a vector's multiply-add takes at best.
	CyclesPerFMA float64
}

var goShape = Shape{Panel: 2, CyclesPerFMA: 8}

// Kernels is one instruction set at one element type.
type Kernels[T conv.Float] struct {
	Shape
	asm *routines[T] // nil for the twins
}

func newKernels[T conv.Float](lanes int, shape Shape, asm *routines[T]) *Kernels[T] {
	shape.Lanes = lanes
	return &Kernels[T]{shape, asm}
}

// Twin returns kernels of the same shape that run only Go.
func (k *Kernels[T]) Twin() *Kernels[T] { return &Kernels[T]{Shape: k.Shape} }

// routines is the table that the generator fills.
type routines[T conv.Float] struct {
	pools  *poolRoutines[T]
	strips *stripRoutines[T]

	tiles                                  [modes]tileRoutines[T]
	peak                                   func(turns int)
	transposePiece, transposeSquare        transposeRoutine[T]
	copy, copyEven, scale, blend, activate rowsRoutine[T]
	greatest                               greatestRoutine[T]
	greatestAlong                          greatestRoutine[T]
	moveVectors, activateVectors           vectorsRoutine[T]
	transforms                             map[TransformID]transformRoutine[T]
}

// Peak keeps the multiply-add units as busy as they can be for a moment, and returns the
// operations done: none for the twins.
func (k *Kernels[T]) Peak() (flop int) {
	const turns, peakSums = 20000, 12
	if k.asm == nil {
		return 0
	}
	k.asm.peak(turns)
	return 2 * turns * peakSums * k.Lanes
}

func sizeOf[T conv.Float]() int { return int(unsafe.Sizeof(T(0))) }

// yield lets the scheduler stop the goroutine, which it cannot do in assembly.
// Being called, and calling, is what gives a function that check.
//
//go:noinline
func yield() { nothing() }

//go:noinline
func nothing() {}
