package gpu

// Count returns how many GPUs Open would look among, and opens none. A failure counts as none, and Open reports it.
func (b *Backend) Count() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	cards, err := b.platform().Cards()
	if err != nil {
		return 0
	}
	return len(cards)
}
