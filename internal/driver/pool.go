package driver

import (
	"slices"
	"sync"
	"time"

	"github.com/pkg/errors"
)

const (
	// poolIdleTime is how long a pool goes unused before it gives its memory back.
	poolIdleTime = 5 * time.Second
	// A pool's spare memory is capped at this many bytes, or twice its largest spare block.
	poolCap = 256 << 20
	// A block serves a request of half its size, or of this many bytes less.
	poolSlack = 64 << 10
)

// Pool implements a device's Alloc and Free over a slow allocator. It keeps freed
// blocks for reuse, under a cap, and none after a few idle seconds.
type Pool struct {
	allocate func(bytes int) (Buffer, error)
	release  func(Buffer)

	mu     sync.Mutex
	spare  []Buffer           // the longest unused first
	lent   map[uintptr]Buffer // whole blocks, by address
	idling *time.Timer

	inUse, peak int // bytes lent now, and the most since ResetPeak
}

// NewPool returns a pool over an allocator whose blocks start at a multiple of Alignment.
func NewPool(allocate func(bytes int) (Buffer, error), release func(Buffer)) *Pool {
	p := &Pool{allocate: allocate, release: release, lent: map[uintptr]Buffer{}}
	p.idling = time.AfterFunc(poolIdleTime, p.Trim)
	p.idling.Stop()
	return p
}

// Alloc returns uninitialised memory.
func (p *Pool) Alloc(bytes int) (Buffer, error) {
	if bytes == 0 {
		return Buffer{}, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	block, err := p.take(bytes)
	if err != nil {
		return Buffer{}, err
	}
	p.idling.Reset(poolIdleTime)
	p.lent[block.Address()] = block
	p.inUse += block.Size()
	p.peak = max(p.peak, p.inUse)
	return block.Slice(0, bytes), nil
}

func (p *Pool) take(bytes int) (Buffer, error) {
	best := -1
	for i, block := range p.spare {
		fits := block.Size() >= bytes && block.Size() <= max(2*bytes, bytes+poolSlack)
		if fits && (best < 0 || block.Size() <= p.spare[best].Size()) {
			best = i
		}
	}
	if best >= 0 {
		block := p.spare[best]
		p.spare = slices.Delete(p.spare, best, best+1)
		return block, nil
	}
	block, err := p.allocate(bytes)
	if errors.Is(err, ErrOutOfMemory) && len(p.spare) > 0 {
		p.releaseOldest(len(p.spare))
		return p.allocate(bytes)
	}
	return block, err
}

// Free takes back a buffer from Alloc.
func (p *Pool) Free(b Buffer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	block, ok := p.lent[b.Address()]
	if !ok {
		return
	}
	delete(p.lent, b.Address())
	p.inUse -= block.Size()
	p.spare = append(p.spare, block)
	p.releaseOldest(p.overCap())
	p.idling.Reset(poolIdleTime)
}

// InUse returns the bytes of the blocks that are lent.
func (p *Pool) InUse() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inUse
}

// ResetPeak returns the most bytes that were lent at once since it was last called.
func (p *Pool) ResetPeak() (peak int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	peak, p.peak = p.peak, p.inUse
	return peak
}

// Trim releases every block that is not in use.
func (p *Pool) Trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.releaseOldest(len(p.spare))
}

// overCap returns how many of the oldest blocks are beyond the cap.
func (p *Pool) overCap() int {
	total, largest := 0, 0
	for _, block := range p.spare {
		total, largest = total+block.Size(), max(largest, block.Size())
	}
	over := 0
	for ; total > max(poolCap, 2*largest); over++ {
		total -= p.spare[over].Size()
	}
	return over
}

func (p *Pool) releaseOldest(count int) {
	for _, block := range p.spare[:count] {
		p.release(block)
	}
	p.spare = slices.Delete(p.spare, 0, count)
}
