package lower

import (
	"bytes"
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Gorgonia's norms have no scale or bias. Those are nodes of their own.

func groupNorm(_ *Graph, n *gorgonia.Node, x *ir.Value) standIn {
	groups, epsilon := setting[int](n, "numGroups"), setting[float64](n, "epsilon")
	rows := []int{x.Shape[0] * groups, x.Shape[1] / groups * ir.Size(x.Shape[2:])}
	return standIn{Layer: nn.NewLayer("GroupNorm", x.Type, [][]int{rows}, func(in ...*ir.Value) *ir.Value {
		deviation := in[0].Reduce(expr.Variance, 1).Plus(epsilon).Map(expr.Sqrt)
		return in[0].Sub(in[0].Reduce(expr.Mean, 1)).Div(deviation)
	})}
}

// batchNormOp returns the op of a batch norm's node or of its gradient's, and nil for any other node.
func batchNormOp(n *gorgonia.Node) *gorgonia.BatchNormOp {
	if is(n, "*gorgonia.batchnormDiffOp") {
		if o, ok := bridge.Field[*gorgonia.BatchNormOp](n.Op(), "BatchNormOp"); ok {
			return *o
		}
	}
	o, _ := n.Op().(*gorgonia.BatchNormOp)
	return o
}

func batchNorm(g *Graph, n *gorgonia.Node, x *ir.Value) standIn {
	o, training := batchNormOp(n), field[bool](n, "training")
	momentum, channels := setting[float64](n, "momentum"), x.Shape[1]
	holder := o
	if donor, ok := g.config.Donors[o].(*gorgonia.BatchNormOp); ok {
		holder = donor
	}
	running := runningOf(holder, x.Type, channels)

	s := standIn{Layer: nn.BatchNorm(x.Type, [][]int{x.Shape}, momentum, setting[float64](n, "epsilon"))}
	if g.training(func() bool { return *training }) {
		update := func(batch *engine.Array) error { return running.update(batch, momentum, x.Size()/channels) }
		s.track = func(batch *ir.Value) { g.Tracked = append(g.Tracked, Tracked{Batch: batch, Update: update}) }
		return s
	}
	if g.saved[o] == nil {
		g.saved[o] = g.statistics(x.Type, s.Running.Shape(), running.copyTo)
	}
	s.evaluating, s.state = true, g.saved[o]
	return s
}

// running is the memory of the tensors in which one of Gorgonia's batch norms keeps its running statistics.
type running struct {
	t              conv.Type
	mean, variance driver.Buffer
}

// runningLock guards them all, since clones of a graph share their ops.
var runningLock sync.Mutex

func runningOf(o *gorgonia.BatchNormOp, t conv.Type, channels int) running {
	memory := func(of tensor.Tensor) driver.Buffer {
		if t == conv.Float32 {
			return driver.HostBuffer(of.(*tensor.Dense).Float32s())
		}
		return driver.HostBuffer(of.(*tensor.Dense).Float64s())
	}
	mean, variance := o.Stats()
	if mean.Dtype() != bridge.Dtype(t) || mean.Size() != channels {
		panic("the running statistics do not fit the input")
	}
	return running{t, memory(mean), memory(variance)}
}

func (r running) copyTo(a *engine.Array) (changed bool, err error) {
	runningLock.Lock()
	defer runningLock.Unlock()
	mean, variance := driver.Elements[byte](r.mean), driver.Elements[byte](r.variance)
	if rest, ok := bytes.CutPrefix(driver.Elements[byte](a.HostMemory()), mean); ok && bytes.Equal(rest, variance) {
		return false, nil
	}
	both := driver.Elements[byte](a.Overwrite(len(mean) + len(variance)))
	copy(both[copy(both, mean):], variance)
	return true, nil
}

// update moves the statistics towards those of a batch with a count of elements in each channel.
func (r running) update(batch *engine.Array, momentum float64, count int) error {
	stats, err := batch.Host()
	if err != nil {
		return err
	}
	runningLock.Lock()
	defer runningLock.Unlock()
	// The op starts with zeros, and leaves it to Gorgonia's machines to set the variances to 1.
	isNew := isZero(r.mean) && isZero(r.variance)
	channels, unbiased := r.mean.Size()/r.t.Size(), float64(count)/float64(max(count-1, 1))
	for c := range channels {
		mean, variance := r.mean.At(r.t, c), r.variance.At(r.t, c)
		if isNew {
			variance = 1
		}
		r.mean.Set(r.t, c, (1-momentum)*mean+momentum*stats.At(r.t, c))
		r.variance.Set(r.t, c, (1-momentum)*variance+momentum*unbiased*stats.At(r.t, channels+c))
	}
	return nil
}

func isZero(memory driver.Buffer) bool { return slices.Max(driver.Elements[byte](memory)) == 0 }
