package op

import (
	"math"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/driver"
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
	node  int64
	state *graphState
	layer *layerSpec
}

// value returns an array as a node's value.
func (g *graphState) value(a *engine.Array, node int64, l *layerSpec, shape tensor.Shape) gorgonia.Value {
	if a.GPU() == nil {
		return valuesOf(l.typ).dense(a.HostMemory(), shape)
	}
	return &resident{valuesOf(l.typ).dense(a.HostMemory(), shape, tensor.WithEngine(summingEngine{})), a, node, g, l}
}

// download returns the tensor with the last run's elements.
func (r *resident) download() (*tensor.Dense, error) {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	_, err := r.array.Host()
	return r.DenseTensor.(*tensor.Dense), err
}

// host is download for a tensor's methods, which cannot fail: elements that were lost
// with their GPU become NaN, with a warning.
func (r *resident) host() *tensor.Dense {
	dense, err := r.download()
	if err != nil {
		config.Log().Warn("findconv: the value of a "+r.layer.name+" node is now NaN", "error", err.Error())
		for i := range dense.Size() {
			valuesOf(r.layer.typ).set(driver.HostBuffer(dense.Raw), i, math.NaN())
		}
	}
	return dense
}

// summingEngine adds two residents on their GPU. Gorgonia adds the gradients of a node
// with two readers itself, which would otherwise bring a residual network to the host.
type summingEngine struct{ tensor.StdEng }

func (e summingEngine) Add(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	options := tensor.ParseFuncOpts(opts...)
	inPlace := !options.Safe() || options.Reuse() == a
	left, isLeft := a.(*resident)
	right, isRight := b.(*resident)
	if isLeft && isRight && options.Incr() == nil && (inPlace || options.Reuse() == nil) {
		sum, err := left.state.sum(left, right)
		if r, ok := sum.(*resident); ok && inPlace {
			*left = *r
			return left, nil
		}
		if sum != nil || err != nil {
			return sum, err
		}
	}

	// The operands go on as plain tensors, as one that is overwritten must leave the GPU for good.
	operands := [...]tensor.Tensor{a, b}
	for i, operand := range operands {
		if r, ok := operand.(*resident); ok {
			var err error
			if operands[i], err = r.download(); err != nil {
				return nil, err
			}
		}
	}
	if inPlace {
		opts = []tensor.FuncOpt{tensor.UseUnsafe()}
	}
	return e.StdEng.Add(operands[0], operands[1], opts...)
}

// sum computes one of the graph's own sums on the GPU. For any other it returns nothing.
// It adds into memory of its own, so that it can be tried again if the GPU fails.
func (g *graphState) sum(left, right *resident) (tensor.Tensor, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	node, ok := g.sums[[2]int64{left.node, right.node}]
	gpu := left.array.GPU()
	if !ok || right.state != g || gpu == nil || gpu != right.array.GPU() {
		return nil, nil
	}
	l, result := left.layer, g.result(resultKey{part: node}, nil)
	err := g.layer(l).Run(gpu, func(c *engine.Call) {
		c.Layer(flat(layer.Add, l.typ, left.Shape()), arrays{left.array, right.array}, result)
	})
	if err != nil {
		return nil, err
	}
	return g.value(result, node, l, left.Shape()).(tensor.Tensor), nil
}
