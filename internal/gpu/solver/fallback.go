package solver

import (
	"cmp"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
)

// listedSlowdown is a cautious guess at what listed outputs lose by their scattered loads and stores.
const listedSlowdown = 2

// fallback is how the implicit GEMM computes what screening takes from Winograd's algorithm; see screen.go.
type fallback struct {
	whole, listed blocking
	capacity      int // the most outputs of a group and phase that are listed
}

// directBlocking returns the default blocking of gpu-igemm, or for a fixed schedule that of gpu-igemm-fixed.
func (s *schedule) directBlocking(p conv.Problem) blocking {
	blockings := slices.DeleteFunc(s.blockings(p.Type, p.Precision, resultRows(p)), blocking.departs)
	if !s.fixed {
		p = atTypicalSize(p)
	}
	seconds := map[tile]float64{}
	for _, b := range blockings {
		write := func(s *schedule, p conv.Problem, o operands) { s.igemm(p, b, o) }
		seconds[b.tile] = s.estimate(func(s *schedule) { s.inSlices(p, setting{write: write}, operands{}) })
	}
	return slices.MinFunc(blockings, func(a, b blocking) int { return cmp.Compare(seconds[a.tile], seconds[b.tile]) })
}

// fallbackFor lists outputs for as long as that is faster than summing the whole pass directly.
func (s *schedule) fallbackFor(p conv.Problem, whole blocking, winogradSeconds float64) fallback {
	f := fallback{whole: whole, listed: whole}
	if p.Pass == conv.BackwardWeights {
		return f
	}
	points := windowOf(p).points()
	// A few outputs make few blocks. A low tile spreads them over more compute units.
	f.listed.rows = min(whole.rows, max(2, whole.wavesDown)*unitSize)
	spare := s.estimate(func(s *schedule) { s.igemm(p, whole, operands{}) }) - winogradSeconds
	job := igemmProduct(p, whole)
	f.capacity = points / 2
	for f.capacity > 0 && listedSlowdown*s.productSeconds(job.ofListed(f.capacity), f.listed, 1) > spare {
		f.capacity /= 2
	}
	f.capacity = max(f.capacity, s.leastListed)
	return f
}

// beforeWinograd adds the launches of the fallback that can precede Winograd's. The last is fit to be merged
// with the transforms. It returns the packed filter, if the pass needs one.
func (s *schedule) beforeWinograd(p conv.Problem, f fallback, o operands) (packed place) {
	usual := s.helperThreads
	s.helperThreads = transformThreads
	if p.Pass == conv.BackwardWeights {
		kept := s.reserved
		s.igemm(p, f.whole, o.when(ifOverflowed))
		s.release(kept)
	} else {
		packed = s.packFilter(p, f.whole, o.when(ifListed))
	}
	s.helperThreads = usual
	return packed
}

// afterWinograd adds the launches that sum the listed outputs directly, or all outputs if a list overflowed.
func (s *schedule) afterWinograd(p conv.Problem, f fallback, packed place, o operands) {
	if p.Pass == conv.BackwardWeights {
		return
	}
	o.a, o.b = packed, o.a
	job, first := igemmProduct(p, f.whole), len(s.launches)
	s.multiply(job.ofListed(f.capacity), f.listed.unsplit(job.depth), o.when(unlessOverflowed))
	s.multiply(job, f.whole.accurate(job.depth), o.when(ifOverflowed))
	s.merge(first, 2)
}

// Listing returns a Winograd solver whose lists of direct outputs take a quarter of all outputs.
func Listing(s driver.Solver) driver.Solver {
	listing := s.(solver)
	listing.algorithm = func(m machine, p conv.Problem) []setting {
		settings := winograd(m, p)
		for i, c := range settings {
			settings[i].write = func(s *schedule, p conv.Problem, o operands) {
				s.leastListed = windowOf(p).points() / 4
				c.write(s, p, o)
			}
		}
		return settings
	}
	return listing
}
