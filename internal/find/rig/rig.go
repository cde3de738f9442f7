// Package rig holds a problem's seeded data on a device, on which it times plans
// and checks their numbers.
package rig

import (
	"bytes"
	"time"

	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

// chunkBytes is how much is copied to or from the device at a time.
const chunkBytes = 1 << 20

// Rig belongs to one goroutine at a time.
type Rig struct {
	layout  Layout
	device  driver.Device
	stream  driver.Stream
	inputs  [3]driver.Buffer
	output  driver.Buffer
	samples []sample
}

// New allocates and seeds a layout's buffers.
func New(device driver.Device, l Layout) (*Rig, error) {
	stream, err := device.Stream()
	if err != nil {
		return nil, err
	}
	r := &Rig{layout: l, device: device, stream: stream}
	if err := r.allocate(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Rig) allocate() (err error) {
	size := r.layout.elementType.Size()
	for i, elements := range r.layout.operands {
		if r.inputs[i], err = r.device.Alloc(elements * size); err != nil {
			return err
		}
	}
	if r.output, err = r.device.Alloc(r.layout.result * size); err != nil {
		return err
	}
	return r.reset()
}

// Close gives back the stream and the buffers.
func (r *Rig) Close() {
	r.stream.Close()
	for _, b := range append(r.inputs[:], r.output) {
		r.device.Free(b)
	}
}

// Time returns how long the device takes over a number of runs, back to back.
func (r *Rig) Time(s Subject, runs int) (elapsed time.Duration, err error) {
	err = r.withWorkspace(s, func(workspace driver.Buffer) (err error) {
		elapsed, err = r.stream.Time(func() error {
			for range runs {
				if err := Protect(func() error { return s.enqueue(r, workspace) }); err != nil {
					return err
				}
			}
			return nil
		})
		return err
	})
	return elapsed, err
}

// withWorkspace lends scratch memory until the work that use adds is done.
func (r *Rig) withWorkspace(s Subject, use func(driver.Buffer) error) error {
	workspace, err := r.device.Alloc(s.workspace)
	if err != nil {
		return err
	}
	defer r.device.Free(workspace)
	err = Protect(func() error { return use(workspace) })
	if late := r.stream.Wait(); err == nil || errors.Is(late, driver.ErrDeviceLost) {
		err = late
	}
	return err
}

// reset seeds the operands and poisons the result.
func (r *Rig) reset() error {
	for i, b := range r.inputs {
		if err := r.fill(b, patterns()[i].bytes(r.layout.elementType, b.Size())); err != nil {
			return err
		}
	}
	return r.poison(r.output)
}

// poison fills a buffer with bytes that are a NaN of either type.
func (r *Rig) poison(b driver.Buffer) error {
	return r.fill(b, bytes.Repeat([]byte{0xFF}, min(b.Size(), chunkBytes)))
}

func (r *Rig) fill(b driver.Buffer, period []byte) error {
	for offset := 0; offset < b.Size(); offset += len(period) {
		size := min(len(period), b.Size()-offset)
		if err := r.stream.Upload(b.Slice(offset, size), period[:size]); err != nil {
			return err
		}
	}
	return nil
}

// Protect turns a solver's panic into an error.
func Protect(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = errors.Errorf("panic: %v", cause)
		}
	}()
	return call()
}
