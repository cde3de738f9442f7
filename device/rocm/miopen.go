//go:build linux && cgo

package rocm

// #include "miopen_calls.h"
import "C"

import (
	"path/filepath"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/gpu/native"
	"github.com/findconv/findconv/internal/gpu/vendorsolver"
	"github.com/pkg/errors"
)

// The values of miopenStatus_t that we act on.
const (
	miopenStatusBadParm     = 3
	miopenStatusAllocFailed = 4
)

// miopenMajor is that of the MIOpen in ROCm 6 and 7.
const miopenMajor = 3

type miopenFunctions struct {
	OwnVersion, StatusName, CreateHandle, FreeHandle                               native.Function
	CreateTensor, SetTensor, DestroyTensor                                         native.Function
	CreateConvolution, SetConvolution, SetGroups, SetAttribute, DestroyConvolution native.Function
}

var miopenNames = miopenFunctions{
	OwnVersion:         native.Named("miopenGetVersion"),
	StatusName:         native.Named("miopenGetErrorString"),
	CreateHandle:       native.Named("miopenCreateWithStream"),
	FreeHandle:         native.Named("miopenDestroy"),
	CreateTensor:       native.Named("miopenCreateTensorDescriptor"),
	SetTensor:          native.Named("miopenSetTensorDescriptor"),
	DestroyTensor:      native.Named("miopenDestroyTensorDescriptor"),
	CreateConvolution:  native.Named("miopenCreateConvolutionDescriptor"),
	SetConvolution:     native.Named("miopenInitConvolutionNdDescriptor"),
	SetGroups:          native.Named("miopenSetConvolutionGroupCount"),
	SetAttribute:       native.Named("miopenSetConvolutionAttribute"),
	DestroyConvolution: native.Named("miopenDestroyConvolutionDescriptor"),
}

// passFunctions is MIOpen's immediate mode for one pass, in which the caller chooses the solution.
type passFunctions struct{ Solutions, Workspace, Compile, Run native.Function }

func passNames(pass conv.Pass) passFunctions {
	prefix := "miopenConvolution" + [...]string{"Forward", "BackwardData", "BackwardWeights"}[pass]
	return passFunctions{
		Solutions: native.Named(prefix + "GetSolution"),
		Workspace: native.Named(prefix + "GetSolutionWorkspaceSize"),
		Compile:   native.Named(prefix + "CompileSolution"),
		Run:       native.Named(prefix + "Immediate"),
	}
}

// miopen implements vendorsolver.Library.
type miopen struct {
	miopenFunctions
	passes  [len(conv.Passes)]passFunctions
	path    string
	version vendorsolver.Version

	hasMathType bool // whether it can use TF32, and must be told whether it may
	hasRocBLAS  bool // whether its GEMM solutions can run
}

// Vendor implements gpu.VendorPlatform.
func (p *platform) Vendor(config.Config) gpu.Vendor {
	return gpu.Vendor{Name: "MIOpen", Solver: vendorsolver.MIOpen, Open: p.openMIOpen}
}

// openMIOpen looks only beside HIP, since another ROCm's MIOpen would not know our streams.
func (p *platform) openMIOpen(arch string) (vendorsolver.Library, error) {
	h, err := p.hip()
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(h.library.Path)
	var library *native.Library
	native.Shielded(func() { library, err = native.Open([]string{dir}, "libMIOpen.so.1", "libMIOpen.so") })
	if err != nil {
		return nil, err
	}
	// A library's symbols include those of the libraries that it links.
	its := struct{ Alloc native.Function }{native.Named(h.Alloc.Name)}
	if library.Bind(&its) != nil || its.Alloc.Address != h.Alloc.Address {
		return nil, errors.Errorf("%s does not use the HIP runtime in %s", library.Path, h.library.Path)
	}
	m := &miopen{
		miopenFunctions: miopenNames, path: library.Path,
		// MIOpen's own version does not tell.
		hasMathType: from(7, 3, 0).hold(h.version), hasRocBLAS: hasRocBLASKernels(dir, arch),
	}
	if err := m.bind(library); err != nil {
		return nil, err
	}
	return m, nil
}

// hasRocBLASKernels reports whether rocBLAS was built for a GPU. If not, its first product aborts the process.
func hasRocBLASKernels(dir, arch string) bool {
	// Debian has a folder for the version.
	for _, folder := range []string{"rocblas/library", "rocblas/*/library"} {
		if files, _ := filepath.Glob(filepath.Join(dir, folder, "*"+arch+"*")); len(files) > 0 {
			return true
		}
	}
	return false
}

func (m *miopen) bind(library *native.Library) error {
	if err := library.Bind(&m.miopenFunctions); err != nil {
		return err
	}
	for _, pass := range conv.Passes {
		m.passes[pass] = passNames(pass)
		if err := library.Bind(&m.passes[pass]); err != nil {
			return err
		}
	}
	var major, minor, patch C.size_t
	if err := m.check(m.OwnVersion, C.call_OwnVersion(m.OwnVersion.Address, &major, &minor, &patch)); err != nil {
		return err
	}
	m.version = vendorsolver.Version{int(major), int(minor), int(patch)}
	if major != miopenMajor {
		return errors.Errorf("%s is MIOpen %v: want %d.x", m.path, m.version, miopenMajor)
	}
	return nil
}

func (m *miopen) check(f native.Function, status C.int) error {
	switch status {
	case 0:
		return nil
	case miopenStatusAllocFailed:
		return errors.Wrap(driver.ErrOutOfMemory, f.Name)
	}
	name := C.GoString(C.call_StatusName(m.StatusName.Address, status))
	return errors.Errorf("%s gave %s (%d)", f.Name, name, status)
}

func (m *miopen) Path() string { return m.path }

func (m *miopen) Version() vendorsolver.Version { return m.version }

func (m *miopen) NewHandle(stream uintptr) (vendorsolver.Handle, error) {
	var handle C.object
	var status C.int
	native.Shielded(func() { status = C.call_CreateHandle(m.CreateHandle.Address, &handle, C.object(stream)) })
	return vendorsolver.Handle(handle), m.check(m.CreateHandle, status)
}

func (m *miopen) DestroyHandle(h vendorsolver.Handle) {
	C.call_Destroy(m.FreeHandle.Address, C.object(h))
}
