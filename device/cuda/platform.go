//go:build linux && cgo

package cuda

import (
	"fmt"
	"path/filepath"
	"sync"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/gpu/native"
	"github.com/pkg/errors"
)

var nvrtcFiles = []struct {
	major int
	name  string
}{{13, "libnvrtc.so.13"}, {12, "libnvrtc.so.12"}, {11, "libnvrtc.so.11.2"}}

// platform implements gpu.Platform.
type platform struct {
	libcuda func() (*libcuda, error)
	nvrtc   func() (*nvrtc, error)
}

func newPlatform(c config.Config) gpu.Platform {
	p := &platform{libcuda: sync.OnceValues(openDriver)}
	p.nvrtc = sync.OnceValues(func() (*nvrtc, error) {
		compiler, err := p.openNVRTC(c.CUDAPath)
		return compiler, errors.Wrap(err,
			"no usable kernel compiler (install CUDA's NVRTC, or set CUDA_PATH to where it is)")
	})
	return p
}

func openDriver() (*libcuda, error) {
	library, err := native.Open([]string{native.LoaderPath}, "libcuda.so.1")
	if errors.Is(err, native.ErrNotFound) {
		return nil, errors.Wrap(driver.ErrNoDevice, "found no NVIDIA driver (libcuda.so.1)")
	}
	if err != nil {
		return nil, err
	}
	l, err := bindDriver(library)
	return l, errors.Wrap(err, "the NVIDIA driver is too old")
}

func (p *platform) openNVRTC(cudaPath string) (*nvrtc, error) {
	var dirs, names []string
	if cudaPath != "" {
		dirs = append(dirs, filepath.Join(cudaPath, "lib64"), filepath.Join(cudaPath, "lib"))
	}
	// A driver runs no code from a later major version.
	l, noDriver := p.libcuda()
	for _, file := range nvrtcFiles {
		if noDriver != nil || file.major <= max(l.major, 11) {
			names = append(names, file.name)
		}
	}
	library, err := native.Open(append(dirs, native.LoaderPath, "/usr/local/cuda/lib64"), names...)
	if err != nil {
		return nil, err
	}
	return bindNVRTC(library)
}

func (p *platform) Cards() ([]gpu.Card, error) {
	l, err := p.libcuda()
	if err != nil {
		return nil, err
	}
	count, err := l.deviceCount()
	if err != nil {
		return nil, errors.Wrap(err, "the NVIDIA driver does not start (see that nvidia-smi runs)")
	}
	if count == 0 {
		return nil, errors.Wrap(driver.ErrNoDevice, "the NVIDIA driver sees no GPU (check CUDA_VISIBLE_DEVICES)")
	}
	return native.Cards(count, l.card)
}

func (p *platform) Open(index int) (gpu.Runtime, error) {
	l, err := p.libcuda()
	if err != nil {
		return nil, err
	}
	return l.open(index)
}

func (p *platform) Compiler() (gpu.Compiler, error) {
	c, err := p.nvrtc()
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (p *platform) Libraries() []gpu.Library {
	libraries := []gpu.Library{{Name: "CUDA driver"}, {Name: "NVRTC"}}
	if l, err := p.libcuda(); err != nil {
		libraries[0].Err = err
	} else {
		libraries[0].Path, libraries[0].Version = l.path, fmt.Sprintf("%d.%d", l.major, l.minor)
	}
	if c, err := p.nvrtc(); err != nil {
		libraries[1].Err = err
	} else {
		libraries[1].Path, libraries[1].Version = c.path, c.release
	}
	return libraries
}
