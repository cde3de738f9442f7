package stencil

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/parallel"
)

// Tensors holds a run's arrays by their places in the stencil.
type Tensors[T conv.Float] struct {
	Source, Filter, Result, Workspace []T
	Packed                            []T // the filter as the plan's Pack left it, or empty
	Epilogue[T]
	Limit parallel.Limit
}

// TensorsOf returns the arrays of a run's buffers.
func TensorsOf[T conv.Float](p *conv.Problem, s driver.Stream, args driver.Args) Tensors[T] {
	elements := func(r conv.Role) []T { return driver.Elements[T](*args.Of(r))[:p.Len(r)] }
	t := Tensors[T]{
		elements(conv.X), elements(conv.W), elements(conv.Y), driver.Elements[T](args.Workspace),
		driver.Elements[T](args.Packed),
		Epilogue[T]{p.Epilogue, driver.Elements[T](args.Bias)}, parallel.LimitOf(s),
	}
	if p.Pass == conv.BackwardData {
		t.Source, t.Result = t.Result, t.Source
	}
	return t
}

// Epilogue is a conv.Epilogue with its data.
type Epilogue[T conv.Float] struct {
	conv.Epilogue
	Biases []T
}

// Idle reports whether the sums are stored as they are.
func (e *Epilogue[T]) Idle() bool { return !e.Bias && !e.Rectify }

// Finish applies the epilogue to sums of one channel, which should still be in the cache.
func (e *Epilogue[T]) Finish(k *simd.Kernels[T], sums []T, channel int) {
	if e.Idle() {
		return
	}
	bias := T(math.Copysign(0, -1)) // which changes no value, not even a zero's sign
	if e.Bias {
		bias = e.Biases[channel]
	}
	k.Activate(simd.Rows[T]{Dst: sums, Src: sums, Count: 1, Width: len(sums)}, bias, e.slope())
}

func (e *Epilogue[T]) slope() T {
	if e.Rectify {
		return T(e.Slope)
	}
	return 1
}

// FinishAcross is Finish for one sum of each channel, from the first on.
func (e *Epilogue[T]) FinishAcross(k *simd.Kernels[T], sums []T, first int) {
	if e.Bias {
		for i, bias := range e.Biases[first:][:len(sums)] {
			sums[i] += bias
		}
	}
	if e.Rectify {
		k.Activate(simd.Rows[T]{Dst: sums, Src: sums, Count: 1, Width: len(sums)}, T(math.Copysign(0, -1)), T(e.Slope))
	}
}
