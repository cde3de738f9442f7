package op

import (
	"slices"

	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"gorgonia.org/gorgonia"
)

// deviceFor returns where a layer's output, and then its gradients, are computed.
func (g *graphState) deviceFor(o *nodeOp, inputs arrays) driver.Device {
	l := o.layer
	if i := slices.IndexFunc(inputs, func(a *engine.Array) bool { return a.GPU() != nil }); i >= 0 && l.request == nil {
		return inputs[i].GPU()
	}
	if l.device.Info().Host {
		return l.device
	}
	if _, judged := g.onCPU[l]; !judged { // in a clone, where no result stays
		var alone region
		alone.add(o, func(int) bool { return true }, true)
		g.onCPU[l] = alone.prefersCPU()
	}
	if g.onCPU[l] {
		return cpu.Open()
	}
	return l.device
}

// region is layers between which tensors need no copy, and which "auto" so keeps on one device.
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
func (r *region) add(o *nodeOp, uploads func(input int) bool, downloads bool) {
	l, work := o.layer, o.step.work
	// The estimate depends on the thread count, which a deterministic layer must not.
	r.pinned = r.pinned || !l.auto || l.request != nil && l.request.Deterministic
	for i, shape := range append(slices.Clone(o.step.inputs), o.step.result) {
		bytes := shape.TotalSize() * l.typ.Size()
		work.Bytes += bytes
		if isResult := i == len(o.sources); isResult && downloads || !isResult && uploads(i) {
			r.gpu += engine.CopySeconds(bytes)
		}
	}
	r.cpu += work.Seconds(cpu.Open())
	r.gpu += work.Seconds(l.device)
}

func (r *region) prefersCPU() bool { return !r.pinned && r.cpu < r.gpu }

// onCPU tells, for each layer that has a GPU, whether its region is better off without.
func (w *wiring) onCPU() map[*layerSpec]bool {
	var ops gorgonia.Nodes
	regions := map[*layerSpec]*region{}
	for _, n := range w.nodes {
		if o, ok := n.Op().(*nodeOp); ok && w.ours[n] && !hasNoGPU(n) {
			ops = append(ops, n)
			w.join(regions, entry(regions, o.layer), w.inputs[n])
		}
	}

	type upload struct {
		layer *layerSpec
		of    *gorgonia.Node
	}
	counted := map[upload]bool{}
	for _, n := range ops {
		o := n.Op().(*nodeOp)
		regions[o.layer].root().add(o, func(i int) bool {
			u := upload{o.layer, w.inputs[n][i]}
			first := !counted[u]
			counted[u] = true
			return first && (!w.stays[u.of] || hasNoGPU(u.of))
		}, !w.stays[n] || slices.ContainsFunc(w.readers[n], hasNoGPU))
	}

	onCPU := map[*layerSpec]bool{}
	for l, r := range regions {
		onCPU[l] = r.root().prefersCPU()
	}
	return onCPU
}

func hasNoGPU(n *gorgonia.Node) bool {
	o, ok := n.Op().(*nodeOp)
	return ok && o.layer.device.Info().Host
}

// join merges a region with those whose results it reads in place.
func (w *wiring) join(regions map[*layerSpec]*region, r *region, inputs gorgonia.Nodes) {
	for _, input := range inputs {
		o, isOp := input.Op().(*nodeOp)
		switch {
		case !w.stays[input] || hasNoGPU(input):
		case !isOp:
			w.join(regions, r, w.inputs[input])
		case regions[o.layer].root() != r.root():
			r.root().merged = regions[o.layer].root()
		}
	}
}
