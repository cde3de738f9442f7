// Package devices turns a device's name into a device.
package devices

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/solver"
	"github.com/findconv/findconv/internal/gpu/vendorsolver"
	"github.com/pkg/errors"

	_ "github.com/findconv/findconv/device/cuda" // registers its backend
	_ "github.com/findconv/findconv/device/rocm" // registers its backend
)

// backends lists the makers of GPUs. Between equal GPUs, auto takes the first.
var backends = []string{"rocm", "cuda"}

// ErrUnknown is the cause of an error for a name that no device could have.
var ErrUnknown = errors.New("want auto, cpu, rocm, cuda, or a GPU by its index, such as rocm:1")

// Open returns the device named auto, cpu, rocm, cuda, or a GPU by its index, such
// as rocm:1. The empty name stands for FINDCONV_DEVICE.
func Open(name string) (driver.Device, error) {
	if name == "" {
		device, err := Open(config.Get().Device)
		return device, errors.WithMessage(err, "FINDCONV_DEVICE")
	}
	if IsAuto(name) {
		return auto(), nil
	}
	if strings.EqualFold(name, "cpu") {
		return cpu.Open(), nil
	}
	backend, number, indexed := strings.Cut(strings.ToLower(name), ":")
	index, err := strconv.ParseUint(number, 10, 16)
	if !slices.Contains(backends, backend) || indexed && err != nil {
		return nil, errors.Wrapf(ErrUnknown, "unknown device %q", name)
	}
	device, err := driver.BackendNamed(backend).Open(int(index))
	return device, errors.Wrapf(err, "opening device %q", name)
}

// IsAuto reports whether the name leaves the choice to us, and so allows falling back.
func IsAuto(name string) bool { return strings.EqualFold(cmp.Or(name, config.Get().Device), "auto") }

// Solvers lists the solvers of every kind of device, whether or not one is present.
func Solvers() []driver.SolverInfo {
	var infos []driver.SolverInfo
	for _, s := range cpu.Open().Solvers() {
		infos = append(infos, s.Info())
	}
	return append(append(infos, solver.Infos()...), vendorsolver.MIOpen, vendorsolver.CuDNN)
}
