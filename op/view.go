package op

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// view is a Gorgonia value's memory, in whatever order: lazily transposed, sliced
// and column-major tensors differ from plain ones only in their strides.
type view[T conv.Float] struct {
	data    []T
	shape   tensor.Shape
	strides []int
}

// viewOf checks that a value has a shape. Gorgonia's own ops add and drop axes of length
// 1 as they run, so only what a user binds is held to it exactly.
func viewOf[T conv.Float](value gorgonia.Value, shape tensor.Shape, exactly bool) (view[T], error) {
	var data any
	var strides []int
	switch v := value.(type) {
	case *gorgonia.F32:
		data = unsafe.Slice((*float32)(v), 1)
	case *gorgonia.F64:
		data = unsafe.Slice((*float64)(v), 1)
	case *tensor.Dense:
		if v == nil || !v.IsNativelyAccessible() || v.Dtype().Type == nil {
			return view[T]{}, errors.New("the value holds no data in Go's memory")
		}
		strides = v.Strides()
		switch v.Dtype() {
		case tensor.Float32:
			data = v.Float32s()
		case tensor.Float64:
			data = v.Float64s()
		}
	default:
		return view[T]{}, errors.Errorf("the value is a %T: want a *tensor.Dense", value)
	}
	elements, ok := data.([]T)
	if !ok {
		return view[T]{}, errors.Errorf("the value is %v: want %T", value.Dtype(), T(0))
	}

	v := view[T]{elements, value.Shape(), strides}
	if !v.shape.Eq(shape) && (exactly && shape.TotalSize() > 1 || !sameExtents(v.shape, shape)) {
		return view[T]{}, errors.Errorf("the value has shape %v: want %v", v.shape, shape)
	}
	if len(strides) != len(v.shape) { // a vector or a single element may come with one stride or none
		v.strides = slices.Repeat([]int{slices.Max(append([]int{1}, strides...))}, len(v.shape))
	}
	last := 0
	for axis, size := range v.shape {
		last += (size - 1) * v.strides[axis]
	}
	if last >= len(elements) {
		return view[T]{}, errors.Errorf("the value has %d elements: want %d for its shape %v and strides %v", len(elements), last+1, v.shape, strides)
	}
	return v, nil
}

// sameExtents reports whether two shapes are equal but for axes of length 1.
func sameExtents(a, b tensor.Shape) bool {
	isOne := func(size int) bool { return size == 1 }
	return slices.Equal(slices.DeleteFunc(slices.Clone(a), isOne), slices.DeleteFunc(slices.Clone(b), isOne))
}

func (v view[T]) isRowMajor() bool {
	want := 1
	for axis, size := range slices.Backward(v.shape) {
		if size != 1 && v.strides[axis] != want {
			return false
		}
		want *= size
	}
	return true
}

// rowMajor returns the elements in row-major order, copied to scratch if need be or if asked.
func (v view[T]) rowMajor(scratch *driver.Buffer, mustCopy bool) driver.Buffer {
	size := v.size()
	if v.isRowMajor() && !mustCopy {
		return driver.HostBuffer(v.data[:size])
	}
	if scratch.Size() == 0 {
		*scratch = driver.HostBuffer(make([]T, size))
	}
	v.eachRow(driver.Elements[T](*scratch), func(row, strided []T, stride int) {
		if stride == 1 {
			copy(row, strided)
			return
		}
		for i := range row {
			row[i] = strided[i*stride]
		}
	})
	return *scratch
}

func (v view[T]) size() int { return max(v.shape.TotalSize(), 1) }

// add adds row-major elements to the view's own.
func (v view[T]) add(ordered driver.Buffer) {
	v.eachRow(driver.Elements[T](ordered), func(row, strided []T, stride int) {
		for i, addend := range row {
			strided[i*stride] += addend
		}
	})
}

// eachRow pairs each row of a row-major slice with where the view keeps it.
func (v view[T]) eachRow(ordered []T, visit func(row, strided []T, stride int)) {
	if v.isRowMajor() {
		visit(ordered, v.data, 1)
		return
	}
	last := len(v.shape) - 1
	width := v.shape[last]
	for row := range len(ordered) / width {
		visit(ordered[row*width:][:width], v.data[v.rowOffset(row):], v.strides[last])
	}
}

// rowOffset returns where a row starts, counting rows in row-major order.
func (v view[T]) rowOffset(row int) (offset int) {
	for axis, size := range slices.Backward(v.shape[:len(v.shape)-1]) {
		offset += row % size * v.strides[axis]
		row /= size
	}
	return offset
}

// anyView is a view of either type.
type anyView interface {
	rowMajor(scratch *driver.Buffer, mustCopy bool) driver.Buffer
	add(ordered driver.Buffer)
}

// elementwise is the work on values that depends on their element type.
type elementwise interface {
	dtype() tensor.Dtype
	view(value gorgonia.Value, shape tensor.Shape, exactly bool) (anyView, error)
	// dense returns a new header, since Gorgonia reshapes and recycles those that it is given.
	dense(memory driver.Buffer, shape tensor.Shape, opts ...tensor.ConsOpt) *tensor.Dense
	scalar(memory driver.Buffer) gorgonia.Value
	at(memory driver.Buffer, i int) float64
	set(memory driver.Buffer, i int, v float64)
}

func valuesOf(t conv.Type) elementwise {
	return [...]elementwise{conv.Float32: values[float32]{}, conv.Float64: values[float64]{}}[t]
}

type values[T conv.Float] struct{}

func (values[T]) dtype() tensor.Dtype { return tensor.Dtype{Type: reflect.TypeFor[T]()} }

func (values[T]) view(value gorgonia.Value, shape tensor.Shape, exactly bool) (anyView, error) {
	return viewOf[T](value, shape, exactly)
}

func (values[T]) dense(memory driver.Buffer, shape tensor.Shape, opts ...tensor.ConsOpt) *tensor.Dense {
	return tensor.New(append(opts, tensor.WithShape(shape...), tensor.WithBacking(driver.Elements[T](memory)))...)
}

func (v values[T]) scalar(memory driver.Buffer) gorgonia.Value {
	if v.dtype() == tensor.Float32 {
		return gorgonia.NewF32(float32(v.at(memory, 0)))
	}
	return gorgonia.NewF64(v.at(memory, 0))
}

func (values[T]) at(memory driver.Buffer, i int) float64 {
	return float64(driver.Elements[T](memory)[i])
}

func (values[T]) set(memory driver.Buffer, i int, v float64) { driver.Elements[T](memory)[i] = T(v) }
