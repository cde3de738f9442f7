package bridge

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

var elementTypes = map[tensor.Dtype]conv.Type{tensor.Float32: conv.Float32, tensor.Float64: conv.Float64}

// TypeOf returns our name for one of the types that we compute in, or false for any other.
func TypeOf(dtype tensor.Dtype) (conv.Type, bool) {
	t, ok := elementTypes[dtype]
	return t, ok
}

// Dtype is the inverse of TypeOf.
func Dtype(t conv.Type) tensor.Dtype {
	return [...]tensor.Dtype{conv.Float32: tensor.Float32, conv.Float64: tensor.Float64}[t]
}

// Dense returns a tensor over memory on the host. Make a new one for each run, since
// Gorgonia reshapes and recycles those that it is given.
func Dense(t conv.Type, memory driver.Buffer, shape tensor.Shape, opts ...tensor.ConsOpt) *tensor.Dense {
	var backing any = driver.Elements[float32](memory)
	if t == conv.Float64 {
		backing = driver.Elements[float64](memory)
	}
	return tensor.New(append(opts, tensor.WithShape(shape...), tensor.WithBacking(backing))...)
}

// Scalar returns a copy of the first element of memory on the host.
func Scalar(t conv.Type, memory driver.Buffer) gorgonia.Value {
	if t == conv.Float32 {
		return gorgonia.NewF32(driver.Elements[float32](memory)[0])
	}
	return gorgonia.NewF64(driver.Elements[float64](memory)[0])
}
