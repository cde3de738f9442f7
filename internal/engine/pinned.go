package engine

import (
	"slices"

	"github.com/findconv/findconv/internal/driver"
)

// pinned is a convolution whose layer has named another device than its program's. It runs there
// as a program of one step, with its operands on the host.
type pinned struct {
	program Program
	arrays  []Array // the inputs, then the result
}

func newPinned(w Convolution, inputs []driver.Buffer, result driver.Buffer) *pinned {
	w.FrozenFilter = false
	step := Step{Work: w, Outputs: []Location{{Space: Output, Size: result.Size()}}}
	for i, b := range inputs {
		step.Inputs = append(step.Inputs, Location{Space: Input, Index: i, Size: b.Size()})
	}
	program := Program{Steps: []Step{step}, OutputBytes: []int{result.Size()}}
	return &pinned{program, make([]Array, len(inputs)+1)}
}

func (c *call) runPinned(w Convolution, s *stepState, inputs []driver.Buffer, result driver.Buffer) error {
	if c.pinnedRunner == nil {
		c.pinnedRunner = &Runner{Queue: new(Queue)}
	}
	if s.pinned == nil {
		s.pinned = newPinned(w, inputs, result)
	}
	arrays := s.pinned.arrays
	output := &arrays[len(inputs)]
	output.Adopt(result)
	args := Args{Outputs: []Tensor{output}, Download: []*Array{output}}
	for i, b := range inputs {
		arrays[i].Adopt(b)
		args.Inputs = append(args.Inputs, &arrays[i])
	}
	err := c.pinnedRunner.Run(c.ctx, w.Options.Device, &s.pinned.program, args)
	if s.convolution == nil && err == nil {
		s.convolution = c.pinnedRunner.programs[&s.pinned.program].steps[0].convolution
		if !slices.Contains(c.inOrder, s.convolution) {
			c.inOrder = append(c.inOrder, s.convolution)
		}
		c.searches++
	}
	return err
}

func (p *pinned) release(runner *Runner) {
	runner.Release(&p.program)
	for i := range p.arrays {
		p.arrays[i].Release()
	}
}
