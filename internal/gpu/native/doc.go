// Package native calls what HIP and CUDA have in common. HIP's module API and hiprtc
// copy the CUDA driver's and NVRTC's signatures, so a binding need only name the
// functions. It is empty without Linux and cgo.
package native
