// Package unfold convolves through a matrix that has an element for each tap of each channel at each output.
// Forward and backward-weights unfold x into it, and multiply. Backward-data multiplies into it, and folds
// it onto x: an overlap-add.
//
// That costs a pass over the matrix, but leaves a plain product whatever the stride and the channels. And
// backward-data multiplies only the elements that y has, where the other solvers pad y with zeros.
package unfold

import (
	"fmt"
	"iter"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/product"
	"github.com/findconv/findconv/internal/cpu/schedule"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
)

// version is raised when stored timings or parameters no longer hold.
const version = 1

const (
	// maxElements bounds the matrix and the copy of y together, to suit the last-level cache.
	maxElements = 4 << 20
	// maxAddends bounds the terms that are added to an element of the result one by one, for accuracy.
	maxAddends = 1024
)

// Solvers returns the package's solvers for an instruction set.
func Solvers(isa simd.ISA) []driver.Solver {
	return []driver.Solver{
		schedule.NewSolver(driver.SolverInfo{
			Name: "cpu-unfold", Number: 9, Version: version,
			Summary: "a matrix product over frames, with an overlap-add, for long filters and strides",
		}, isa, schedules, schedules),
	}
}

func schedules[T conv.Float](k *simd.Kernels[T], p conv.Problem) iter.Seq[schedule.Schedule] {
	return func(yield func(schedule.Schedule) bool) {
		if stencil.New(p) == nil {
			yield(&blank[T]{k, p})
			return
		}
		if !pays(p) || p.Pass == conv.BackwardData && overlap(p) > maxAddends {
			return
		}
		for slabs := range grid.SlabsToTry(p.N, p.Out, slabSizes(p)...) {
			if p.Pass == conv.BackwardWeights && slabs.Count() > maxAddends {
				continue
			}
			for _, frames := range []bool{true, false} {
				if !yield(newBlocking(k, p, slabs, frames)) {
					return
				}
			}
		}
	}
}

// pays reports whether the matrix can be worth a pass over it. A stride keeps it small. In backward-data it spares
// padding y, and fills the vectors. And if it is smaller than the filter, it costs less than packing that.
func pays(p conv.Problem) bool {
	return p.Stride != grid.Ones ||
		p.Filter != grid.Ones && (p.Pass == conv.BackwardData || p.N*p.Out.Volume() < p.K/p.Groups)
}

// overlap returns how many outputs an element of x can meet.
func overlap(p conv.Problem) int {
	outputs := 1
	for axis, stride := range p.Stride {
		outputs *= min(p.Out[axis], conv.CeilDiv(p.Filter[axis], stride/conv.GCD(stride, p.Dilation[axis])))
	}
	return outputs
}

// slabSizes lists the numbers of outputs to take at a time. One image is among them, since its y needs no copy.
func slabSizes(p conv.Problem) []int {
	most := maxElements / (p.C*p.Filter.Volume() + p.K)
	sizes := []int{most / 16, most / 4, most, min(p.Out.Volume(), most)}
	slices.Sort(sizes)
	return slices.DeleteFunc(sizes, func(size int) bool { return size == 0 })
}

// blocking takes the slabs of y in turn, each on all threads.
type blocking[T conv.Float] struct {
	k *simd.Kernels[T]
	conv.Problem
	slabs grid.Slabs
	// frames gives each group's matrix a row for each output, which suits long filters.
	// Otherwise it has a row for each tap of each channel, which suits long rows of outputs.
	frames bool
	full   product.Schedule // of a full slab
}

func newBlocking[T conv.Float](k *simd.Kernels[T], p conv.Problem, slabs grid.Slabs, frames bool) *blocking[T] {
	c := &blocking[T]{k: k, Problem: p, slabs: slabs, frames: frames}
	c.full = product.Cheapest(k, c.geometry(c.cells()))
	return c
}

func (c *blocking[T]) Params() driver.Params {
	full := c.slabs.Full()
	params := driver.Params(fmt.Sprintf("slab=%dx%v", full.Images, full.Extent))
	if c.frames {
		params += ",frames"
	}
	return params
}

