package work

import (
	"sync/atomic"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
)

// scratch holds the threads' scratch memory between jobs.
var scratch = newScratchPool()

// scratchPool keeps a Thread for each of a job's seats, so that a thread gets back the one
// that is in its cache. It takes no lock: all threads come at once, and one that slept would wake late.
type scratchPool struct {
	slots  [256]atomic.Pointer[Thread]
	idling *time.Timer
}

const scratchIdleTime = 5 * time.Second

func newScratchPool() *scratchPool {
	s := &scratchPool{}
	s.idling = time.AfterFunc(scratchIdleTime, func() {
		for i := range s.slots {
			s.slots[i].Store(nil)
		}
	})
	s.idling.Stop()
	return s
}

// touch puts off the emptying of the pool.
func (s *scratchPool) touch() { s.idling.Reset(scratchIdleTime) }

// take returns a thread that has at least so many bytes of memory.
func (s *scratchPool) take(seat, bytes int) (thread *Thread) {
	const granule = 64 << 10
	for i := 0; i < len(s.slots) && thread == nil; i++ {
		thread = s.slots[(seat+i)%len(s.slots)].Swap(nil)
	}
	if thread == nil {
		thread = new(Thread)
	}
	if thread.memory.Size() < bytes {
		thread.memory = Allocate(conv.RoundUp(bytes, granule))
	}
	return thread
}

func (s *scratchPool) put(seat int, thread *Thread) {
	for i := range s.slots {
		if s.slots[(seat+i)%len(s.slots)].CompareAndSwap(nil, thread) {
			return
		}
	}
}

// Allocate returns aligned memory of Go's, which the collector releases.
func Allocate(bytes int) driver.Buffer {
	block := driver.HostBuffer(make([]byte, bytes+driver.Alignment))
	return block.Slice(int(-block.Address()%driver.Alignment), bytes)
}
