// Package solver holds the GPU's convolution solvers and its GEMM. Their kernels are
// one set of HIP sources, for AMD and NVIDIA alike, reached through a kernel.Loader.
package solver

import (
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

// All returns the solvers of the loader's GPU.
func All(l kernel.Loader) []driver.Solver {
	return []driver.Solver{naive{l}}
}

// Infos describes the solvers that All returns.
func Infos() []driver.SolverInfo {
	var infos []driver.SolverInfo
	for _, s := range All(nil) {
		infos = append(infos, s.Info())
	}
	return infos
}
