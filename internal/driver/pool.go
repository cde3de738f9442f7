package driver

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/pkg/errors"
)

// poolIdleTime is how long a pool goes unused before it gives its memory back.
const poolIdleTime = 5 * time.Second

// Pool implements a device's Alloc and Free over a slow allocator. It keeps no
// more blocks than were ever in use at once, and none after a few idle seconds.
type Pool struct {
	allocate func(bytes int) (Buffer, error)
	release  func(Buffer)

	mu     sync.Mutex
	spare  []Buffer           // by size
	lent   map[uintptr]Buffer // whole blocks, by address
	idling *time.Timer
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
	p.idling.Stop()
	p.lent[block.Address()] = block
	return block.Slice(0, bytes), nil
}

func (p *Pool) take(bytes int) (Buffer, error) {
	i := p.firstSpare(bytes)
	if i < len(p.spare) {
		block := p.spare[i]
		p.spare = slices.Delete(p.spare, i, i+1)
		return block, nil
	}
	// The new block replaces one that is too small.
	p.releaseFrom(max(i-1, 0))
	block, err := p.allocate(bytes)
	if errors.Is(err, ErrOutOfMemory) && len(p.spare) > 0 {
		p.releaseFrom(0)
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
	p.spare = slices.Insert(p.spare, p.firstSpare(block.Size()), block)
	p.idling.Reset(poolIdleTime)
}

// Trim releases every block that is not in use.
func (p *Pool) Trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.releaseFrom(0)
}

func (p *Pool) firstSpare(atLeast int) int {
	i, _ := slices.BinarySearchFunc(p.spare, atLeast, func(b Buffer, size int) int { return cmp.Compare(b.Size(), size) })
	return i
}

func (p *Pool) releaseFrom(i int) {
	for _, block := range p.spare[i:] {
		p.release(block)
	}
	p.spare = slices.Delete(p.spare, i, len(p.spare))
}
