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
	current span
	bytes   int
	pace    float64 // bytes for each vector multiply-add
}

// span is bytes that are only ever prefetched, and so need not be kept alive.
type span struct {
	start uintptr
	bytes int
}

func spanOf[T conv.Float](data []T) span {
	return span{uintptr(unsafe.Pointer(unsafe.SliceData(data))), len(data) * sizeOf[T]()}
}

type region struct {
	span
	count, stride int
}

// Reset drops what has not been fetched.
func (l *Lookahead) Reset() { *l = Lookahead{queue: l.queue[:0]} }

// Expect adds count rows of an array, the first at its start.
func Expect[T conv.Float](l *Lookahead, data []T, count, width, stride int) {
	if stride-width < lineBytes/sizeOf[T]() {
		count, width = 1, (count-1)*stride+width
	}
	row := spanOf(data[:width])
	row.bytes += lineBytes // as it need not start at a line
	l.queue, l.bytes = append(l.queue, region{row, count, stride * sizeOf[T]()}), l.bytes+count*row.bytes
}

// Within sets the pace so that all is fetched within so many vector multiply-adds.
func (l *Lookahead) Within(products int) {
	const haste = 1.25 // makes up for the calls that end early
	l.pace = haste * float64(l.bytes) / float64(products)
}

func (l *Lookahead) take() (next span) {
	next, l.current = l.current, (span{})
	if next.bytes > 0 || l.head == len(l.queue) {
		return next
	}
	r := &l.queue[l.head]
	next = r.span
	r.start += uintptr(r.stride)
	r.count--
	if r.count == 0 {
		l.head++
	}
	return next
}
