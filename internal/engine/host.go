package engine

import (
	"slices"

	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

func (w *Host) run(c *call, s *stepState, inputs, outputs []driver.Buffer) error {
	return c.onHostMemory(s, inputs, outputs, w.Do)
}

type hostFunc = func(inputs, outputs []driver.Buffer) error

// onHostMemory calls a function with its operands on the host, copying them down and up if need be.
func (c *call) onHostMemory(s *stepState, inputs, outputs []driver.Buffer, do hostFunc) error {
	if c.onHost {
		return c.callGo(do, inputs, outputs)
	}
	if s.copies == nil {
		for _, b := range slices.Concat(inputs, outputs) {
			s.copies = append(s.copies, hostMemory(b.Size()))
		}
	}
	stream := c.Queue.stream
	for i, b := range inputs {
		if err := stream.Download(driver.Elements[byte](s.copies[i]), b); err != nil {
			return err
		}
	}
	if err := c.callGo(do, s.copies[:len(inputs)], s.copies[len(inputs):]); err != nil {
		return err
	}
	for i, b := range outputs {
		if err := stream.Upload(b, driver.Elements[byte](s.copies[len(inputs)+i])); err != nil {
			return err
		}
	}
	return nil
}

// callGo turns a panic into an error, which another device would not mend.
func (c *call) callGo(do hostFunc, inputs, outputs []driver.Buffer) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = errors.Errorf("panic: %v", cause)
		}
		c.final = err != nil
	}()
	return do(inputs, outputs)
}
