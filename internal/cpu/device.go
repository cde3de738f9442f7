// Package cpu is the host device: solvers on SIMD kernels and threads.
package cpu

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/cpu/expression"
	"github.com/findconv/findconv/internal/cpu/layers"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/klauspost/cpuid/v2"
	"github.com/pkg/errors"
)

// Open returns the CPU, the same device each time.
func Open() driver.Device { return host() }

var host = sync.OnceValue(func() *device { return newDevice(widest(config.Get().CPUISA)) })

type device struct {
	*driver.Pool
	isa     simd.ISA
	solvers []driver.Solver
}

func newDevice(isa simd.ISA) *device {
	pool := driver.NewPool(func(bytes int) (driver.Buffer, error) { return allocate(bytes), nil }, func(driver.Buffer) {})
	return &device{Pool: pool, isa: isa, solvers: solvers(isa)}
}

// widest returns the best instruction set that the machine has and the ceiling allows.
func widest(ceiling string) simd.ISA {
	first := slices.Index(simd.Names, ceiling)
	if first < 0 && ceiling != "" {
		config.Log().Warn("findconv: ignoring FINDCONV_CPU_ISA", "value", ceiling, "want", simd.Names)
	}
	available := simd.Available()
	return available[slices.IndexFunc(available, func(isa simd.ISA) bool { return slices.Index(simd.Names, isa.Name) >= first })]
}

func (d *device) Info() driver.DeviceInfo {
	return driver.DeviceInfo{
		Name: "cpu", Model: cmp.Or(cpuid.CPU.BrandName, runtime.GOARCH), Target: d.isa.Name,
		Threads: runtime.GOMAXPROCS(0), Host: true,
	}
}

func (d *device) Solvers() []driver.Solver { return slices.Clone(d.solvers) }

func (d *device) GEMM() driver.GEMM { return matrixProducts{d.isa} }

func (d *device) Layers() driver.Layers { return layers.New(d.isa) }

func (d *device) Expressions() driver.Expressions { return expression.New(d.isa) }

func (d *device) Stream() (driver.Stream, error) { return stream{}, nil }

// stream has no queue: a plan is done when its Run returns.
type stream struct{}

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
