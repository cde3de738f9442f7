// Benchmarks of whole layers through a TapeMachine on the CPU, filter packing included.
package findconv_test

import (
	"math"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func require(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// stopwatch runs a graph and keeps its times.
type stopwatch struct {
	machine gorgonia.VM
	times   []time.Duration
}

// newStopwatch runs the graph once, untimed, which is when solvers are found.
func newStopwatch(b *testing.B, m *graphtest.Model, training bool) *stopwatch {
	if training {
		require(b, m.Backpropagate())
	}
	s := &stopwatch{machine: gorgonia.NewTapeMachine(m.Graph)}
	require(b, s.machine.RunAll())
	return s
}

// turn runs the graph at least once, for about 50 ms.
func (s *stopwatch) turn(b *testing.B) {
	runtime.GC() // so that neither side pays for the other's garbage
	for began := time.Now(); time.Since(began) < 50*time.Millisecond; {
		start := time.Now()
		s.machine.Reset()
		require(b, s.machine.RunAll())
		s.times = append(s.times, time.Since(start))
	}
}

func (s *stopwatch) median() float64 {
	slices.Sort(s.times)
	return s.times[len(s.times)/2].Seconds()
}

func onFindconv(b *testing.B, l conv.Layer) *graphtest.Model {
	m, err := graphtest.New(l, op.WithDevice("cpu"))
	require(b, err)
	return m
}

// onGorgonia returns nil for a layer that gorgonia.Conv2d cannot express.
func onGorgonia(b *testing.B, l conv.Layer) *graphtest.Model {
	if len(l.X) != 4 || l.Groups != 1 || l.Transposed {
		return nil
	}
	m := &graphtest.Model{Layer: l, Graph: gorgonia.NewGraph()}
	x := graphtest.Variable(m.Graph, "x", graphtest.Seeded(l.Type, cases.SeedX, l.X...))
	w := graphtest.Variable(m.Graph, "w", graphtest.Seeded(l.Type, cases.SeedW, l.W...))
	y, err := gorgonia.Conv2d(x, w, l.W[2:], l.Pad, l.Stride, l.Dilation)
	require(b, err)
	m.Inputs, m.Y = gorgonia.Nodes{x, w}, y
	return m
}

func BenchmarkForward(b *testing.B) { benchmarkSuite(b, false) }

// BenchmarkTraining times the forward pass and both gradients.
func BenchmarkTraining(b *testing.B) { benchmarkSuite(b, true) }

// benchmarkSuite times each layer in turns with gorgonia.Conv2d, and reports medians.
func benchmarkSuite(b *testing.B, training bool) {
	var logSpeedups []float64
	for _, c := range cases.Suite() {
		b.Run(c.Name, func(b *testing.B) {
			p, err := c.Problem(conv.Forward)
			require(b, err)
			flop := p.FLOP()
			if training {
				flop *= 3
			}
			watches := []*stopwatch{newStopwatch(b, onFindconv(b, c.Layer), training)}
			if peer := onGorgonia(b, c.Layer); peer != nil {
				watches = append(watches, newStopwatch(b, peer, training))
			}
			for b.Loop() {
				for _, s := range watches {
					s.turn(b)
				}
			}
			ours := watches[0].median()
			b.ReportMetric(ours*1e9, "ns/op")
			b.ReportMetric(flop/ours/1e9, "GFLOP/s")
			if len(watches) > 1 {
				speedup := watches[1].median() / ours
				b.ReportMetric(speedup, "x-gorgonia")
				logSpeedups = append(logSpeedups, math.Log(speedup))
			}
		})
	}
	if len(logSpeedups) > 0 {
		b.Run("geometric-mean", func(b *testing.B) {
			var sum float64
			for _, v := range logSpeedups {
				sum += v
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(math.Exp(sum/float64(len(logSpeedups))), "x-gorgonia")
		})
	}
}
