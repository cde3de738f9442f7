package vm

import (
	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
)

// openDevice chooses where the machine runs, and compiles its first program.
func (m *Machine) openDevice() (err error) {
	host := cpu.Open()
	if m.config.Threads > 0 {
		host = cpu.Limited(m.config.Threads)
	}
	if m.device, err = devices.Open(m.config.Device); err != nil {
		return err
	}
	auto := devices.IsAuto(m.config.Device)
	if named := m.deviceOfLayers(); named != nil && (auto || m.config.Device == "") {
		m.device, auto = named, false
	}
	if m.device.Info().Host {
		m.device = host
	}
	m.runner = engine.Runner{CanFallBack: auto, Fallback: host, Queue: &engine.Queue{Keep: true}}

	p, err := m.current()
	if err == nil && auto && m.device != host && m.prefersCPU(p, host) {
		m.device = host
		m.dropPrograms(0)
		_, err = m.current()
	}
	return err
}

// deviceOfLayers returns the device that every convolution of ours names, if they agree on one.
func (m *Machine) deviceOfLayers() (named driver.Device) {
	for _, n := range m.nodes {
		o, ok := n.Op().(*bridge.Op)
		if !ok || o.Layer.Options == nil {
			continue
		}
		if own := o.Layer.Options.Device; own == nil || named != nil && own != named {
			return nil
		}
		named = o.Layer.Options.Device
	}
	return named
}

// prefersCPU estimates a run on both devices. Weights and gradients are taken to remain on the GPU.
func (m *Machine) prefersCPU(p *program, host driver.Device) bool {
	for _, step := range p.Steps {
		// The estimate depends on the thread count, which deterministic results must not.
		if c, ok := step.Work.(engine.Convolution); ok && c.Options.Request.Deterministic {
			return false
		}
	}
	onGPU := p.Seconds(m.device)
	for _, in := range p.inputs {
		if residenceOf(in.value()) != nil {
			return false
		}
		if !in.frozen && !isTrained(in.node) {
			onGPU += engine.CopySeconds(in.bytes())
		}
	}
	for _, r := range p.results {
		onGPU += engine.CopySeconds(r.bytes())
	}
	return !m.config.Request.Deterministic && p.Seconds(host) < onGPU
}
