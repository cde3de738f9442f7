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

// elsewhere is a convolution on a device of its own, as a program of one step.
type elsewhere struct {
	Runner
	program Program
	arrays  []Array // the inputs, then the result
}

func (s *stepState) runElsewhere(c *call, w Convolution, inputs []driver.Buffer, result driver.Buffer) error {
	if s.elsewhere == nil {
		w.FrozenFilter = false
		step := Step{Work: w, Outputs: []Location{{Space: Output, Size: result.Size()}}}
		for i, b := range inputs {
			step.Inputs = append(step.Inputs, Location{Space: Input, Index: i, Size: b.Size()})
		}
		s.elsewhere = &elsewhere{
			Runner:  Runner{Queue: new(Queue)},
			program: Program{Steps: []Step{step}, OutputBytes: []int{result.Size()}},
			arrays:  make([]Array, len(inputs)+1),
		}
	}
	e := s.elsewhere
	output := &e.arrays[len(inputs)]
	output.Adopt(result)
	args := Args{Outputs: []Tensor{output}, Download: []*Array{output}}
	for i, b := range inputs {
		e.arrays[i].Adopt(b)
		args.Inputs = append(args.Inputs, &e.arrays[i])
	}
	err := e.Run(c.ctx, w.Options.Device, &e.program, args)
	if s.convolution == nil && len(e.inOrder) > 0 {
		s.convolution = e.inOrder[0]
		c.inOrder = append(c.inOrder, s.convolution)
		c.searches++
	}
	return err
}