// cells returns the outputs of a full slab, and terms the elements of one filter.
func (c *blocking[T]) cells() int { return c.slabs.Full().Cells() }
func (c *blocking[T]) terms() int { return c.C / c.Groups * c.Filter.Volume() }

// matrix returns the rows of a group's matrix, and the distance between them.
func (c *blocking[T]) matrix() (rows, pitch int) {
	if c.frames {
		return c.cells(), paddedRow[T](c.terms())
	}
	return c.terms(), paddedRow[T](c.cells())
}

// paddedRow keeps long rows out of each other's sets of the cache, and short ones close together.
func paddedRow[T conv.Float](elements int) int {
	if padded := work.InLines[T](elements); padded <= elements+elements/2 {
		return padded
	}
	return elements
}

// copiesY reports whether a slab has several images, whose rows the product must find end to end.
func (c *blocking[T]) copiesY() bool { return c.slabs.Images.Size > 1 }

func (c *blocking[T]) pitchY() int {
	if c.copiesY() {
		return paddedRow[T](c.cells())
	}
	return c.Out.Volume()
}

// geometry returns the product of a slab of so many outputs, with a matrix of the batch for each group.
func (c *blocking[T]) geometry(cells int) gemm.Geometry {
	type operand struct{ pitch, stride int }
	filters, terms := c.K/c.Groups, c.terms()
	rows, pitch := c.matrix()
	x, w, y := operand{pitch, rows * pitch}, operand{terms, filters * terms}, operand{c.pitchY(), filters * c.pitchY()}
	g := gemm.Geometry{Type: c.Type, Batch: c.Groups}
	switch {
	case c.Pass == conv.Forward:
		g.M, g.N, g.K, g.TransB = filters, cells, terms, c.frames
	case c.Pass == conv.BackwardWeights:
		g.M, g.N, g.K, g.TransB = filters, terms, cells, !c.frames
	case c.frames:
		g.M, g.N, g.K, g.TransA = cells, terms, filters, true
	default:
		g.M, g.N, g.K, g.TransA = terms, cells, filters, true
	}
	of, roles := [...]operand{conv.X: x, conv.W: w, conv.Y: y}, c.roles()
	g.LDA, g.LDB, g.LDC = of[roles[0]].pitch, of[roles[1]].pitch, of[roles[2]].pitch
	g.StrideA, g.StrideB, g.StrideC = of[roles[0]].stride, of[roles[1]].stride, of[roles[2]].stride
	return g
}

// roles returns the tensors that the product's A, B and C stand for.
func (c *blocking[T]) roles() [3]conv.Role {
	switch {
	case c.Pass == conv.Forward:
		return [...]conv.Role{conv.W, conv.X, conv.Y}
	case c.Pass == conv.BackwardWeights:
		return [...]conv.Role{conv.Y, conv.X, conv.W}
	case c.frames:
		return [...]conv.Role{conv.Y, conv.W, conv.X}
	}
	return [...]conv.Role{conv.W, conv.Y, conv.X}
}

// last returns the product of the last slab. Only one axis is cut, so all short slabs are like it.
func (c *blocking[T]) last() product.Schedule {
	if cells := c.slabs.At(c.slabs.Count() - 1).Cells(); cells < c.cells() {
		return product.Cheapest(c.k, c.geometry(cells))
	}
	return c.full
}

// arrays returns the elements of the matrices and of the copy of y. The product's workspace follows them.
func (c *blocking[T]) arrays() (matrices, y int) {
	rows, pitch := c.matrix()
	if c.copiesY() {
		y = work.InLines[T](c.K * c.pitchY())
	}
	return work.InLines[T](c.Groups * rows * pitch), y
}

func (c *blocking[T]) Workspace() int {
	matrices, y := c.arrays()
	return (matrices+y)*c.Type.Size() + max(c.full.Workspace(), c.last().Workspace())
}
