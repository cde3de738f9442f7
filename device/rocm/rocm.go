// Package rocm runs findconv's kernels on AMD GPUs.
//
// It opens the HIP runtime and hiprtc when a GPU is first asked for, so a program
// builds with no SDK and runs with or without ROCm. It looks for them in
// $ROCM_PATH/lib, on the loader's path, under /opt/rocm, and then among pip's packages.
// Package op imports it: a program need do so only to list the GPUs.
package rocm

import "github.com/findconv/findconv/internal/gpu"

var backend = gpu.Register("rocm", newPlatform)

// GPU describes an AMD GPU.
type GPU struct {
	Device       string // its name for op.WithDevice: rocm:0
	Model        string // AMD Instinct MI210
	Target       string // gfx90a:sramecc+:xnack-
	ComputeUnits int
	Memory       int64 // bytes
}

// GPUs lists the machine's AMD GPUs. Having none is no error. If there is one that
// ROCm cannot reach, the error says what to do.
func GPUs() ([]GPU, error) { return gpu.List[GPU](backend) }
