package schedule

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
)

// arena hands out aligned ranges of a block that grows as needed.
type arena struct {
	size int
	gaps []gap // by offset, and never adjacent
}

type gap struct{ start, end int }

// allocate takes the smallest gap that is large enough.
func (a *arena) allocate(bytes int) (offset int) {
	bytes = conv.RoundUp(bytes, driver.Alignment)
	if bytes == 0 {
		return 0
	}
	best := -1
	for i, g := range a.gaps {
		if g.end-g.start >= bytes && (best < 0 || g.end-g.start < a.gaps[best].end-a.gaps[best].start) {
			best = i
		}
	}
	if best < 0 {
		offset = a.top()
		if offset < a.size {
			a.gaps = a.gaps[:len(a.gaps)-1]
		}
		a.size = offset + bytes
		return offset
	}
	g := &a.gaps[best]
	offset, g.start = g.start, g.start+bytes
	if g.start == g.end {
		a.gaps = slices.Delete(a.gaps, best, best+1)
	}
	return offset
}

func (a *arena) free(offset, bytes int) {
	freed := gap{offset, offset + conv.RoundUp(bytes, driver.Alignment)}
	if bytes == 0 {
		return
	}
	from, _ := slices.BinarySearchFunc(a.gaps, offset, func(g gap, offset int) int { return g.start - offset })
	to := from
	if from > 0 && a.gaps[from-1].end == freed.start {
		from--
		freed.start = a.gaps[from].start
	}
	if to < len(a.gaps) && a.gaps[to].start == freed.end {
		freed.end = a.gaps[to].end
		to++
	}
	a.gaps = slices.Replace(a.gaps, from, to, freed)
}

// top returns where the last range in use ends.
func (a *arena) top() int {
	if last := len(a.gaps) - 1; last >= 0 && a.gaps[last].end == a.size {
		return a.gaps[last].start
	}
	return a.size
}

func (a *arena) largestGap() engine.Location {
	largest := engine.Location{Space: engine.Temporary}
	for _, g := range a.gaps {
		if g.end-g.start > largest.Size {
			largest.Offset, largest.Size = g.start, g.end-g.start
		}
	}
	return largest
}
