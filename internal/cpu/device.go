// Package cpu is the host device: solvers on SIMD kernels and threads.
package cpu

import (
	"runtime"
	"sync"
	"time"

	"github.com/findconv/findconv/internal/cpu/layers"
	"github.com/findconv/findconv/internal/driver"
	"github.com/klauspost/cpuid/v2"
	"github.com/pkg/errors"
)

// Open returns the CPU, the same device each time.
func Open() driver.Device { return host() }

var host = sync.OnceValue(func() *device { return &device{Pool: newPool()} })

type device struct {
	*driver.Pool
}

func (d *device) Info() driver.DeviceInfo {
	return driver.DeviceInfo{
		Name: "cpu", Model: cpuid.CPU.BrandName, Target: "go",
		Threads: runtime.GOMAXPROCS(0), Host: true,
	}
}

func (d *device) Solvers() []driver.Solver { return []driver.Solver{naive{}} }

func (d *device) GEMM() driver.GEMM { return nil }

func (d *device) Layers() driver.Layers { return layers.New() }

func (d *device) Stream() (driver.Stream, error) { return stream{}, nil }

// newPool returns a pool of Go's memory, which the collector releases.
func newPool() *driver.Pool {
	return driver.NewPool(func(bytes int) (driver.Buffer, error) {
		block := driver.HostBuffer(make([]byte, bytes+driver.Alignment))
		return block.Slice(int(-block.Address()%driver.Alignment), bytes), nil
	}, func(driver.Buffer) {})
}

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
