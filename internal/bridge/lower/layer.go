package lower

import (
	"cmp"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// layer inlines one of our own ops.
func (g *Graph) layer(o *bridge.Op, nodes gorgonia.Nodes) (*ir.Value, error) {
	l := o.Layer
	var inputs []*ir.Value
	for i, n := range nodes {
		if g.Dense(n) == nil {
			return nil, errors.Errorf("input %d, %q, does not have its declared shape %v", i+1, n.Name(), n.Shape())
		}
		inputs = append(inputs, g.Dense(n))
	}
	training := !l.HasMode || g.training(l.Training)
	body, state := o.Function.Body(training), g.saved[l]

	running := l.Running
	if donor, ok := g.config.Donors[o].(*bridge.Op); ok {
		running = donor.Layer.Running
	}
	if o.IsOutput() && body.State != nil {
		state = g.statistics(l.Type, running.Shape(), running.CopyTo)
	}
	inlined := g.inline(l.Layer, l, body, state, inputs...)
	if o.IsOutput() {
		g.saved[l] = inlined.Saved
		if running != nil && training {
			tracking := nn.Tracking{Of: l.Running, Into: running}
			g.Tracked = append(g.Tracked, Tracked{Batch: inlined.Saved, Running: tracking})
		}
	}
	if l.Options != nil {
		g.Layers[g.config.optionsOf(l, l.Options)] = l
	}
	return inlined.Result, nil
}

// classes converts a variable's indices straight into our memory, which spares the two copies around a Do.
func (g *Graph) classes(o *bridge.Classes, variable *gorgonia.Node) *ir.Value {
	do := func(_, outputs []driver.Buffer) error {
		if variable.Value() == nil {
			return errors.Wrapf(ErrUnbound, "its input %q", variable.Name())
		}
		return o.Convert(variable.Value(), outputs[0])
	}
	return g.Step(&engine.Host{Name: o.String(), Do: do}, o.Result, o.Shape)
}

// inline builds a body of a layer with the machine's settings. The owner tells the layer from others.
func (g *Graph) inline(l *nn.Layer, owner any, body nn.Body, state *ir.Value, inputs ...*ir.Value) nn.Body {
	return body.Inline(g.Graph, state, inputs, func(old *ir.Value, inputs []*ir.Value) *ir.Value {
		if old.Kind == ir.Random {
			return g.Random(g.config.key(owner), old.Type, old.Shape)
		}
		switch work := old.Work.(type) {
		case engine.Convolution:
			return g.convolve(owner, work.Problem, l.Options, inputs...)
		case engine.Product:
			return g.Step(g.config.product(work), old.Type, old.Shape, inputs...)
		}
		return nil
	})
}

// convolve is ir.Convolve with the machine's settings, where a layer's own options, which may be nil, do not set them.
func (g *Graph) convolve(owner any, p conv.Problem, own *engine.Options, inputs ...*ir.Value) *ir.Value {
	options := g.config.optionsOf(owner, own)
	if p.Type == conv.Float32 && !options.OwnPrecision {
		p.Precision = g.config.Precision
	}
	return ir.Convolve(engine.Convolution{Problem: p, Options: options}, inputs...)
}

// matMul is ir.MatMul with the machine's settings.
func (g *Graph) matMul(a, b *ir.Value) *ir.Value {
	plain := ir.MatMul(a, b)
	return g.Step(g.config.product(plain.Work.(engine.Product)), plain.Type, plain.Shape, plain.Inputs...)
}

func (c *Config) product(p engine.Product) engine.Product {
	p.Options = c.optionsOf(nil, nil)
	if p.Geometry.Type == conv.Float32 {
		p.Geometry.Precision = c.Precision
	}
	return p
}

// optionsOf gives the same pointer for an owner at every lowering, so that its plans are kept.
func (c *Config) optionsOf(owner any, own *engine.Options) *engine.Options {
	if c.options == nil {
		c.options = map[any]*engine.Options{}
	}
	if c.options[owner] == nil {
		options := new(engine.Options)
		if own != nil {
			*options = *own
		}
		options.Request.Mode = cmp.Or(options.Request.Mode, c.Request.Mode)
		options.Request.Deterministic = options.Request.Deterministic || c.Request.Deterministic
		c.options[owner] = options
	}
	return c.options[owner]
}
