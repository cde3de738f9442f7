package bridge

import (
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/nn"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// resident is the Source of a node's result that is still on a GPU.
type resident struct {
	array *engine.Array
	node  int64
	state *graphState
	layer *Layer
}

// asResident returns nil for any other value.
func asResident(value any) *resident {
	lazy, _ := value.(*Lazy)
	if lazy == nil {
		return nil
	}
	r, _ := lazy.source.(*resident)
	return r
}

// value returns an array as a node's value.
func (g *graphState) value(a *engine.Array, node int64, l *Layer, shape tensor.Shape) gorgonia.Value {
	switch {
	case len(shape) == 0:
		return Scalar(l.Type, a.HostMemory())
	case a.GPU() == nil:
		return Dense(l.Type, a.HostMemory(), shape)
	}
	dense := Dense(l.Type, a.HostMemory(), shape, tensor.WithEngine(summingEngine{}))
	return NewLazy(dense, &resident{a, node, g, l})
}

func (r *resident) Download() error {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	_, err := r.array.Host()
	return err
}

func (r *resident) String() string { return "a " + r.layer.Name + " node" }

// summingEngine adds two residents on their GPU. Gorgonia adds the gradients of a node
// with two readers itself, which would otherwise bring a residual network to the host.
type summingEngine struct{ tensor.StdEng }

func (e summingEngine) Add(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	options := tensor.ParseFuncOpts(opts...)
	inPlace := !options.Safe() || options.Reuse() == a
	left, right := asResident(a), asResident(b)
	if left != nil && right != nil && options.Incr() == nil && (inPlace || options.Reuse() == nil) {
		sum, err := left.state.sum(left, right, a.Shape())
		if lazy, ok := sum.(*Lazy); ok && inPlace {
			*a.(*Lazy) = *lazy
			return a, nil
		}
		if sum != nil || err != nil {
			return sum, err
		}
	}

	// The operands go on as plain tensors, as one that is overwritten must leave the GPU for good.
	operands := [...]tensor.Tensor{a, b}
	for i, operand := range operands {
		if lazy, ok := operand.(*Lazy); ok {
			var err error
			if operands[i], err = lazy.Download(); err != nil {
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
func (g *graphState) sum(left, right *resident, shape tensor.Shape) (tensor.Tensor, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	sum := g.sums[[2]int64{left.node, right.node}]
	gpu := left.array.GPU()
	if sum == nil || right.state != g || gpu == nil || gpu != right.array.GPU() {
		return nil, nil
	}
	if sum.layer == nil {
		sum.layer = &Layer{Layer: nn.Add(left.layer.Type, shape), Auto: left.layer.Auto}
	}
	layer, result := g.layer(sum.layer), g.result(resultKey{part: sum.node}, nil)
	layer.device = gpu
	if err := layer.run(layer.Output, []*engine.Array{left.array, right.array}, result, 0); err != nil {
		return nil, err
	}
	return g.value(result, sum.node, sum.layer, shape).(tensor.Tensor), nil
}

// residentSum is a node of gorgonia.Add whose operands and result all remain on the GPU.
type residentSum struct {
	node  int64
	layer *Layer // made at its first run
}
