package vm

import (
	"context"
	"slices"
	"time"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/engine"
	"gorgonia.org/gorgonia"
)

// Step is one step of the last run.
type Step struct {
	Nodes          gorgonia.Nodes
	Work           engine.Work
	Device, Solver string
	Time           time.Duration
}

// Profile lists the steps of the last run, or nothing if that failed or there was none.
func (m *Machine) Profile() []Step {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed || !m.succeeded {
		return nil
	}
	p := m.programs[0]
	times := slices.Clone(p.args.Times)
	if !m.runner.Device(m.device).Info().Host {
		if err := m.timeGPU(p, times); err != nil {
			config.Log().Warn("findconv: the profile has no times for the GPU", "error", err.Error())
		}
	}
	var steps []Step
	for i, s := range p.Steps {
		if i < p.Setup && !p.args.FrozenChanged {
			continue
		}
		step := Step{Work: s.Work, Time: times[i]}
		step.Device, step.Solver = m.runner.Describe(p.Program, i)
		for _, origin := range s.Origins {
			step.Nodes = append(step.Nodes, p.graph.Nodes[origin])
		}
		steps = append(steps, step)
	}
	return steps
}

// timeGPU runs the steps again, one at a time, into memory that nobody sees.
// That spares ordinary runs the waits that timing takes.
func (m *Machine) timeGPU(p *program, times []time.Duration) error {
	if err := m.bind(p); err != nil {
		return err
	}
	args := engine.Args{
		Inputs: p.args.Inputs, Keys: m.keys, FrozenChanged: p.args.FrozenChanged,
		Wait: true, Times: times, TimeGPU: true,
	}
	for range p.outputs {
		scratch := new(engine.Array)
		defer scratch.Release()
		args.Outputs = append(args.Outputs, scratch)
	}
	return m.runner.Run(context.Background(), m.device, p.Program, args)
}
