package gpu

import "sync"

// memo creates the value for each key once, however many goroutines ask, and holds no lock meanwhile.
// A failure goes to those who were waiting, and is then forgotten.
type memo[K comparable, V any] struct {
	values sync.Map // of K to *func() (V, error)
}

func (m *memo[K, V]) get(key K, create func() (V, error)) (V, error) {
	once := sync.OnceValues(create)
	entry, _ := m.values.LoadOrStore(key, &once)
	value, err := (*entry.(*func() (V, error)))()
	if err != nil {
		m.values.CompareAndDelete(key, entry)
	}
	return value, err
}
