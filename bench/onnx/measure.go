package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/findconv/findconv/onnx"
	"gorgonia.org/tensor"
)

// settling lets the last side's threads stop spinning.
const settling = 100 * time.Millisecond

// timeRuns returns the seconds of each run, and goes on until they add up to d.
func timeRuns(ours *onnx.Model, inputs map[string]tensor.Tensor, d time.Duration) (times []float64, err error) {
	for first := time.Now(); len(times) == 0 || time.Since(first) < d; {
		start := time.Now()
		if _, err := ours.Run(context.Background(), inputs); err != nil {
			return nil, err
		}
		times = append(times, time.Since(start).Seconds())
	}
	return times, nil
}

// timeTurn returns the seconds of each run or, with several callers, those of the turn over its runs.
func timeTurn(ours *onnx.Model, inputs map[string]tensor.Tensor) ([]float64, error) {
	if *callers == 1 {
		return timeRuns(ours, inputs, *turn)
	}
	times, failures := make([][]float64, *callers), make([]error, *callers)
	var running sync.WaitGroup
	start := time.Now()
	for i := range times {
		running.Go(func() { times[i], failures[i] = timeRuns(ours, inputs, *turn) })
	}
	running.Wait()
	return []float64{time.Since(start).Seconds() / float64(len(slices.Concat(times...)))}, errors.Join(failures...)
}

// measure times whole runs, from inputs in the host's memory to outputs there. With several callers, ONNX Runtime
// gets the better of all the threads for each run, and one.
func measure(m model) error {
	ours, err := onnx.Open(m.path, onnx.WithDevice(*device))
	if err != nil {
		return err
	}
	defer ours.Close()
	inputs, err := seededInputs(ours, m.cases[0])
	if err != nil {
		return err
	}
	sides := []func() ([]float64, error){func() ([]float64, error) { return timeTurn(ours, inputs) }}
	var about string
	for _, threads := range []int{runtime.GOMAXPROCS(0), 1}[:min(*callers, 2)] {
		theirs, err := startPeer(m.path, *device, threads)
		if err != nil {
			return err
		}
		defer theirs.stop()
		sides = append(sides, func() ([]float64, error) {
			a, err := theirs.run(inputs, *turn)
			about = a.About
			return a.Times, err
		})
	}
	times := make([][]float64, len(sides))
	for round := range 1 + *turns { // the first warms up
		for i, side := range sides {
			time.Sleep(settling)
			taken, err := side()
			if err != nil {
				return err
			}
			if round > 0 {
				times[i] = append(times[i], taken...)
			}
		}
	}
	us, them := median(times[0]), math.Inf(1)
	for _, theirs := range times[1:] {
		them = min(them, median(theirs))
	}
	printRow(m.name(), m.cases[0].String(),
		fmt.Sprintf("%.2f", 1000*us), fmt.Sprintf("%.2f", 1000*them), fmt.Sprintf("%.2f", them/us), about)
	return nil
}

func median(numbers []float64) float64 {
	sorted := slices.Sorted(slices.Values(numbers))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
