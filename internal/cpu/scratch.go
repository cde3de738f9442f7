package cpu

import (
	"sync/atomic"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
)

// scratch holds the threads' scratch memory between jobs.
var scratch = newShelf()

// shelf keeps a block for each seat, so that a thread gets back the one that is in its
// cache. It takes no lock: all threads come at once, and one that slept would wake late.
type shelf struct {
	slots  [256]atomic.Pointer[driver.Buffer]
	idling *time.Timer
}

const shelfIdleTime = 5 * time.Second

func newShelf() *shelf {
	s := &shelf{}
	s.idling = time.AfterFunc(shelfIdleTime, func() {
		for i := range s.slots {
			s.slots[i].Store(nil)
		}
	})
	s.idling.Stop()
	return s
}

// touch puts off the emptying of the shelf.
func (s *shelf) touch() { s.idling.Reset(shelfIdleTime) }

// take returns an uninitialised block of at least so many bytes.
func (s *shelf) take(seat, bytes int) *driver.Buffer {
	const granule = 64 << 10
	for i := range s.slots {
		block := s.slots[(seat+i)%len(s.slots)].Swap(nil)
		if block == nil {
			continue
		}
		if block.Size() >= bytes {
			return block
		}
		break // a larger block takes its place
	}
	return new(allocate(conv.RoundUp(bytes, granule)))
}

func (s *shelf) put(seat int, block *driver.Buffer) {
	for i := range s.slots {
		if s.slots[(seat+i)%len(s.slots)].CompareAndSwap(nil, block) {
			return
		}
	}
}

// allocate returns aligned memory of Go's, which the collector releases.
func allocate(bytes int) driver.Buffer {
	block := driver.HostBuffer(make([]byte, bytes+driver.Alignment))
	return block.Slice(int(-block.Address()%driver.Alignment), bytes)
}
