package vm

import "math/rand/v2"

// Random returns the state from which the next runs draw their random numbers.
func (m *Machine) Random() rand.PCG {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.random
}

// SetRandom is the inverse of Random.
func (m *Machine) SetRandom(random rand.PCG) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.random = random
}
