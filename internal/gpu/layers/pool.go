package layers

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/layer"
)

// cellsPerThread spreads the cost of readying the divisions.
const cellsPerThread = 4

type poolArgs struct {
	_                                   operands
	blocks, count                       int64
	cells, in, out, window, stride, pad [3]int64
	narrow                              int64
}

func poolLaunches(p layer.Problem, t kernel.Target) []launch {
	cells, padded := p.Out, p.N*p.C
	for axis := range cells {
		// Along an axis with one window, a stride past the input changes nothing.
		p.Stride[axis] = min(p.Stride[axis], max(p.In[axis]+p.Pad[axis], p.Window[axis]))
		if p.Kind == layer.MaxPoolGradient {
			cells[axis] = conv.CeilDiv(p.In[axis]+p.Pad[axis], p.Stride[axis])
		}
		padded = min(padded, narrowLimit) * min(p.In[axis]+p.Pad[axis]+max(p.Window[axis], p.Stride[axis]), narrowLimit)
	}
	wide := func(a conv.Axes) [3]int64 { return [3]int64{int64(a[0]), int64(a[1]), int64(a[2])} }
	count := p.N * p.C * cells.Volume()
	args := poolArgs{
		blocks: gridFor(conv.CeilDiv(count, cellsPerThread*threads), t), count: int64(count),
		cells: wide(cells), in: wide(p.In), out: wide(p.Out), window: wide(p.Window), stride: wide(p.Stride), pad: wide(p.Pad),
	}
	if padded < narrowLimit {
		args.narrow = 1
	}
	return []launch{{args.blocks, kernel.Args(&args)}}
}
