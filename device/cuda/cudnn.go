//go:build linux && cgo

package cuda

// #include "cudnn_calls.h"
import "C"

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/gpu/native"
	"github.com/findconv/findconv/internal/gpu/vendorsolver"
	"github.com/pkg/errors"
)

const statusDeviceAllocationFailed = 4004

// cudnnParts are the libraries that libcudnn opens by name for convolutions. It aborts the process if it misses one.
var cudnnParts = []string{"graph", "heuristic", "engines_precompiled", "engines_runtime_compiled"}

type cudnnFunctions struct {
	OwnVersion, CUDAVersion, StatusName          native.Function
	CreateHandle, SetStream, FreeHandle          native.Function
	Create, Set, Get, Finalize, Destroy, Execute native.Function
}

var cudnnNames = cudnnFunctions{
	OwnVersion:   native.Named("cudnnGetVersion"),
	CUDAVersion:  native.Named("cudnnGetCudartVersion"),
	StatusName:   native.Named("cudnnGetErrorString"),
	CreateHandle: native.Named("cudnnCreate"),
	SetStream:    native.Named("cudnnSetStream"),
	FreeHandle:   native.Named("cudnnDestroy"),
	Create:       native.Named("cudnnBackendCreateDescriptor"),
	Set:          native.Named("cudnnBackendSetAttribute"),
	Get:          native.Named("cudnnBackendGetAttribute"),
	Finalize:     native.Named("cudnnBackendFinalize"),
	Destroy:      native.Named("cudnnBackendDestroyDescriptor"),
	Execute:      native.Named("cudnnBackendExecute"),
}

// cudnn implements vendorsolver.Library.
type cudnn struct {
	cudnnFunctions
	path    string
	version vendorsolver.Version
}

// Vendor implements gpu.VendorPlatform.
func (p *platform) Vendor(c config.Config) gpu.Vendor {
	var dirs []string
	for _, root := range []string{c.CuDNNPath, c.CUDAPath} {
		if root != "" {
			dirs = append(dirs, filepath.Join(root, "lib64"), filepath.Join(root, "lib"))
		}
	}
	dirs = append(dirs, native.LoaderPath, "/usr/local/cuda/lib64")
	return gpu.Vendor{
		Name: "cuDNN", Solver: vendorsolver.CuDNN,
		Open: func(string) (library vendorsolver.Library, err error) {
			native.Shielded(func() { library, err = openCuDNN(dirs) })
			return library, err
		},
	}
}

// openCuDNN loads all that cuDNN would load later, so that an incomplete installation is an error and no abort.
func openCuDNN(dirs []string) (vendorsolver.Library, error) {
	library, err := native.Open(dirs, "libcudnn.so.9")
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(library.Path)
	for _, part := range cudnnParts {
		if _, err := native.Open([]string{dir}, "libcudnn_"+part+".so.9"); err != nil {
			return nil, errors.Wrapf(err, "%s is incomplete", library.Path)
		}
	}
	l := &cudnn{cudnnFunctions: cudnnNames, path: library.Path}
	if err := library.Bind(&l.cudnnFunctions); err != nil {
		return nil, err
	}
	number := int(C.call_Number(l.OwnVersion.Address))
	l.version = vendorsolver.Version{number / 10000, number / 100 % 100, number % 100}

	// pip puts cuBLAS in a folder beside cuDNN's.
	cuda := C.call_Number(l.CUDAVersion.Address) / 1000
	wheels := filepath.Dir(filepath.Dir(dir))
	near := []string{dir, filepath.Join(wheels, "cublas", "lib"), filepath.Join(wheels, fmt.Sprint("cu", cuda), "lib")}
	if _, err := native.Open(slices.Concat(near, dirs), fmt.Sprint("libcublasLt.so.", cuda)); err != nil {
		return nil, errors.Wrapf(err, "%s needs cuBLAS", library.Path)
	}
	return l, nil
}

func (l *cudnn) check(f native.Function, status C.int) error {
	switch status {
	case 0:
		return nil
	case statusDeviceAllocationFailed:
		return errors.Wrap(driver.ErrOutOfMemory, f.Name)
	}
	name := C.GoString(C.call_StatusName(l.StatusName.Address, status))
	return errors.Errorf("%s gave %s (%d)", f.Name, name, status)
}

func (l *cudnn) Path() string { return l.path }

func (l *cudnn) Version() vendorsolver.Version { return l.version }

func (l *cudnn) NewHandle(stream uintptr) (vendorsolver.Handle, error) {
	var handle C.object
	var status C.int
	native.Shielded(func() { status = C.call_CreateHandle(l.CreateHandle.Address, &handle) })
	if err := l.check(l.CreateHandle, status); err != nil {
		return 0, err
	}
	if err := l.check(l.SetStream, C.call_SetStream(l.SetStream.Address, handle, C.object(stream))); err != nil {
		l.DestroyHandle(vendorsolver.Handle(handle))
		return 0, err
	}
	return vendorsolver.Handle(handle), nil
}

func (l *cudnn) DestroyHandle(h vendorsolver.Handle) {
	C.call_Destroy(l.FreeHandle.Address, C.object(h))
}
