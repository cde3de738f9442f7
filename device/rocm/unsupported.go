//go:build !linux || !cgo

package rocm

import "github.com/findconv/findconv/internal/gpu"

var newPlatform = gpu.Unsupported
