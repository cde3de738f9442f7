//go:build linux && cgo

package native

import "runtime"

// Current implements gpu.SharedRuntime.
func (r *Runtime) Current(call func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	previous, err := r.vendor.Enter()
	if err != nil {
		return err
	}
	defer r.vendor.Leave(previous)
	return call()
}

// RuntimeStream implements gpu.SharedQueue.
func (q *queue) RuntimeStream() uintptr { return uintptr(q.stream) }
