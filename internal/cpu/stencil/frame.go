package stencil

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/cost"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
)

// Frame is the box of an image tensor that a slab of cells needs.
type Frame struct {
	Size   conv.Axes // of the tensor's images
	Images int
	Extent conv.Axes
	// Point i of the frame of cell c is point c·step + shift + i·skip of the image.
	Step, Shift, Skip conv.Axes
	// ChannelsLast says that a pixel's channels are adjacent in the tensor, which rules out LaneMap.Across.
	ChannelsLast bool
}

// SourceFrame covers all that the taps reach, leaving out the rows and planes between.
func (s *Stencil) SourceFrame(b grid.Slab) Frame {
	f := Frame{Size: s.Source, Images: b.Images, Step: s.Step, Skip: grid.Ones, ChannelsLast: s.ChannelsLast}
	for axis, taps := range s.AxisTaps {
		lo, hi := taps[0].Shift, taps[len(taps)-1].Shift
		f.Shift[axis] = min(lo, hi)
		if axis < 2 {
			f.Skip[axis] = s.Step[axis]
			for i := 1; i < len(taps) && f.Skip[axis] > 1; i++ {
				f.Skip[axis] = conv.GCD(f.Skip[axis], taps[i].Shift-lo)
			}
		}
		f.Extent[axis] = ((b.Extent[axis]-1)*s.Step[axis]+max(lo, hi)-min(lo, hi))/f.Skip[axis] + 1
	}
	return f
}

// ResultFrame covers every phase of the cells.
func (s *Stencil) ResultFrame(b grid.Slab) Frame {
	return Frame{
		Size: s.Result, Images: b.Images, Extent: grid.Scaled(b.Extent, s.Phases), Step: s.Phases, Skip: grid.Ones,
		ChannelsLast: s.ChannelsLast,
	}
}

// Points returns the frame's points, or too many for any tile if they would overflow.
func (f Frame) Points() int {
	return int(min(grid.Times(f.Images, f.Extent[0], f.Extent[1], f.Extent[2]), cost.MaxTileBytes))
}

// Pitch returns the distances in a window of the frame that holds a vector at each point.
func (f Frame) Pitch(lanes int) conv.Axes {
	return conv.Axes{f.Extent[1] * f.Extent[2] * lanes, f.Extent[2] * lanes, lanes}
}

// held returns the most points of an image that the frame holds.
func (f Frame) held() (extent conv.Axes) {
	for axis := range extent {
		extent[axis] = min(f.Extent[axis], conv.CeilDiv(f.Size[axis], f.Skip[axis]))
	}
	return extent
}

// runs returns how a box of points falls into runs that are contiguous in the image.
func (f *Frame) runs(extent conv.Axes) (count conv.Axes, length int) {
	count, length = conv.Axes{extent[0], extent[1], 1}, extent[2]
	for axis := 1; axis >= 0 && extent[axis+1] == f.Size[axis+1] && f.Skip[axis] == 1; axis-- {
		count[axis], length = 1, length*extent[axis]
	}
	return count, length
}

// FrameCycles is the time to move one vector of channels between a tensor and a window, in the cache.
func FrameCycles[T conv.Float](k *simd.Kernels[T], f Frame) float64 {
	if f.ChannelsLast {
		plane := cost.CopyCycles(k, 1, f.held()[1]*f.held()[2]*k.Lanes)
		return grid.Times(f.Images, f.held()[0])*plane + float64(f.Points())
	}
	count, length := f.runs(f.held())
	scalar := 0.0
	if length < k.Lanes {
		scalar = grid.Times(length, k.Lanes) * cost.CyclesPerScalar / 2 // a short run is scattered without vectors
	}
	transposing := cost.TransposeCycles(k, f.Images*count.Volume(), conv.RoundUp(length, max(k.Lanes/2, 1)))
	return transposing + float64(f.Points()) + grid.Times(f.Images, count.Volume())*scalar
}

// PlaneCycles is the time to copy one channel to a planar window, in the cache.
func PlaneCycles[T conv.Float](k *simd.Kernels[T], f Frame) float64 {
	held := f.held()
	return grid.Times(f.Images, held[0]) * cost.CopyCycles(k, held[1], held[2])
}

// FrameBytes is the traffic of one channel.
func FrameBytes[T conv.Float](f Frame) float64 {
	if f.ChannelsLast { // whose runs many channels share
		return grid.Times(f.Images, cost.BytesOf[T](f.held().Volume()))
	}
	count, length := f.runs(f.held())
	return cost.RunBytes[T](grid.Times(f.Images, count.Volume()), length)
}
