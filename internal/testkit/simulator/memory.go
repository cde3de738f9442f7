package simulator

import (
	"bytes"
	"fmt"
	"sync"
)

// blockSpan is the distance between blocks, so that a stray access hits none. Each starts
// a little short of a multiple of it, so that addresses carry into their upper half.
const (
	blockSpan = 1 << 32
	blockLead = 1 << 10
)

// memory is the GPU's address space.
type memory struct {
	mu     sync.Mutex
	blocks []block
}

type block struct {
	start uint64
	data  []byte
}

func (m *memory) add(data []byte) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	start := uint64(len(m.blocks)+1)*blockSpan - blockLead
	m.blocks = append(m.blocks, block{start, data})
	return start
}

func (m *memory) remove(start uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocks[start/blockSpan].data = nil
}

// block returns the only block that may hold the address.
func (m *memory) block(address uint64) block {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := (address+blockLead)/blockSpan - 1; i < uint64(len(m.blocks)) {
		return m.blocks[i]
	}
	return block{}
}

func (b block) holds(address uint64, size int) bool {
	offset := address - b.start
	return offset < blockSpan && int(offset)+size <= len(b.data)
}

func (b block) at(address uint64, size int) []byte {
	if !b.holds(address, size) {
		panic(fmt.Sprintf("the %d bytes at %#x are outside the %d at %#x", size, address, len(b.data), b.start))
	}
	return b.data[address-b.start:][:size]
}

// poisoned returns memory that is NaN in every type.
func poisoned(size int) []byte { return bytes.Repeat([]byte{0xFF}, size) }
