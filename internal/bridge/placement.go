package bridge

import (
	"slices"

	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"gorgonia.org/gorgonia"
)

// deviceFor returns where a layer's output, and then its gradients, are computed.
func (g *graphState) deviceFor(o *Op, inputs []*engine.Array) driver.Device {
	l := o.Layer
	for _, input := range inputs {
		if gpu := input.GPU(); gpu != nil && l.Options == nil { // only a convolution has a device of its own
			return gpu
		}
	}
	if l.Device.Info().Host {
		return l.Device
	}
	if _, judged := g.onCPU[l]; !judged { // in a clone, where every result is downloaded
		var alone region
		alone.add(o, func(int) bool { return true }, true)
		g.onCPU[l] = alone.prefersCPU()
	}
	if g.onCPU[l] {
		return cpu.Open()
	}
	return l.Device
}

// region is a set of layers that pass tensors to each other without a copy.
// The device "auto" puts a whole region either on the GPU or on the CPU.
type region struct {
	cpu, gpu float64 // estimated seconds
	pinned   bool    // to the GPU
	merged   *region
}

func (r *region) root() *region {
	for r.merged != nil {
		r = r.merged
	}
	return r
}

// add counts an op, with the inputs that it uploads and whether it downloads its result.
func (r *region) add(o *Op, uploads func(input int) bool, downloads bool) {
	l := o.Layer
	// The estimate depends on the thread count, which a deterministic layer must not.
	r.pinned = r.pinned || !l.Auto || l.Options != nil && l.Options.Request.Deterministic
	for i, shape := range o.Function.Inputs {
		if uploads(i) {
			r.gpu += engine.CopySeconds(ir.Size(shape) * l.Type.Size())
		}
	}
	if downloads {
		r.gpu += engine.CopySeconds(ir.Size(o.Function.Result) * l.Type.Size())
	}
	if program, err := o.Function.Program(true, false); err == nil { // or else its run will report it
		r.cpu += program.Seconds(cpu.Open())
		r.gpu += program.Seconds(l.Device)
	}
}

func (r *region) prefersCPU() bool { return !r.pinned && r.cpu < r.gpu }

// onCPU tells, for each layer that has a GPU, whether its region is better off without.
func (w *wiring) onCPU() map[*Layer]bool {
	var ops gorgonia.Nodes
	regions := map[*Layer]*region{}
	for _, n := range w.nodes {
		if o, ok := n.Op().(*Op); ok && w.ours[n] && !hasNoGPU(n) {
			ops = append(ops, n)
			w.join(regions, entry(regions, o.Layer), w.inputs[n])
		}
	}

	type upload struct {
		layer *Layer
		of    *gorgonia.Node
	}
	counted := map[upload]bool{}
	for _, n := range ops {
		o := n.Op().(*Op)
		regions[o.Layer].root().add(o, func(i int) bool {
			u := upload{o.Layer, w.inputs[n][i]}
			first := !counted[u]
			counted[u] = true
			return first && (!w.resident[u.of] || hasNoGPU(u.of))
		}, !w.resident[n] || slices.ContainsFunc(w.readers[n], hasNoGPU))
	}

	onCPU := map[*Layer]bool{}
	for l, r := range regions {
		onCPU[l] = r.root().prefersCPU()
	}
	return onCPU
}

func hasNoGPU(n *gorgonia.Node) bool {
	o, ok := n.Op().(*Op)
	return ok && o.Layer.Device.Info().Host
}

// join merges a region with those whose results it reads in place.
func (w *wiring) join(regions map[*Layer]*region, r *region, inputs gorgonia.Nodes) {
	for _, input := range inputs {
		o, isOp := input.Op().(*Op)
		switch {
		case !w.resident[input] || hasNoGPU(input):
		case !isOp:
			w.join(regions, r, w.inputs[input])
		case regions[o.Layer].root() != r.root():
			r.root().merged = regions[o.Layer].root()
		}
	}
}
