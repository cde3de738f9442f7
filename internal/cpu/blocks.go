package cpu

import (
	"iter"

	"github.com/findconv/findconv/internal/conv"
)

// blocks cuts a length into blocks of one size, but for a shorter last.
type blocks struct{ length, size, count int }

// cut returns the most even blocks of at most the given size that are multiples of a unit.
func cut(length, most, unit int) blocks {
	count := conv.CeilDiv(length, max(most/unit, 1)*unit)
	size := conv.RoundUp(conv.CeilDiv(length, count), unit)
	return blocks{length, min(size, length), conv.CeilDiv(length, size)}
}

// cuts returns the different blocks for a list of rising sizes.
func cuts(length, unit int, sizes ...int) (list []blocks) {
	for _, size := range sizes {
		if b := cut(length, size, unit); len(list) == 0 || b != list[len(list)-1] {
			list = append(list, b)
		}
	}
	return list
}

func (b blocks) at(i int) (first, size int) { return i * b.size, min(b.size, b.length-i*b.size) }

// share returns the range of so many terms that one of several parts takes.
func share(terms, part, parts int) (lo, hi int) {
	return terms * part / parts, terms * (part + 1) / parts
}

// slabs cuts a batch of images into boxes that are each contiguous in row-major
// order: one axis is cut, those inside it are whole, and those outside it are single.
type slabs struct {
	images blocks
	axes   [3]blocks
}

// slab is a box of cells in some images.
type slab struct {
	image, images  int
	origin, extent conv.Axes
}

func (s slab) cells() int { return s.images * s.extent.Volume() }

// cutSlabs returns slabs of at most so many cells.
func cutSlabs(batch int, size conv.Axes, most int) (s slabs) {
	for axis := 2; axis >= 0; axis-- {
		s.axes[axis] = cut(size[axis], most, 1)
		most /= size[axis]
	}
	s.images = cut(batch, most, 1)
	return s
}

// slabsToTry visits the different slabs for a list of rising sizes.
func slabsToTry(batch int, size conv.Axes, sizes ...int) iter.Seq[slabs] {
	return func(yield func(slabs) bool) {
		var last slabs
		for _, most := range sizes {
			s := cutSlabs(batch, size, most)
			if s != last && !yield(s) {
				return
			}
			last = s
		}
	}
}

func (s slabs) count() int {
	return s.images.count * s.axes[0].count * s.axes[1].count * s.axes[2].count
}

// full returns the first slab, than which none is larger.
func (s slabs) full() slab {
	return slab{images: s.images.size, extent: conv.Axes{s.axes[0].size, s.axes[1].size, s.axes[2].size}}
}

// filled returns the number of slabs, with the short ones counted as fractions.
func (s slabs) filled() float64 {
	return times(s.images.length, s.axes[0].length, s.axes[1].length, s.axes[2].length) / float64(s.full().cells())
}

func (s *slabs) at(i int) (b slab) {
	for axis := 2; axis >= 0; axis-- {
		b.origin[axis], b.extent[axis] = s.axes[axis].at(i % s.axes[axis].count)
		i /= s.axes[axis].count
	}
	b.image, b.images = s.images.at(i)
	return b
}

// holding returns the index of the slab that has a cell.
func (s *slabs) holding(image int, cell conv.Axes) int {
	i := image / s.images.size
	for axis, b := range s.axes {
		i = i*b.count + cell[axis]/b.size
	}
	return i
}

// filled returns the number of blocks, with a short one counted as a fraction.
func (b blocks) filled() float64 { return float64(b.length) / float64(b.size) }
