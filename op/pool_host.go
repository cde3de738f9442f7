package op

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/layer"
)

// hostPool does the 2D max pooling that the devices' kernels do not: windows of nothing
// but padding, and those of over layer.MaxWindow elements. It saves, for each output,
// the index of the input that it came from.
type hostPool[T conv.Float] struct {
	layer.Problem
	empty T // the result of a window of padding: as in Gorgonia, the least finite number
}

// noSource is saved for a window of padding.
const noSource = math.MaxUint64

func hostPoolRuns(p layer.Problem) (forward, backward runFunc) {
	if p.Type == conv.Float32 {
		pool := hostPool[float32]{p, -math.MaxFloat32}
		return pool.forward, pool.backward
	}
	pool := hostPool[float64]{p, -math.MaxFloat64}
	return pool.forward, pool.backward
}

func (p hostPool[T]) forward(c *engine.Call, state *layerState, inputs arrays, result *engine.Array) {
	x := driver.Elements[T](c.Download(inputs[0]))
	if len(x) == 0 {
		return
	}
	outputs := p.N * p.C * p.Out.Volume()
	y := driver.Elements[T](result.Overwrite(outputs * p.Type.Size()))
	sources := driver.Elements[uint64](state.saved.Overwrite(outputs * 8))
	for o := range y {
		y[o], sources[o] = p.greatest(x, o)
	}
}

// greatest returns the first NaN in an output's window, or else the first of the greatest.
func (p hostPool[T]) greatest(x []T, output int) (best T, source uint64) {
	plane := output / p.Out.Volume()
	top, bottom := p.clip(1, output/p.Out[2]%p.Out[1])
	left, right := p.clip(2, output%p.Out[2])
	best, source = p.empty, noSource
	for h := top; h < bottom; h++ {
		row := (plane*p.In[1] + h) * p.In[2]
		for i := row + left; i < row+right; i++ {
			if source == noSource || !(x[i] <= best) && !math.IsNaN(float64(best)) {
				best, source = x[i], uint64(i)
			}
		}
	}
	return best, source
}

// clip returns the part of a window that is inside the input.
func (p hostPool[T]) clip(axis, output int) (start, end int) {
	start = output*p.Stride[axis] - p.Pad[axis]
	return max(start, 0), min(start+p.Window[axis], p.In[axis])
}

func (p hostPool[T]) backward(c *engine.Call, state *layerState, inputs arrays, result *engine.Array) {
	dy := driver.Elements[T](c.Download(inputs[0]))
	sources := driver.Elements[uint64](c.Download(&state.saved))
	if len(sources) == 0 {
		return
	}
	dx := driver.Elements[T](result.Overwrite(p.Len() * p.Type.Size()))
	clear(dx)
	for o, source := range sources {
		if source != noSource {
			dx[source] += dy[o]
		}
	}
}
