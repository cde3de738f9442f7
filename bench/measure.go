package main

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
)

const (
	turnLength = 25 * time.Millisecond
	// settling lets OpenMP's threads stop spinning, and the collector finish.
	settling = 20 * time.Millisecond
)

type samples []float64

// median returns 0 for no samples.
func (s samples) median() float64 {
	if len(s) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// graph is a layer on a TapeMachine, with the milliseconds of its runs.
type graph struct {
	*graphtest.Model
	machine gorgonia.VM
	times   samples
}

// newGraphs returns a layer forward and in training, each having found its solvers.
func newGraphs(l conv.Layer, opts ...op.Option) (pair [2]*graph, err error) {
	for i := range pair {
		m, err := graphtest.New(l, append(opts, op.WithDevice("cpu"))...)
		if err == nil && i == 1 {
			err = m.Backpropagate()
		}
		if err != nil {
			return pair, err
		}
		pair[i] = &graph{Model: m, machine: gorgonia.NewTapeMachine(m.Graph)}
		if err := pair[i].machine.RunAll(); err != nil {
			return pair, err
		}
	}
	return pair, nil
}

// turn, like the peer's, times at least two runs after one that it does not.
func (g *graph) turn() error {
	for run, began := 0, time.Now(); run < 3 || time.Since(began) < turnLength; run++ {
		start := time.Now()
		g.machine.Reset()
		if err := g.machine.RunAll(); err != nil {
			return err
		}
		if run == 0 {
			began = time.Now()
			continue
		}
		g.times = append(g.times, time.Since(start).Seconds()*1e3)
	}
	return nil
}

func (g *graph) solvers() string {
	var names []string
	for _, choice := range op.Choices(g.Graph) {
		name := strings.TrimPrefix(choice.Solver, "cpu-")
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// layerTimes holds every side's times for one layer.
type layerTimes struct {
	layer    conv.Layer
	graphs   []*graph     // forward and training in the default mode, then in FAST
	layouts  [][3]samples // the peer's passes in NCHW, then in channels-last
	peakRate samples
}

func newLayerTimes(l conv.Layer) (*layerTimes, error) {
	c := &layerTimes{layer: l, layouts: make([][3]samples, 1)}
	if !*brief {
		// FAST goes first, or it would use the search's records.
		fast, err := newGraphs(l, op.WithFindMode(findmode.Fast))
		if err != nil {
			return nil, err
		}
		c.graphs, c.layouts = fast[:], make([][3]samples, 2)
	}
	searched, err := newGraphs(l)
	c.graphs = append(searched[:], c.graphs...)
	return c, err
}

func (c *layerTimes) round(p *peer) error {
	for i := range c.layouts {
		if err := p.turn(c.layer, i == 1, &c.layouts[i]); err != nil {
			return err
		}
	}
	time.Sleep(settling)
	for _, g := range c.graphs {
		if err := g.turn(); err != nil {
			return err
		}
	}
	c.peakRate = append(c.peakRate, peakRate(c.layer.Type))
	return nil
}

// measure returns a layer's rows: forward, and training.
func measure(layer cases.Case, p *peer) (rows [2]row, err error) {
	problem, err := layer.Problem(conv.Forward)
	if err != nil {
		return rows, err
	}
	c, err := newLayerTimes(layer.Layer)
	runtime.GC()
	for turn := 0; turn < *turns && err == nil; turn++ {
		err = c.round(p)
	}
	if err != nil {
		return rows, err
	}
	for i, passes := range []int{1, 3} {
		peerTime := func(layout int) (ms float64) {
			for _, times := range c.layouts[layout][:passes] {
				ms += times.median()
			}
			return ms
		}
		rows[i] = row{
			layer: layer.Name, training: i == 1, solvers: c.graphs[i].solvers(),
			gflop: float64(passes) * problem.FLOP() / 1e9, peakRate: c.peakRate.median(),
			ours: c.graphs[i].times.median(), peer: peerTime(0),
		}
		if !*brief {
			rows[i].fast, rows[i].channelsLast = c.graphs[2+i].times.median(), peerTime(1)
		}
	}
	return rows, nil
}

// peakRate returns the GFLOP/s of nothing but multiply-adds, on every thread.
func peakRate(t conv.Type) float64 {
	sets := simd.Available()
	isa := sets[slices.IndexFunc(sets, func(isa simd.ISA) bool { return isa.Name == cpu.Open().Info().Target })]
	peak := isa.Float32.Peak
	if t == conv.Float64 {
		peak = isa.Float64.Peak
	}
	var flop atomic.Int64
	var threads sync.WaitGroup
	start := time.Now()
	for range runtime.GOMAXPROCS(0) {
		threads.Go(func() {
			for time.Since(start) < turnLength/2 {
				flop.Add(int64(peak()))
			}
		})
	}
	threads.Wait()
	return float64(flop.Load()) / float64(time.Since(start))
}
