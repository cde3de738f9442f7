package op

import (
	"math"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/layer"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// resident is the value of a node whose result is still on a GPU. It is a tensor
// that downloads when anything but our ops looks at its elements.
//
// It cannot be a *tensor.Dense with our engine, since machines reset those engines.
// It embeds an interface, not a *tensor.Dense, so that it has no method that reads
// the host's memory unless resident_methods.go has made that download.
type resident struct {
	tensor.DenseTensor // over the array's memory on the host, with a summingEngine

	array *engine.Array
	state *graphState
	layer *layerSpec
}

// value returns an array as a node's value.
func (g *graphState) value(a *engine.Array, l *layerSpec, shape tensor.Shape) gorgonia.Value {
	if a.GPU() == nil {
		return valuesOf(l.typ).dense(a.HostMemory(), shape)
	}
	return &resident{valuesOf(l.typ).dense(a.HostMemory(), shape, tensor.WithEngine(summingEngine{})), a, g, l}
}

// host returns the tensor with the last run's elements. A tensor's methods cannot
// fail, so elements that were lost with their GPU become NaN, with a warning.
func (r *resident) host() *tensor.Dense {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	dense := r.DenseTensor.(*tensor.Dense)
	if _, err := r.array.Host(); err != nil {
		config.Log().Warn("findconv: the value of a "+r.layer.name+" node is now NaN", "error", err.Error())
		nan := [...]any{conv.Float32: float32(math.NaN()), conv.Float64: math.NaN()}[r.layer.typ]
		_ = dense.Memset(nan) // fails only for another type
	}
	return dense
}

// summingEngine adds two residents on their GPU. Gorgonia adds the gradients of a node
// with two readers itself, which would otherwise bring a residual network to the host.
type summingEngine struct{ tensor.StdEng }

func (e summingEngine) Add(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	options := tensor.ParseFuncOpts(opts...)
	left, isLeft := a.(*resident)
	right, isRight := b.(*resident)
	inPlace := !options.Safe() || options.Reuse() == a
	if !isLeft || !isRight || left.state != right.state || left.Dtype() != right.Dtype() || !left.Shape().Eq(right.Shape()) ||
		options.Incr() != nil || options.Reuse() != nil && !inPlace || !left.state.areOnOneGPU(left.array, right.array) {
		return e.addOnHost(a, b, inPlace, opts)
	}

	sum, err := left.state.sum(left, right)
	if r, ok := sum.(*resident); ok && inPlace {
		*left = *r
		return left, nil
	}
	return sum, err
}

// addOnHost hands on plain tensors, as an operand that is overwritten must leave the GPU for good.
func (e summingEngine) addOnHost(a, b tensor.Tensor, inPlace bool, opts []tensor.FuncOpt) (tensor.Tensor, error) {
	operands := [...]tensor.Tensor{a, b}
	for i, operand := range operands {
		if r, ok := operand.(*resident); ok {
			if err := r.download(); err != nil {
				return nil, err
			}
			operands[i] = r.host()
		}
	}
	if inPlace {
		opts = []tensor.FuncOpt{tensor.UseUnsafe()}
	}
	return e.StdEng.Add(operands[0], operands[1], opts...)
}

func (r *resident) download() error {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	_, err := r.array.Host()
	return err
}

func (g *graphState) areOnOneGPU(a, b *engine.Array) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return a.GPU() != nil && a.GPU() == b.GPU()
}

// sum adds into memory of its own, so that it can be tried again if the GPU fails.
func (g *graphState) sum(left, right *resident) (tensor.Tensor, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	l, result := left.layer, entry(g.results, resultKey{left: left.array, right: right.array})
	err := g.layer(l).Run(g.layer(l).device, func(c *engine.Call) {
		c.Layer(flat(layer.Add, l.typ, left.Shape()), arrays{left.array, right.array}, result)
	})
	if err != nil {
		return nil, err
	}
	return g.value(result, l, left.Shape()).(tensor.Tensor), nil
}
