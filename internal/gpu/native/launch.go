//go:build linux && cgo

package native

/*
#include "functions.h"

typedef struct {
	handle push_context, pop_context, get_device, set_device; // as numbers, which cgo need not check
	handle gpu;
} selector;

typedef struct {
	int status;
	int selected; // whether the GPU was made current, so that the status is the launch's
} outcome;

static outcome select_and_launch(selector s, void *f, handle function, unsigned x, unsigned y, unsigned z,
                                 unsigned threads, unsigned shared_bytes, handle stream, void *args) {
	int status, previous = 0;
	if (s.push_context) {
		status = ((int (*)(handle))s.push_context)(s.gpu);
	} else {
		status = ((int (*)(int *))s.get_device)(&previous);
		if (status == 0 && previous != (int)s.gpu) status = ((int (*)(int))s.set_device)((int)s.gpu);
	}
	if (status != 0) return (outcome){status, 0};

	status = call_Launch(f, function, x, y, z, threads, shared_bytes, stream, args);

	handle popped;
	if (s.push_context) {
		((int (*)(handle *))s.pop_context)(&popped);
	} else if (previous != (int)s.gpu) {
		((int (*)(int))s.set_device)(previous);
	}
	return (outcome){status, 1};
}
*/
import "C"

import (
	"cmp"
	"unsafe"

	"github.com/findconv/findconv/internal/gpu"
)

// Selector has what a Vendor's Enter and Leave call: CUDA's functions and a context, or HIP's and an index.
type Selector struct {
	PushContext, PopContext, GetDevice, SetDevice Function
	GPU                                           uintptr
}

// Launch makes a single call into C, since a training step has thousands of launches.
func (q *queue) Launch(function gpu.Function, grid [3]int, threads, sharedBytes int, args []byte) error {
	s := &q.selector
	number := func(f Function) C.handle { return C.handle(uintptr(f.Address)) }
	selector := C.selector{
		number(s.PushContext), number(s.PopContext), number(s.GetDevice), number(s.SetDevice), C.handle(s.GPU),
	}
	outcome := C.select_and_launch(selector, q.functions.Launch.Address, C.handle(function),
		C.uint(grid[0]), C.uint(grid[1]), C.uint(grid[2]),
		C.uint(threads), C.uint(sharedBytes), q.stream, unsafe.Pointer(unsafe.SliceData(args)))
	if outcome.selected == 0 {
		return q.vendor.Check(cmp.Or(s.PushContext, s.SetDevice), int(outcome.status))
	}
	return q.vendor.Check(q.functions.Launch, int(outcome.status))
}
