package gputest

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/gpu/solver"
)

// CatchBrokenKernels breaks real kernels on purpose, and fails the test unless the
// conformance check gives wrong numbers on the device. Its waves must be of 64 lanes.
func CatchBrokenKernels(t *testing.T, device *gpu.Device) {
	// The two operands are of one size, so that swapping them reads nothing out of bounds.
	shape := []int{18, 5, 3, 3}
	p, err := conv.Layer{X: shape, W: shape, Pad: []int{1, 1}, Groups: 1}.Problem(conv.Forward)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, solver string
		pass         conv.Pass
		broken       breaker
	}{
		{"missing barrier", "gpu-igemm", conv.Forward, breaker{Loader: device, prefix: "#define __syncthreads()\n"}},
		{"wrong wave size", "gpu-direct", conv.BackwardWeights, breaker{Loader: device, waveSize: 32}},
		{"swapped argument", "gpu-naive", conv.Forward, breaker{Loader: device, swap: true}},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := p.As(c.pass)
			check := func(l kernel.Loader) error {
				all := solver.All(l)
				s := all[slices.IndexFunc(all, func(s driver.Solver) bool { return s.Info().Name == c.solver })]
				return conformance.Check(device, s, p, s.Params(p)[0])
			}
			if err := check(breaker{Loader: device}); err != nil {
				t.Fatalf("unbroken: %v", err)
			}
			err := check(c.broken)
			if err == nil || !strings.Contains(err.Error(), "relative error") {
				t.Fatalf("the check gave %v, want wrong numbers", err)
			}
			t.Log(err)
		})
	}
}

// breaker is a loader that spoils its kernels.
type breaker struct {
	kernel.Loader
	prefix   string // for the source
	waveSize int    // to tell the solvers, unless 0
	swap     bool   // the first two pointers of the arguments
}

func (b breaker) Target() kernel.Target {
	target := b.Loader.Target()
	target.WaveSize = cmp.Or(b.waveSize, target.WaveSize)
	return target
}

func (b breaker) Load(specs ...kernel.Spec) ([]kernel.Kernel, error) {
	specs = slices.Clone(specs)
	for i := range specs {
		specs[i].Sources = append([]string{b.prefix}, specs[i].Sources...)
	}
	kernels, err := b.Loader.Load(specs...)
	for i := 0; b.swap && i < len(kernels); i++ {
		kernels[i] = swapped{kernels[i]}
	}
	return kernels, err
}

type swapped struct{ kernel.Kernel }

func (k swapped) Launch(s driver.Stream, grid [3]int, args []byte) error {
	return k.Kernel.Launch(s, grid, slices.Concat(args[8:16], args[:8], args[16:]))
}
