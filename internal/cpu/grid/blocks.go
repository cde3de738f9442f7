package grid

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
)

// Blocks cuts a length into blocks of one size, but for a shorter last.
type Blocks struct{ length, Size, Count int }

// Cut returns the most even blocks of at most the given size that are multiples of a unit.
func Cut(length, most, unit int) Blocks {
	count := conv.CeilDiv(length, max(most/unit, 1)*unit)
	size := conv.RoundUp(conv.CeilDiv(length, count), unit)
	return Blocks{length, min(size, length), conv.CeilDiv(length, size)}
}

// Cuts returns the different blocks for a list of rising sizes.
func Cuts(length, unit int, sizes ...int) (list []Blocks) {
	for _, size := range sizes {
		if b := Cut(length, size, unit); len(list) == 0 || b != list[len(list)-1] {
			list = append(list, b)
		}
	}
	return list
}

// At returns where a block starts, and its size.
func (b Blocks) At(i int) (first, size int) { return i * b.Size, min(b.Size, b.length-i*b.Size) }

// Filled returns the number of blocks, with a short one counted as a fraction.
func (b Blocks) Filled() float64 { return float64(b.length) / float64(b.Size) }

// Share returns the range of so many terms that one of several parts takes.
func Share(terms, part, parts int) (lo, hi int) {
	return terms * part / parts, terms * (part + 1) / parts
}

// Slabs cuts a batch of images into boxes that are each contiguous in row-major
// order: one axis is cut, those inside it are whole, and those outside it are single.
type Slabs struct {
	Images Blocks
	Axes   [3]Blocks
}

// Slab is a box of cells in some images.
type Slab struct {
	Image, Images  int
	Origin, Extent conv.Axes
}

// Cells counts the cells of all its images.
func (s Slab) Cells() int { return s.Images * s.Extent.Volume() }

// CutSlabs returns slabs of at most so many cells.
func CutSlabs(batch int, size conv.Axes, most int) (s Slabs) {
	for axis := 2; axis >= 0; axis-- {
		s.Axes[axis] = Cut(size[axis], most, 1)
		most /= size[axis]
	}
	s.Images = Cut(batch, most, 1)
	return s
}

// SlabsToTry visits the different slabs for a list of rising sizes.
func SlabsToTry(batch int, size conv.Axes, sizes ...int) iter.Seq[Slabs] {
	return func(yield func(Slabs) bool) {
		var last Slabs
		for _, most := range sizes {
			s := CutSlabs(batch, size, most)
			if s != last && !yield(s) {
				return
			}
			last = s
		}
	}
}

// Count returns the number of slabs.
func (s Slabs) Count() int {
	return s.Images.Count * s.Axes[0].Count * s.Axes[1].Count * s.Axes[2].Count
}

// Full returns the first slab, than which none is larger.
func (s Slabs) Full() Slab {
	return Slab{Images: s.Images.Size, Extent: conv.Axes{s.Axes[0].Size, s.Axes[1].Size, s.Axes[2].Size}}
}

// Filled returns the number of slabs, with the short ones counted as fractions.
func (s Slabs) Filled() float64 {
	return Times(s.Images.length, s.Axes[0].length, s.Axes[1].length, s.Axes[2].length) / float64(s.Full().Cells())
}

// At returns a slab by its index.
func (s *Slabs) At(i int) (b Slab) {
	for axis := 2; axis >= 0; axis-- {
		b.Origin[axis], b.Extent[axis] = s.Axes[axis].At(i % s.Axes[axis].Count)
		i /= s.Axes[axis].Count
	}
	b.Image, b.Images = s.Images.At(i)
	return b
}

// Holding returns the index of the slab that has a cell.
func (s *Slabs) Holding(image int, cell conv.Axes) int {
	i := image / s.Images.Size
	for axis, b := range s.Axes {
		i = i*b.Count + cell[axis]/b.Size
	}
	return i
}
