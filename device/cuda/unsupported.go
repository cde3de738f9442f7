//go:build !linux || !cgo

package cuda

import "github.com/findconv/findconv/internal/gpu"

var newPlatform = gpu.Unsupported
