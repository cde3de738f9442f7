package main

import (
	"context"
	"slices"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/rig"
	"github.com/pbnjay/memory"
	"github.com/pkg/errors"
)

// method says how a plan is timed. The result is the median of the samples.
type method struct {
	warmUps  int
	samples  int           // at least
	runsEach int           // back to back, in a sample
	duration time.Duration // at least
	patience time.Duration // a run that takes longer is its own result, unless this is 0
}

// methodOn returns the method by which PyTorch is timed for comparison.
func methodOn(device driver.DeviceInfo, duration time.Duration) method {
	if device.Host {
		return method{warmUps: 2, samples: 5, runsEach: 1, duration: duration, patience: time.Second + duration}
	}
	return method{warmUps: 2, samples: 5, runsEach: 10, patience: 100 * time.Millisecond}
}

func (m method) time(ctx context.Context, r *rig.Rig, s rig.Subject) (time.Duration, error) {
	for i := range m.warmUps {
		elapsed, err := r.Time(s, 1)
		// The first run may have waited for a kernel to load, or for memory.
		if err != nil || i > 0 && m.patience > 0 && elapsed > m.patience {
			return elapsed, err
		}
	}
	var samples []time.Duration
	for start := time.Now(); len(samples) < m.samples || time.Since(start) < m.duration; {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		elapsed, err := r.Time(s, m.runsEach)
		if err != nil {
			return 0, err
		}
		samples = append(samples, elapsed/time.Duration(m.runsEach))
	}
	slices.Sort(samples)
	return (samples[(len(samples)-1)/2] + samples[len(samples)/2]) / 2, nil
}

// checkRoom refuses tensors that the host cannot hold: Go ends a process whose allocation fails.
func checkRoom(device driver.Device, p conv.Problem) error {
	need, have := uint64(rig.ForConv(p).Bytes()), memory.TotalMemory()
	if device.Info().Host && have > 0 && need > have/4*3 {
		return errors.Errorf("its tensors take %d MiB: the limit is three quarters of this machine's %d MiB", need>>20, have>>20)
	}
	return nil
}
