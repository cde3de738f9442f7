//go:build linux && cgo

package rocm

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/gpu/native"
	"github.com/pkg/errors"
)

// The name with no number is for a later major version, and for a copy inside a Python wheel.
var runtimeFiles = []string{
	"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
	"libamdhip64.so.4", "libamdhip64.so.3", "libamdhip64.so",
}

// platform implements gpu.Platform.
type platform struct {
	kfd    string // the kernel driver's device file
	askHIP bool   // even without that file
	hip    func() (*hip, error)
	hiprtc func() (*hiprtc, error)
}

func newPlatform(c config.Config) gpu.Platform {
	p := platformIn(libraryDirs(c.ROCmPath), "/dev/kfd")
	// Under WSL a GPU has another file.
	p.askHIP = c.ROCmPath != "" || exists("/dev/dxg")
	return p
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func libraryDirs(rocmPath string) []string {
	var dirs []string
	if rocmPath != "" {
		dirs = append(dirs, filepath.Join(rocmPath, "lib"), filepath.Join(rocmPath, "lib64"))
	}
	sideBySide, _ := filepath.Glob("/opt/rocm-*/lib") // fails only on a bad pattern
	slices.Reverse(sideBySide)
	return slices.Concat(dirs, []string{native.LoaderPath, "/opt/rocm/lib"}, sideBySide)
}

func platformIn(dirs []string, kfd string) *platform {
	p := &platform{kfd: kfd}
	p.hip = sync.OnceValues(func() (*hip, error) {
		const remedy = "no usable HIP runtime (install ROCm 6 or later, or set ROCM_PATH to where it is)"
		library, err := native.Open(dirs, runtimeFiles...)
		if err != nil {
			return nil, errors.Wrap(err, remedy)
		}
		h, err := bindHIP(library)
		return h, errors.Wrap(err, remedy)
	})
	p.hiprtc = sync.OnceValues(func() (*hiprtc, error) {
		h, err := p.hip()
		if err != nil {
			return nil, err
		}
		c, err := openHIPRTC(h, dirs)
		return c, errors.Wrapf(err, "no usable kernel compiler (install the hiprtc and comgr of HIP %v)", h.version)
	})
	return p
}

func (p *platform) Cards() ([]gpu.Card, error) {
	// Loading HIP, and LLVM with it, is slow.
	if !p.askHIP && !exists(p.kfd) {
		return nil, p.whyNoCards()
	}
	h, err := p.hip()
	if errors.Is(err, native.ErrNotFound) && !exists(p.kfd) {
		return nil, errors.Wrapf(driver.ErrNoDevice, "found neither ROCm nor %s", p.kfd)
	}
	if err != nil {
		return nil, err
	}
	count, err := h.deviceCount()
	if err != nil {
		return nil, errors.Wrap(err,
			"HIP does not start (see that rocminfo runs, and that the amdgpu driver suits this ROCm)")
	}
	if count == 0 {
		return nil, p.whyNoCards()
	}
	return native.Cards(count, h.card)
}

// whyNoCards tells a machine with no GPU from a user who may not reach it, as HIP does not.
func (p *platform) whyNoCards() error {
	file, err := os.OpenFile(p.kfd, os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.Wrapf(driver.ErrNoDevice, "there is no %s (with an AMD GPU, load the amdgpu driver, "+
			"and give a container --device /dev/kfd --device /dev/dri)", p.kfd)
	case err != nil:
		return errors.Wrap(err,
			"no access to the AMD GPU (add this user to the render and video groups, and log in again)")
	}
	file.Close()
	return errors.Wrap(driver.ErrNoDevice, "HIP sees no GPU (check HIP_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES, "+
		"access to /dev/dri/renderD*, and that rocminfo lists it)")
}

func (p *platform) Open(index int) (gpu.Runtime, error) {
	h, err := p.hip()
	if err != nil {
		return nil, err
	}
	return native.NewRuntime(&h.RuntimeFunctions, device{h, index}), nil
}

func (p *platform) Compiler() (gpu.Compiler, error) {
	c, err := p.hiprtc()
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (p *platform) Libraries() []gpu.Library {
	h, err := p.hip()
	if err != nil {
		return []gpu.Library{{Name: "HIP", Err: err}}
	}
	runtime := gpu.Library{Name: "HIP", Path: h.library.Path, Version: h.version.String()}
	c, err := p.hiprtc()
	if err != nil {
		return []gpu.Library{runtime, {Name: "hiprtc", Err: err}}
	}
	return []gpu.Library{
		runtime,
		{Name: "hiprtc", Path: c.library.Path, Version: runtime.Version},
		{Name: "comgr", Path: c.comgrLibrary.Path},
	}
}
