package window

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/window"
)

// cellsPerThread spreads the cost of readying the divisions.
const cellsPerThread = 4

// poolArgs mirrors PoolArgs.
type poolArgs struct {
	inputs, outputs                               [2]uint64
	blocks, count                                 int64
	cells, in, out, window, stride, dilation, pad [3]int64
	narrow                                        int64
}

func newPoolArgs(p window.Problem, t kernel.Target) poolArgs {
	cells, padded := p.Out, p.N*p.C
	for axis := range cells {
		// Along an axis with one window, a stride past the input changes nothing.
		p.Stride[axis] = min(p.Stride[axis], max(p.In[axis]+p.Pad[axis], p.Window[axis]))
		p.Dilation[axis] = min(p.Dilation[axis], p.Extent(axis)) // as does that of a window of one element
		if p.Kind == window.MaxPoolGradient {
			cells[axis] = conv.CeilDiv(p.In[axis]+p.Pad[axis], p.Stride[axis])
		}
		reach := p.In[axis] + p.Pad[axis] + max(p.Extent(axis), p.Stride[axis])
		padded = min(padded, narrowLimit) * min(reach, narrowLimit)
	}
	wide := func(a conv.Axes) [3]int64 { return [3]int64{int64(a[0]), int64(a[1]), int64(a[2])} }
	count := p.N * p.C * cells.Volume()
	blocks := min(conv.CeilDiv(count, cellsPerThread*threads), blocksPerUnit*max(t.ComputeUnits, 1))
	args := poolArgs{
		blocks: int64(blocks), count: int64(count), cells: wide(cells),
		in: wide(p.In), out: wide(p.Out),
		window: wide(p.Window), stride: wide(p.Stride), dilation: wide(p.Dilation), pad: wide(p.Pad),
	}
	if padded < narrowLimit {
		args.narrow = 1
	}
	return args
}
