package layers

import (
	"sync"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/parallel"
)

// scratch is a thread's memory. What assembly is given cannot live on the stack.
type scratch[T conv.Float] struct {
	terms       [3][denseTileChannels]T
	zeros       [denseTileChannels]T
	correlation simd.Correlation[T]
	taps        []simd.Tap
}

// scratches has a pool for each conv.Type.
var scratches = [...]sync.Pool{
	conv.Float32: {New: func() any { return new(scratch[float32]) }},
	conv.Float64: {New: func() any { return new(scratch[float64]) }},
}

// withScratch is parallel.For, with scratch memory for each thread.
func withScratch[T conv.Float](limit parallel.Limit, t conv.Type, tasks int, do func(task int, s *scratch[T])) error {
	return parallel.Workers(limit, tasks, func(mine parallel.Tasks) {
		s := scratches[t].Get().(*scratch[T])
		defer scratches[t].Put(s)
		for task := range mine.All {
			do(task, s)
		}
	})
}
