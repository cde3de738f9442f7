package main

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

// randomProblem draws a float32 pass of the kind that networks have, which takes a core a few milliseconds.
// For a GPU it is larger, or launching would be most of the time.
func randomProblem(rng *rand.Rand, host bool) conv.Problem {
	scale := 1
	if !host {
		scale = 16
	}
	pick := func(values ...int) int { return values[rng.IntN(len(values))] }
	for {
		groups := pick(1, 1, 1, 1, 8+rng.IntN(200))
		channels, filters := pick(1+rng.IntN(4), 8*(1+rng.IntN(8)), 32*(1+rng.IntN(16))), 8*(1+rng.IntN(64))
		if groups > 1 {
			channels = pick(1, 1, 4, 8)
			filters = channels
		}
		l := conv.Layer{
			X: []int{1 + rng.IntN(16), groups * channels}, W: []int{groups * filters, channels}, Groups: groups,
		}
		rank, taps, stride := pick(1, 2, 2, 2, 3), pick(1, 3, 3, 3, 5, 7), pick(1, 1, 1, 2)
		size := int(math.Pow(50+20000*math.Pow(rng.Float64(), 3), 1/float64(rank)))
		for range rank {
			l.X, l.W = append(l.X, size), append(l.W, taps)
			l.Pad, l.Stride = append(l.Pad, taps/2), append(l.Stride, stride)
		}
		p, err := l.Problem(conv.Passes[rng.IntN(len(conv.Passes))])
		if err == nil && 1e7 < p.FLOP() && p.FLOP() < 1e9 && p.Len(conv.X)+p.Len(conv.W)+p.Len(conv.Y) < 1<<23 {
			p.N *= scale
			return p
		}
	}
}

// measure times two settings of each solver that could be chosen for a problem.
func measure(device driver.Device, model driver.CostModel, p conv.Problem, rng *rand.Rand) ([]sample, error) {
	const settings, slowest = 2, 4
	var solvers []driver.Solver
	least := time.Duration(math.MaxInt64)
	for _, s := range device.Solvers() {
		if !s.Info().Naive && s.Applies(p) {
			solvers, least = append(solvers, s), min(least, s.Cost(p))
		}
	}
	var samples []sample
	for _, s := range solvers {
		if s.Cost(p) > slowest*least {
			continue
		}
		listed := s.Params(p)
		for _, i := range rng.Perm(len(listed))[:min(len(listed), settings)] {
			estimate, err := model.Estimator(s, p, listed[i])
			if err != nil {
				return nil, err
			}
			measured, err := timeRun(device, s, p, listed[i])
			if err != nil {
				return nil, errors.Wrapf(err, "timing %s %q on %v", s.Info().Name, listed[i], p)
			}
			samples = append(samples, sample{measured, estimate})
		}
	}
	return samples, nil
}

// timeRun returns the shortest of a few runs on seeded data.
func timeRun(device driver.Device, s driver.Solver, p conv.Problem, params driver.Params) (time.Duration, error) {
	const runs = 4
	plan, err := s.Prepare(p, params)
	if err != nil {
		return 0, err
	}
	stream, err := device.Stream()
	if err != nil {
		return 0, err
	}
	var args driver.Args
	var buffers []driver.Buffer
	defer func() {
		stream.Close()
		for _, b := range buffers {
			device.Free(b)
		}
	}()
	if args.Workspace, err = device.Alloc(s.Workspace(p, params)); err != nil {
		return 0, err
	}
	buffers = append(buffers, args.Workspace)
	for _, r := range []conv.Role{conv.X, conv.W, conv.Y} {
		if *args.Of(r), err = device.Alloc(p.Bytes(r)); err != nil {
			return 0, err
		}
		buffers = append(buffers, *args.Of(r))
		if err := stream.Upload(*args.Of(r), driver.Bytes(conv.SeededSlice[float32](int(r), p.Len(r)))); err != nil {
			return 0, err
		}
	}

	best := time.Duration(math.MaxInt64)
	for range runs {
		elapsed, err := stream.Time(func() error { return plan.Run(stream, args) })
		if err != nil {
			return 0, err
		}
		best = min(best, elapsed)
	}
	return best, nil
}
