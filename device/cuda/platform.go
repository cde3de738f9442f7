//go:build linux && cgo

package cuda

import (
	"fmt"
	"path/filepath"
	"slices"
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
	var dirs []string
	if cudaPath != "" {
		dirs = append(dirs, filepath.Join(cudaPath, "lib64"), filepath.Join(cudaPath, "lib"))
	}
	sideBySide, _ := filepath.Glob("/usr/local/cuda-*/lib64") // fails only on a bad pattern
	slices.Reverse(sideBySide)
	dirs = slices.Concat(dirs, []string{native.LoaderPath, "/usr/local/cuda/lib64"}, sideBySide)

	// A driver runs no code from a later major version.
	newest := nvrtcFiles[0].major
	if l, err := p.libcuda(); err == nil {
		newest = max(l.major, 11)
	}
	cards, _ := p.Cards() // compiling needs none
	return nvrtcFor(cards, dirs, newest)
}

// nvrtcFor opens the first NVRTC up to a major version. Each drops some old GPUs, so if
// it lacks one of the cards, an older one that has them all takes its place.
func nvrtcFor(cards []gpu.Card, dirs []string, newest int) (*nvrtc, error) {
	var names []string
	for _, file := range nvrtcFiles {
		if file.major <= newest {
			names = append(names, file.name)
		}
	}
	library, err := native.Open(dirs, names...)
	if err != nil {
		return nil, err
	}
	c, err := bindNVRTC(library)
	if err != nil || c.supportsAll(cards) {
		return c, err
	}
	if older, err := nvrtcFor(cards, dirs, min(c.major, newest)-1); err == nil && older.supportsAll(cards) {
		return older, nil
	}
	return c, nil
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
