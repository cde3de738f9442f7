package onnx

import (
	"maps"
	"math"
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/findconv/findconv/internal/onnx/serve"
	"github.com/pkg/errors"
	"gorgonia.org/tensor"
)

var dtypes = map[file.Type]tensor.Dtype{
	file.Float16: tensor.Float32, file.BFloat16: tensor.Float32,
	file.Float32: tensor.Float32, file.Float64: tensor.Float64,
	file.Int8: tensor.Int8, file.Int16: tensor.Int16, file.Int32: tensor.Int32, file.Int64: tensor.Int64,
	file.Uint8: tensor.Uint8, file.Uint16: tensor.Uint16, file.Uint32: tensor.Uint32, file.Uint64: tensor.Uint64,
	file.Bool: tensor.Bool,
}

// checkInputs calls check for each of the model's inputs that is given, and finds those that are missing or unknown.
func checkInputs[T any](m *Model, given map[string]T, check func(file.Info, T) error) error {
	var names []string
	for _, in := range m.Inputs() {
		names = append(names, in.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.ContainsFunc(m.inputs, func(in file.Info) bool { return in.Name == name }) {
			return errors.Wrapf(ErrInput, "the model has no input %q: want %q", name, names)
		}
	}
	for _, in := range m.inputs {
		value, isGiven := given[in.Name]
		if isGiven {
			if err := check(in, value); err != nil {
				return errors.Wrapf(ErrInput, "input %q %v", in.Name, err)
			}
		} else if !m.optional[in.Name] {
			return errors.Wrapf(ErrInput, "input %q is missing: want %v %v", in.Name, dtypes[in.Type], in.Shape)
		}
	}
	return nil
}

func checkFits(want file.Info, dtype tensor.Dtype, shape []int) error {
	sizeFits := func(wanted, size int) bool { return wanted < 0 || wanted == size }
	if dtype != dtypes[want.Type] || want.Shape != nil && !slices.EqualFunc(want.Shape, shape, sizeFits) {
		return errors.Errorf("is %v %v: want %v %v, where -1 is any size", dtype, shape, dtypes[want.Type], want.Shape)
	}
	return nil
}

func (m *Model) readInputs(inputs map[string]tensor.Tensor) (map[string]*file.Tensor, error) {
	given := map[string]*file.Tensor{}
	return given, checkInputs(m, inputs, func(want file.Info, t tensor.Tensor) (err error) {
		if lazy, ok := t.(*bridge.Lazy); ok {
			if t, err = lazy.Download(); err != nil {
				return err
			}
		}
		dense, _ := t.(*tensor.Dense)
		if dense == nil {
			return errors.Errorf("is a %T or nil: want a *tensor.Dense", t)
		}
		if err := checkFits(want, dense.Dtype(), dense.Shape()); err != nil {
			return err
		}
		given[want.Name], err = fromTensor(want.Type, dense)
		return err
	})
}

// fromTensor shares the memory of a row-major tensor of floats, and copies any other.
func fromTensor(t file.Type, dense *tensor.Dense) (*file.Tensor, error) {
	shape := slices.Clone([]int(dense.Shape()))
	if ir.Size(shape) == 0 {
		return &file.Tensor{Type: t, Shape: shape}, nil
	}
	if t.IsFloat() {
		view, err := bridge.ViewOf(t.Carrier(), dense, shape, true)
		if err != nil {
			return nil, err
		}
		return &file.Tensor{Type: t, Shape: shape, Data: view.RowMajor(new(driver.Buffer), false)}, nil
	}
	view, point, size := expr.View{Strides: bridge.StridesOf(dense)}, make([]int, len(shape)), int(dense.Dtype().Size())
	if view.Extent(shape)*size > len(dense.Raw) {
		return nil, errors.Errorf("has too few elements for its shape %v", shape)
	}
	return file.NewTensor(t, shape, func(int) float64 {
		defer expr.Next(point, shape)
		return t.Decode(dense.Raw[view.At(point)*size:])
	}), nil
}

func toTensor(out serve.Output) (tensor.Tensor, error) {
	var backing any
	var err error
	switch dtype := dtypes[out.Type]; {
	case ir.Size(out.Shape) == 0:
		return tensor.New(tensor.Of(dtype), tensor.WithShape(out.Shape...)), nil
	case out.Type.IsFloat() && len(out.Shape) > 0:
		return bridge.Dense(out.Carrier, out.Data, out.Shape), nil
	case out.Type.IsFloat():
		return tensor.New(tensor.FromScalar(bridge.Scalar(out.Carrier, out.Data).Data())), nil
	case out.Type == file.Bool:
		truths := make([]bool, ir.Size(out.Shape))
		for i := range truths {
			truths[i] = out.Data.At(out.Carrier, i) != 0
		}
		backing = truths
	default:
		backing, err = map[file.Type]func(serve.Output) (any, error){
			file.Int8: integers[int8], file.Int16: integers[int16],
			file.Int32: integers[int32], file.Int64: integers[int64],
			file.Uint8: integers[uint8], file.Uint16: integers[uint16],
			file.Uint32: integers[uint32], file.Uint64: integers[uint64],
		}[out.Type](out)
	}
	if err != nil {
		return nil, err
	}
	dense := tensor.New(tensor.WithShape(ir.Size(out.Shape)), tensor.WithBacking(backing))
	if len(out.Shape) == 0 {
		return tensor.New(tensor.FromScalar(dense.Get(0))), nil
	}
	return dense, errors.WithStack(dense.Reshape(slices.Clone(out.Shape)...))
}

// integers refuses a number that its float carrier may have rounded, or that its type cannot hold.
func integers[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](out serve.Output) (any, error) {
	numbers := make([]T, ir.Size(out.Shape))
	for i := range numbers {
		x := out.Data.At(out.Carrier, i)
		numbers[i] = T(x)
		if float64(numbers[i]) != x || math.Abs(x) >= 1<<53 {
			return nil, errors.Wrapf(ErrUnsupported, "the number %v, which is outside %v or beyond ±2⁵³", x, out.Type)
		}
	}
	return numbers, nil
}
