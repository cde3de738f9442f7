package engine

import (
	"context"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find"
	"github.com/pkg/errors"
)

// Runner runs the steps of one layer of one graph, and keeps their plans.
type Runner struct {
	// Request holds the layer's options for finding.
	Request find.Request
	// CanFallBack lets a failure on a GPU lead to its next solver, and then to the CPU.
	CanFallBack bool

	// Queue is shared by the layers of the graph.
	Queue *Queue

	fellBack bool
	plans
}

// Run does a step on a device, or on the CPU once the layer has fallen back. It may
// call the step more than once. Work that the step did not download may still be queued.
func (r *Runner) Run(device driver.Device, step func(*Call)) error {
	for {
		if r.fellBack {
			device = cpu.Open()
		}
		info := device.Info()
		c := &Call{Runner: r, device: device, onHost: info.Host}
		step(c)
		c.finish()
		switch {
		case c.err == nil || info.Host || errors.Is(c.err, find.ErrOnlySolver):
			return c.err
		case !r.CanFallBack:
			return errors.Wrapf(c.err, `on %s (run "findconv devices" and "findconv check" to examine it, `+
				`or use the device "auto" to fall back to the CPU)`, info.Name)
		case c.suspect != nil && !errors.Is(c.err, driver.ErrDeviceLost):
			c.suspect.excludeCurrent()
			warn(info.Name, "its next solver, or else the CPU", c.err)
		default:
			r.fellBack = true
			warn(info.Name, "the CPU", c.err)
		}
	}
}

func warn(device, next string, cause error) {
	config.Log().Log(context.Background(), config.TroubleLevel(device), "findconv: "+device+" failed; using "+next, "error", cause.Error())
}
