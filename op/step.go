package op

import (
	"sync/atomic"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/layer"
	"gorgonia.org/tensor"
)

// layerSpec is one checked call of a constructor, shared by its node, its gradients'
// nodes and their clones. It refers to no node: see graphState.
type layerSpec struct {
	name string
	typ  conv.Type
	// identity is equal for layers that Gorgonia may merge, and empty for one that it may not.
	identity string

	device driver.Device
	auto   bool // whether we may choose the CPU instead, or fall back to it
	// request holds a convolution's options. A layer without one runs where its input is.
	request *find.Request

	// setMode and resetStats are nil for a layer that has no mode, or no running statistics.
	setMode    func(training bool)
	resetStats func() error

	// differentiated is set once a gradient will need what the output's step saves.
	differentiated atomic.Bool
}

func newLayerSpec(name string, t conv.Type, device string) (*layerSpec, error) {
	opened, err := devices.Open(device)
	return &layerSpec{name: name, typ: t, device: opened, auto: devices.IsAuto(device)}, err
}

func (l *layerSpec) dtype() tensor.Dtype { return valuesOf(l.typ).dtype() }

// step is one computation of a layer or of its derivatives. Derivatives are made of
// steps too, which is what gives gradients of gradients.
type step struct {
	name   string // after the layer's, unless it gives the layer's output
	inputs []tensor.Shape
	result tensor.Shape
	work   engine.Work // beyond reading the inputs and writing the result

	// run may be called again, on another device, if it fails. Then comes done, once.
	run  runFunc
	done func(state *layerState)
	// gradients returns those of the inputs, given that of the result. It may be nil.
	gradients func(apply applier, inputs []term, grad term) []term
}

type (
	arrays = []*engine.Array
	shapes = []tensor.Shape

	runFunc = func(c *engine.Call, state *layerState, inputs arrays, result *engine.Array)

	// term is a node when gradients are built, and an array when they are run at once.
	term any
	// applier adds a step to the graph, or runs it.
	applier func(s *step, inputs ...term) term
)

// flat returns a problem over a tensor's elements, whatever its shape.
func flat(kind layer.Kind, t conv.Type, shape tensor.Shape) layer.Problem {
	return layer.Problem{Kind: kind, Type: t, N: 1, C: 1, In: conv.Axes{1, 1, shape.TotalSize()}}
}

// byChannel returns a problem over a tensor of shape [N, C, ...].
func byChannel(kind layer.Kind, t conv.Type, shape tensor.Shape) layer.Problem {
	return layer.Problem{Kind: kind, Type: t, N: shape[0], C: shape[1], In: conv.Axes{1, 1, shape.TotalSize() / shape[0] / shape[1]}}
}

// maskStep scales a gradient by the mask and factors that the layer's output saved.
// It is its own transpose.
func maskStep(t conv.Type, shape tensor.Shape) *step {
	s := &step{name: "masked gradient", inputs: shapes{shape}, result: shape}
	s.run = func(c *engine.Call, state *layerState, inputs arrays, result *engine.Array) {
		p := flat(layer.Select, t, shape)
		p.Factor, p.Otherwise = state.ifSet, state.ifClear
		c.Layer(p, arrays{inputs[0], &state.saved}, result)
	}
	s.gradients = func(apply applier, _ []term, grad term) []term { return []term{apply(s, grad)} }
	return s
}

// sumStep sums each of a problem's channels, times its Factor. Its transpose spreads them.
func sumStep(name string, p layer.Problem, whole, channels tensor.Shape) *step {
	half := func(name string, kind layer.Kind, from, to tensor.Shape) *step {
		p := p
		p.Kind = kind
		run := func(c *engine.Call, _ *layerState, inputs arrays, result *engine.Array) { c.Layer(p, inputs, result) }
		return &step{name: name, inputs: shapes{from}, result: to, run: run}
	}
	sum, spread := half(name, layer.Sum, whole, channels), half("spread", layer.Spread, channels, whole)
	sum.gradients = func(apply applier, _ []term, grad term) []term { return []term{apply(spread, grad)} }
	spread.gradients = func(apply applier, _ []term, grad term) []term { return []term{apply(sum, grad)} }
	return sum
}
