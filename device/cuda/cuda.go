// Package cuda runs findconv's HIP kernels on NVIDIA GPUs.
//
// It opens the CUDA driver and NVRTC when a GPU is first asked for, so a program
// builds with no SDK and runs with or without them. It looks for NVRTC under
// $CUDA_PATH, on the loader's path, and then under /usr/local/cuda. Package op imports
// it: a program need do so only to list the GPUs.
package cuda

import "github.com/findconv/findconv/internal/gpu"

var backend = gpu.Register("cuda", newPlatform)

// GPU describes an NVIDIA GPU.
type GPU struct {
	Device       string // its name for op.WithDevice: cuda:0
	Model        string // NVIDIA H200
	Target       string // sm_90
	ComputeUnits int    // multiprocessors
	Memory       int64  // bytes
}

// GPUs lists the machine's NVIDIA GPUs. Having none is no error. If there is one that
// the driver cannot reach, the error says what to do.
func GPUs() ([]GPU, error) { return gpu.List[GPU](backend) }
