package op_test

import (
	"sync"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/expression"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
)

// watchedGPU is the double, noting when each problem is first prepared.
type watchedGPU struct {
	driver.Device
	double *gputest.Double

	mu       sync.Mutex
	launches map[conv.Problem]int64 // made before each problem was first prepared
}

func (d *watchedGPU) Open(int) (driver.Device, error) { return d, nil }

func (d *watchedGPU) Solvers() (watched []driver.Solver) {
	for _, s := range d.Device.Solvers() {
		watched = append(watched, watchedSolver{s, d})
	}
	return watched
}

type watchedSolver struct {
	driver.Solver
	device *watchedGPU
}

func (s watchedSolver) Prepare(p conv.Problem, params driver.Params) (driver.Plan, error) {
	s.device.mu.Lock()
	if _, seen := s.device.launches[p]; !seen {
		s.device.launches[p] = s.device.double.Counts().Launches
	}
	s.device.mu.Unlock()
	return s.Solver.Prepare(p, params)
}

func TestATrainedLayerCompilesItsGradientsWithItsOutput(t *testing.T) {
	double := onDouble(t, "FINDCONV_DEVICE=rocm", "FINDCONV_ONLY_SOLVER=gpu-naive;gpu-direct", "GOMAXPROCS=2")
	if double == nil {
		return
	}
	device := &watchedGPU{Device: double.Device(0), double: double}
	driver.Register("rocm", device)
	// The first expression to be prepared launches a trial kernel, which is not to be counted.
	_, err := device.Expressions().Prepare(expression.Trial(conv.Float64))
	ok(t, err)
	for i, c := range []struct {
		name    string
		trained bool
		layer   func(x, w *gorgonia.Node) (*gorgonia.Node, error)
	}{
		{"inference", false, func(x, w *gorgonia.Node) (*gorgonia.Node, error) {
			return op.Conv2D(x, w, nil, nil, nil, nil)
		}},
		{"fused", true, func(x, w *gorgonia.Node) (*gorgonia.Node, error) {
			return op.Conv2D(x, w, nil, nil, nil, nil, op.WithBias(variable(x.Graph(), "b", 3, 2)), op.WithReLU())
		}},
		{"transposed", true, func(x, w *gorgonia.Node) (*gorgonia.Node, error) {
			return op.ConvTranspose2D(x, w, nil, nil, nil, nil)
		}},
	} {
		g := gorgonia.NewGraph()
		side := 2 + i // or one layer's records would answer for the next
		x, w := variable(g, "x", 1, 2, 2, 6, 6), variable(g, "w", 2, 2, 2, side, side)
		y, passes := must(c.layer(x, w)), 1
		if c.trained {
			grad(t, dot(y, "dy", 9), x, w)
			passes = len(conv.Passes)
		}
		device.launches = map[conv.Problem]int64{}
		before := double.Counts().Launches
		run(t, g)
		if len(device.launches) != passes {
			t.Errorf("%s: prepared %v, want %d problems", c.name, device.launches, passes)
		}
		for p, launches := range device.launches {
			if launches != before {
				t.Errorf("%s: %v was prepared after %d launches, want none", c.name, p, launches-before)
			}
		}
	}
}
