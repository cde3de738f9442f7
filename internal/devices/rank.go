package devices

import (
	"fmt"
	"strings"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/driver"
)

// ForRank names the device for one of a machine's processes, which are numbered from 0. They take
// the GPUs that FINDCONV_DEVICE allows in turn. If it names one device, or there is no GPU, the name is its own.
func ForRank(rank int) string {
	name := config.Get().Device
	for _, backend := range backends {
		counter, ok := driver.BackendNamed(backend).(interface{ Count() int })
		if !ok || !IsAuto(name) && !strings.EqualFold(name, backend) {
			continue
		}
		if count := counter.Count(); count > 0 {
			return fmt.Sprintf("%s:%d", backend, rank%count)
		}
	}
	return name
}
