package db

import (
	"slices"
	"sync"
)

// MemoryRecords is how many records a Memory keeps.
const MemoryRecords = 1024

// Memory holds the records that were put most recently. It is safe for concurrent
// use, and the zero value is empty.
type Memory struct {
	mu    sync.Mutex
	table Table
	order []*recordID // the oldest first
}

type recordID struct {
	kind Kind
	key  Key
}

// Get is Table.Get.
func (m *Memory) Get(kind Kind, k Key) Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.table.Get(kind, k)
}

// Nearby is Table.Nearby.
func (m *Memory) Nearby(k Key) []Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.table.Nearby(k)
}

// Put adds or replaces a record.
func (m *Memory) Put(r Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id := recordID{r.Kind, r.Key}
	if i := slices.IndexFunc(m.order, func(other *recordID) bool { return *other == id }); i >= 0 {
		m.drop(i)
	} else if len(m.order) == MemoryRecords {
		m.drop(0)
	}
	m.table.add(r)
	m.order = append(m.order, &id)
}

func (m *Memory) drop(i int) {
	m.table.remove(m.order[i].kind, m.order[i].key)
	m.order = slices.Delete(m.order, i, i+1)
}
