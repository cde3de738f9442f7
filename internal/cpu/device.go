// Package cpu is the host device.
//
// Each family of solvers has a package below it: implicit, indirect, direct, product, unfold, winograd and naive.
// They are built from the others: schedule makes a solver of a list of blockings, cost ranks those, grid and stencil
// cut up and pack the tensors, work and parallel spread the pieces over threads, and simd has the kernels.
package cpu

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/direct"
	"github.com/findconv/findconv/internal/cpu/expression"
	"github.com/findconv/findconv/internal/cpu/implicit"
	"github.com/findconv/findconv/internal/cpu/indirect"
	"github.com/findconv/findconv/internal/cpu/naive"
	"github.com/findconv/findconv/internal/cpu/product"
	"github.com/findconv/findconv/internal/cpu/schedule"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/unfold"
	"github.com/findconv/findconv/internal/cpu/window"
	"github.com/findconv/findconv/internal/cpu/winograd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/parallel"
	"github.com/klauspost/cpuid/v2"
	"github.com/pkg/errors"
)

// Open returns the CPU, the same device each time.
func Open() driver.Device { return host() }

var host = sync.OnceValue(func() *device { return newDevice(widest(config.Get().CPUISA)) })

// Limited returns the CPU with a cap on the threads that each plan on its streams may use. It is the same
// device for the same number, and shares Open's memory. A number under 1 sets no cap.
func Limited(threads int) driver.Device {
	if threads < 1 {
		return Open()
	}
	d := *host()
	d.limit = parallel.Limit(threads)
	known, _ := limited.LoadOrStore(threads, &d)
	return known.(*device)
}

// limited holds Limited's devices, by their threads.
var limited sync.Map

type device struct {
	*driver.Pool
	isa     simd.ISA
	solvers []driver.Solver
	limit   parallel.Limit
}

func newDevice(isa simd.ISA) *device {
	return &device{Pool: driver.NewPool(allocate, release), isa: isa, solvers: solvers(isa)}
}

// solvers lists every family's solvers, by number.
func solvers(isa simd.ISA) []driver.Solver {
	list := slices.Concat(
		[]driver.Solver{naive.Solver{}},
		implicit.Solvers(isa), direct.Solvers(isa), product.Solvers(isa), winograd.Solvers(isa), unfold.Solvers(isa),
		indirect.Solvers(isa),
	)
	slices.SortFunc(list, func(a, b driver.Solver) int { return a.Info().Number - b.Info().Number })
	return list
}

// widest returns the best instruction set that the machine has and the ceiling allows.
func widest(ceiling string) simd.ISA {
	first := slices.Index(simd.Names, ceiling)
	if first < 0 && ceiling != "" {
		config.Log().Warn("findconv: ignoring FINDCONV_CPU_ISA", "value", ceiling, "want", simd.Names)
	}
	available := simd.Available()
	allowed := func(isa simd.ISA) bool { return slices.Index(simd.Names, isa.Name) >= first }
	return available[slices.IndexFunc(available, allowed)]
}

func (d *device) Info() driver.DeviceInfo {
	return driver.DeviceInfo{
		Name: "cpu", Model: cmp.Or(cpuid.CPU.BrandName, runtime.GOARCH), Target: d.isa.Name,
		Threads: d.limit.Threads(), Host: true,
	}
}

func (d *device) Solvers() []driver.Solver { return slices.Clone(d.solvers) }

func (d *device) GEMM() driver.GEMM { return product.GEMM{ISA: d.isa} }

func (d *device) Windows() driver.Windows { return window.New(d.isa) }

func (d *device) Expressions() driver.Expressions { return expression.New(d.isa) }

func (d *device) Weights() map[string]*float64 { return cost.Weights() }

func (d *device) Estimator(s driver.Solver, p conv.Problem, params driver.Params) (func() time.Duration, error) {
	scheduled, ok := s.(*schedule.Solver)
	if !ok {
		return nil, errors.Errorf("the estimates of %s use no weights", s.Info().Name)
	}
	return scheduled.Estimator(p, params)
}

func (d *device) Stream() (driver.Stream, error) { return stream{d.limit}, nil }

// stream has no queue: a plan is done when its Run returns.
type stream struct{ limit parallel.Limit }

// Limit is for parallel.LimitOf.
func (s stream) Limit() parallel.Limit { return s.limit }

func (stream) Upload(dst driver.Buffer, src []byte) error {
	if len(src) > dst.Size() {
		return errors.Errorf("cannot upload %d bytes to a buffer of %d", len(src), dst.Size())
	}
	copy(driver.Elements[byte](dst), src)
	return nil
}

func (stream) Download(dst []byte, src driver.Buffer) error {
	if len(dst) > src.Size() {
		return errors.Errorf("cannot download %d bytes from a buffer of %d", len(dst), src.Size())
	}
	copy(dst, driver.Elements[byte](src))
	return nil
}

func (stream) Wait() error { return nil }

func (stream) Time(enqueue func() error) (time.Duration, error) {
	start := time.Now()
	err := enqueue()
	return time.Since(start), err
}

func (stream) Close() {}
