// Package bridge holds what findconv knows of Gorgonia's habits. It makes layers into
// ops that run on Gorgonia's machines, and reads and makes Gorgonia's values.
package bridge

import (
	"sync/atomic"

	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/nn"
	"gorgonia.org/gorgonia"
)

// Layer is one checked call of a constructor, shared by its node, its gradients' nodes and their clones.
type Layer struct {
	*nn.Layer
	// Identity is equal for layers of one name that Gorgonia may merge, and empty for one that it may not.
	Identity string

	Device driver.Device
	Auto   bool // whether the CPU may be chosen instead, or be fallen back to

	// differentiated is set once a gradient will need the layer's inputs, or what its output saves.
	differentiated atomic.Bool
}

// NewLayer returns a layer on the device with a name. The empty name stands for FINDCONV_DEVICE.
func NewLayer(l *nn.Layer, device string) (*Layer, error) {
	opened, err := devices.Open(device)
	return &Layer{Layer: l, Device: opened, Auto: devices.IsAuto(device)}, err
}

// AddTo adds the node for the layer's output to a graph.
func (l *Layer) AddTo(g *gorgonia.ExprGraph, inputs ...*gorgonia.Node) (*gorgonia.Node, error) {
	o := &Op{Layer: l, Function: l.Output}
	return o.apply(inputs, stateInput(g, Dtype(l.Type)))
}
