//go:build linux && cgo

package cuda

// #include "driver.h"
import "C"

import (
	"cmp"
	"fmt"
	goruntime "runtime"
	"slices"

	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/gpu/native"
	"github.com/pkg/errors"
)

type nvrtcFunctions struct {
	native.Compiler
	Version, ArchCount, Archs native.Function
}

var nvrtcNames = nvrtcFunctions{
	Version:   native.Named("nvrtcVersion"),
	ArchCount: native.Named("nvrtcGetNumSupportedArchs"),
	Archs:     native.Named("nvrtcGetSupportedArchs"),
	Compiler: native.Compiler{
		CreateProgram:  native.Named("nvrtcCreateProgram"),
		CompileProgram: native.Named("nvrtcCompileProgram"),
		DestroyProgram: native.Named("nvrtcDestroyProgram"),
		CodeSize:       native.Named("nvrtcGetCUBINSize"),
		Code:           native.Named("nvrtcGetCUBIN"),
		LogSize:        native.Named("nvrtcGetProgramLogSize"),
		Log:            native.Named("nvrtcGetProgramLog"),
	},
}

// typicalCards is for compiling with no card to ask.
var typicalCards = map[string]struct{ multiprocessors, sharedKiB int }{
	"sm_70": {80, 96}, "sm_75": {40, 64}, "sm_80": {108, 163}, "sm_90": {132, 227}, "sm_100": {148, 227},
}

// nvrtc implements gpu.Compiler.
type nvrtc struct {
	functions nvrtcFunctions
	path      string
	release   string
	archs     []string
}

func bindNVRTC(library *native.Library) (*nvrtc, error) {
	c := &nvrtc{functions: nvrtcNames, path: library.Path}
	f := &c.functions
	if err := library.Bind(f); err != nil {
		return nil, err
	}
	var major, minor, count C.int
	if C.call_Version(f.Version.Address, &major, &minor) != 0 || C.call_GetInt(f.ArchCount.Address, &count) != 0 ||
		count < 1 {
		return nil, errors.Errorf("%s does not tell its version and targets", c.path)
	}
	c.release = fmt.Sprintf("%d.%d", major, minor)
	archs := make([]C.int, count)
	C.call_GetInt(f.Archs.Address, &archs[0])
	for _, arch := range archs {
		c.archs = append(c.archs, fmt.Sprint("sm_", arch))
	}
	return c, nil
}

func (c *nvrtc) Version() string { return "nvrtc " + c.release }

func (c *nvrtc) Parallelism() int { return goruntime.NumCPU() }

func (c *nvrtc) Target(id string) (kernel.Target, error) {
	if !slices.Contains(c.archs, id) {
		return kernel.Target{}, errors.Errorf("unsupported target %q: %s knows %v; install an NVRTC that suits the GPU",
			id, c.Version(), c.archs)
	}
	card := typicalCards[id]
	return kernel.Target{
		Vendor: kernel.NVIDIA, Arch: id, WaveSize: warpSize,
		ComputeUnits: cmp.Or(card.multiprocessors, 80), SharedBytes: cmp.Or(card.sharedKiB, 99) << 10,
	}, nil
}

func (c *nvrtc) Options(targetID string) []string {
	// Without -default-device, NVRTC 13.0 takes a generic lambda for host code.
	return []string{"--gpu-architecture=" + targetID, "-std=c++17", "-default-device"}
}

func (c *nvrtc) Compile(program, targetID string) ([]byte, error) {
	return c.functions.Compile(program, c.Options(targetID)...)
}
