package gpu

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/gpu/layers"
	"github.com/findconv/findconv/internal/layer"
	"github.com/pkg/errors"
)

// Layers implements driver.Device. No search ever verifies a layer's kernel, so each is
// checked against the reference before a process first uses it.
func (d *Device) Layers() driver.Layers { return checkedLayers{layers.New(d), d} }

type checkedLayers struct {
	driver.Layers
	device *Device
}

type layerKernel struct {
	kind    layer.Kind
	element conv.Type
}

func (l checkedLayers) Prepare(p layer.Problem) (driver.LayerPlan, error) {
	plan, err := l.Layers.Prepare(p)
	if err != nil {
		return nil, err
	}
	k := layerKernel{p.Kind, p.Type}
	_, err = l.device.checked.get(k, func() (struct{}, error) {
		return struct{}{}, conformance.CheckLayer(unchecked{l.device}, k.trial())
	})
	if err != nil {
		return nil, errors.Wrapf(err, "checking the kernel for %v", p.Kind)
	}
	return plan, nil
}

// trial returns the kernel's largest conformance problem that takes no time to speak of.
func (k layerKernel) trial() (trial layer.Problem) {
	const mostElements = 4096
	for _, p := range conformance.LayerProblems(conformance.Options{Type: k.element}) {
		if p.Kind == k.kind && p.Len() <= mostElements && p.Len() > trial.Len() {
			trial = p
		}
	}
	return trial
}

type unchecked struct{ *Device }

func (u unchecked) Layers() driver.Layers { return layers.New(u.Device) }
