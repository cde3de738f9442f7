package window

import "testing"

// AsIfHuge gives small tensors the 64-bit indices and the crowded grids of huge ones, until the test ends.
func AsIfHuge(t *testing.T) {
	blocks, limit := blocksPerUnit, narrowLimit
	blocksPerUnit, narrowLimit = 1, 1
	t.Cleanup(func() { blocksPerUnit, narrowLimit = blocks, limit })
}
