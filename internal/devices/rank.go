package devices

import (
	"fmt"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/config"
)

// ForRank names the device for one of a machine's processes, which are numbered from 0. They take
// the GPUs that FINDCONV_DEVICE allows in turn. If it names one device, or there is no GPU, the name is its own.
//
// All wait for the slowest at every step, so a GPU under half as fast as the best is left out. So is an
// integrated one under auto, which then weighs it against the CPU.
func ForRank(rank int) string {
	name := config.Get().Device
	allowed := slices.DeleteFunc(slices.Clone(backends), func(backend string) bool {
		return !IsAuto(name) && !strings.EqualFold(name, backend)
	})
	gpus := slices.DeleteFunc(candidates(allowed...), func(c candidate) bool {
		return c.err != nil || IsAuto(name) && (c.target.Hardware().Integrated() || c.lanes() <= tooFewLanes)
	})
	if len(gpus) == 0 {
		return name
	}
	fastest := gpus[0]
	gpus = slices.DeleteFunc(gpus, func(c candidate) bool {
		return c.backend != fastest.backend || 2*c.lanes() < fastest.lanes()
	})
	return fmt.Sprintf("%s:%d", fastest.backend, gpus[rank%len(gpus)].index)
}
