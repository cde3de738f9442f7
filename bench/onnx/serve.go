package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/findconv/findconv/onnx"
	"github.com/pkg/errors"
)

const servedCallers, imageSizes, smallestImage, largestImage = 8, 50, 160, 640

// serve measures a model whose one input is an image of any size, in a new process with an empty cache.
func serve(m model) error {
	start := time.Now()
	ours, err := onnx.Open(m.path, onnx.WithDevice(*device))
	if err != nil {
		return err
	}
	defer ours.Close()
	shape := m.cases[0][0]
	if len(shape) != 4 {
		return errors.Errorf("the shape %v is not that of images", shape)
	}
	runAt := func(height, width int) (seconds float64, err error) {
		inputs, err := seededInputs(ours, shapes{{shape[0], shape[1], height, width}})
		if err != nil {
			return 0, err
		}
		times, err := timeRuns(ours, inputs, 0)
		if err != nil {
			return 0, err
		}
		return times[0], nil
	}
	if _, err := runAt(shape[2], shape[3]); err != nil {
		return err
	}
	printRow(m.name(), "Open and the first result", fmt.Sprintf("%.2f s", time.Since(start).Seconds()))

	var extra, ratios []float64
	for _, more := range []int{-48, -16, 16, 48, 80} {
		var times [4]float64
		for i := range times {
			if times[i], err = runAt(max(shape[2]+more, 32), max(shape[3]+more, 32)); err != nil {
				return err
			}
		}
		later := median(times[1:])
		extra, ratios = append(extra, times[0]-later), append(ratios, times[0]/later-1)
	}
	cost := fmt.Sprintf("%.0f ms, or %.1f runs", 1000*median(extra), median(ratios))
	printRow(m.name(), "A new image size costs", cost)

	if err := callAtOnce(runAt); err != nil {
		return err
	}
	printRow(m.name(), fmt.Sprintf("Peak resident, %d callers at %d sizes", servedCallers, imageSizes), peakResident())
	return nil
}

// callAtOnce shares the sizes among the callers. Then they all take the largest, which is the worst that can happen.
func callAtOnce(runAt func(height, width int) (float64, error)) error {
	largest := slices.Repeat([]int{imageSizes - 1}, servedCallers)
	order := append(rand.New(rand.NewPCG(1, 1)).Perm(imageSizes), largest...)
	sizes := make(chan int, len(order))
	for _, i := range order {
		sizes <- smallestImage + i*(largestImage-smallestImage)/(imageSizes-1)
	}
	close(sizes)
	var failures [servedCallers]error
	var running sync.WaitGroup
	for i := range servedCallers {
		running.Go(func() {
			for size := range sizes {
				if _, failures[i] = runAt(size, size); failures[i] != nil {
					return
				}
			}
		})
	}
	running.Wait()
	return cmp.Or(failures[:]...)
}

func peakResident() string {
	status, _ := os.ReadFile("/proc/self/status")
	found := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if found == nil {
		return "known only on Linux"
	}
	kibibytes, _ := strconv.ParseFloat(string(found[1]), 64)
	return fmt.Sprintf("%.2f GB", kibibytes*1024/1e9)
}
