package main

import (
	"context"
	"slices"
	"time"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/testbench"
)

// method says how a plan is timed. The result is the median of the samples.
type method struct {
	warmUps  int
	samples  int           // at least
	runsEach int           // back to back, in a sample
	duration time.Duration // at least
	longRun  time.Duration // unless 0, a warm-up that takes longer is taken as the result
}

// methodOn returns the method by which PyTorch is timed for comparison.
func methodOn(device driver.DeviceInfo, duration time.Duration) method {
	if device.Host {
		return method{warmUps: 2, samples: 5, runsEach: 1, duration: duration, longRun: time.Second + duration}
	}
	return method{warmUps: 2, samples: 5, runsEach: 10, longRun: 100 * time.Millisecond}
}

func (m method) time(ctx context.Context, operands *testbench.Bench, s testbench.Subject) (time.Duration, error) {
	for i := range m.warmUps {
		elapsed, err := operands.Time(s, 1)
		// The first run may have waited for a kernel to load, or for memory.
		if err != nil || i > 0 && m.longRun > 0 && elapsed > m.longRun {
			return elapsed, err
		}
	}
	var samples []time.Duration
	for start := time.Now(); len(samples) < m.samples || time.Since(start) < m.duration; {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		elapsed, err := operands.Time(s, m.runsEach)
		if err != nil {
			return 0, err
		}
		samples = append(samples, elapsed/time.Duration(m.runsEach))
	}
	return median(samples), nil
}

func median(samples []time.Duration) time.Duration {
	slices.Sort(samples)
	return (samples[(len(samples)-1)/2] + samples[len(samples)/2]) / 2
}
