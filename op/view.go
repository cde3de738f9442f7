package op

import (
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

func viewOf[T conv.Float](value gorgonia.Value) (view[T], error) {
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

// fits checks the view's shape. Gorgonia's own ops add and drop axes of length 1 as
// they run, so only what a user binds is held to the exact shape.
func (v view[T]) fits(shape tensor.Shape, exactly bool) error {
	if v.shape.Eq(shape) || (!exactly || shape.TotalSize() == 1) && sameExtents(v.shape, shape) {
		return nil
	}
	return errors.Errorf("the value has shape %v: want %v", v.shape, shape)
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

// rowMajor returns the elements in row-major order, copied to scratch if need be.
func (v view[T]) rowMajor(scratch *driver.Buffer) []T {
	size := v.shape.TotalSize()
	if v.isRowMajor() {
		return v.data[:max(size, 1)]
	}
	ordered := reuse[T](scratch, size)
	v.eachRow(ordered, func(row, strided []T, stride int) {
		for i := range row {
			row[i] = strided[i*stride]
		}
	})
	return ordered
}

// add adds row-major elements to the view's own.
func (v view[T]) add(ordered []T) {
	v.eachRow(ordered, func(row, strided []T, stride int) {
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
		offset, rest := 0, row
		for axis, size := range slices.Backward(v.shape[:last]) {
			offset += rest % size * v.strides[axis]
			rest /= size
		}
		visit(ordered[row*width:][:width], v.data[offset:], v.strides[last])
	}
}

// accumulate adds one of our results to a gradient that Gorgonia holds.
func accumulate(sum, result gorgonia.Value) error {
	if result.Dtype() == tensor.Float32 {
		return accumulateAs[float32](sum, result)
	}
	return accumulateAs[float64](sum, result)
}

func accumulateAs[T conv.Float](sum, result gorgonia.Value) error {
	v, err := viewOf[T](sum)
	if err != nil {
		return err
	}
	if err := v.fits(result.Shape(), false); err != nil {
		return err
	}
	v.add(result.Data().([]T))
	return nil
}
