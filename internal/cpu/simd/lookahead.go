package simd

import (
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
)

// Lookahead is memory that will be needed soon. Contractions fetch it into the cache as
// they compute, so that the copying and transposing between them need not wait for it.
type Lookahead struct {
	queue   []region
	head    int
	current region
	bytes   int
	pace    float64 // bytes for each vector multiply-add
}

// region is rows of bytes that are only ever prefetched, and so need not be kept alive.
type region struct {
	start                uintptr
	bytes, count, stride int
	done                 int // bytes of the first row
}

func regionOf[T conv.Float](data []T) region {
	start := uintptr(unsafe.Pointer(unsafe.SliceData(data)))
	return region{start: start, bytes: len(data) * sizeOf[T](), count: min(len(data), 1)}
}

func (r *region) skip(rows int) {
	r.start, r.count, r.done = r.start+uintptr(rows*r.stride), r.count-rows, 0
}

// spend takes from the region's first rows what some tiles fetch, at so many bytes a turn. If the rows end sooner,
// it returns how many of the tiles they take, and the slower pace at which they end with the last.
func (r *region) spend(rows, tiles, turnsPerTile, pace int) (int, int) {
	turns, left := tiles*turnsPerTile, r.bytes-r.done
	if turns*pace < left {
		r.done += turns * pace
		return tiles, pace
	}
	first, perRow := ceilDiv(left, pace), 0
	if rows > 1 {
		perRow = ceilDiv(r.bytes, pace)
	}
	if needed := first + (rows-1)*perRow; needed <= turns {
		tiles = ceilDiv(needed, turnsPerTile)
		pace = ceilDiv(left+(rows-1)*r.bytes, tiles*turnsPerTile)
		r.skip(rows)
		return tiles, pace
	}
	whole := int(uint32(turns-first) / uint32(perRow))
	r.skip(1 + whole)
	r.done = (turns - first - whole*perRow) * pace
	return tiles, pace
}

// ceilDiv divides in 32 bits, which is quicker on many processors.
func ceilDiv(a, b int) int { return int(uint32(a+b-1) / uint32(b)) }

// Reset drops what has not been fetched.
func (l *Lookahead) Reset() { *l = Lookahead{queue: l.queue[:0]} }

// Expect adds count rows of an array, the first at its start.
func Expect[T conv.Float](l *Lookahead, data []T, count, width, stride int) {
	if stride-width < lineBytes/sizeOf[T]() {
		count, width = 1, (count-1)*stride+width
	}
	r := regionOf(data[:width])
	r.bytes += lineBytes // as a row need not start at a line
	r.count, r.stride = count, stride*sizeOf[T]()
	l.queue, l.bytes = append(l.queue, r), l.bytes+count*r.bytes
}

// Within sets the pace so that all is fetched within so many vector multiply-adds.
func (l *Lookahead) Within(products int) {
	const haste = 1.25 // makes up for the calls that end early
	l.pace = haste * float64(l.bytes) / float64(products)
}

func (l *Lookahead) take() (next region) {
	next, l.current = l.current, region{}
	if next.count > 0 || l.head == len(l.queue) {
		return next
	}
	l.head++
	return l.queue[l.head-1]
}
