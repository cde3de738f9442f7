package gpu

import (
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/pkg/errors"
)

// KernelDriver is a Platform that can tell of its GPUs even if its runtime is missing or broken.
type KernelDriver interface {
	DriverTargets() []kernel.Target
}

// Targets describes the GPUs that Open would look among, and opens none. If the runtime fails, the error comes
// with what is known of the GPUs all the same, which is at least one zero Target.
func (b *Backend) Targets() (targets []kernel.Target, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	cards, err := b.platform().Cards()
	for _, card := range cards {
		targets = append(targets, card.Target)
	}
	if err == nil || errors.Is(err, driver.ErrNoDevice) {
		return targets, err
	}
	if platform, ok := b.platform().(KernelDriver); ok {
		targets = platform.DriverTargets()
	}
	if len(targets) == 0 {
		targets = []kernel.Target{{}}
	}
	return targets, err
}
