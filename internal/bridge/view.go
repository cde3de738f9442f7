package bridge

import (
	"slices"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// View is the memory of one of Gorgonia's values.
type View interface {
	// RowMajor returns the elements in row-major order, copied to scratch if need be or if asked.
	RowMajor(scratch *driver.Buffer, mustCopy bool) driver.Buffer
	// Add adds row-major elements to the view's own.
	Add(ordered driver.Buffer)
	// Set replaces the view's elements with row-major ones.
	Set(ordered driver.Buffer)
}

// ViewOf checks that a value has a type and a shape. Gorgonia's own ops add and drop axes
// of length 1 as they run, so only what a user binds should be held to it exactly.
func ViewOf(t conv.Type, value gorgonia.Value, shape tensor.Shape, exactly bool) (View, error) {
	if lazy, ok := value.(*Lazy); ok {
		var err error
		if value, err = lazy.Download(); err != nil {
			return nil, err
		}
	}
	if t == conv.Float32 {
		return viewOf[float32](value, shape, exactly)
	}
	return viewOf[float64](value, shape, exactly)
}

// Plain returns the memory of a value that is a row-major tensor of just this type and
// shape. It is for the usual case, and unlike ViewOf allocates nothing.
func Plain(t conv.Type, value gorgonia.Value, shape []int) (memory driver.Buffer, ok bool) {
	d, _ := value.(*tensor.Dense)
	if d == nil || d.Dtype() != Dtype(t) || !slices.Equal(d.Shape(), shape) || len(d.Strides()) != len(shape) ||
		!d.IsNativelyAccessible() || len(d.Raw) != ir.Size(shape)*t.Size() {
		return driver.Buffer{}, false
	}
	return driver.HostBuffer(d.Raw), ir.IsContiguous(shape, expr.View{Strides: d.Strides()})
}

// view is a Gorgonia value's memory, in whatever order: lazily transposed, sliced
// and column-major tensors differ from plain ones only in their strides.
type view[T number] struct {
	data    []T
	shape   tensor.Shape
	strides []int
}

// floatView is a View.
type floatView[T conv.Float] struct{ view[T] }

func viewOf[T conv.Float](value gorgonia.Value, shape tensor.Shape, exactly bool) (floatView[T], error) {
	var data any
	var strides []int
	switch v := value.(type) {
	case *gorgonia.F32:
		data = unsafe.Slice((*float32)(v), 1)
	case *gorgonia.F64:
		data = unsafe.Slice((*float64)(v), 1)
	case *tensor.Dense:
		if v == nil || !v.IsNativelyAccessible() || v.Dtype().Type == nil {
			return floatView[T]{}, errors.New("the value holds no data in Go's memory")
		}
		strides = StridesOf(v)
		switch v.Dtype() {
		case tensor.Float32:
			data = v.Float32s()
		case tensor.Float64:
			data = v.Float64s()
		}
	default:
		return floatView[T]{}, errors.Errorf("the value is a %T: want a *tensor.Dense", value)
	}
	elements, ok := data.([]T)
	if !ok {
		return floatView[T]{}, errors.Errorf("the value is %v: want %T", value.Dtype(), T(0))
	}
	v, err := newView(elements, value.Shape(), strides, shape, exactly)
	return floatView[T]{v}, err
}

// newView checks that elements with their own shape and strides make a tensor of a shape.
func newView[T number](
	elements []T, own tensor.Shape, strides []int, shape tensor.Shape, exactly bool,
) (view[T], error) {
	v := view[T]{elements, own, strides}
	if !v.shape.Eq(shape) && (exactly && shape.TotalSize() > 1 || !SameExtents(v.shape, shape)) {
		return view[T]{}, errors.Errorf("the value has shape %v: want %v", v.shape, shape)
	}
	last := 0
	for axis, size := range v.shape {
		last += (size - 1) * v.strides[axis]
	}
	if last >= len(elements) {
		return view[T]{}, errors.Errorf("the value has %d elements: want %d for its shape %v and strides %v",
			len(elements), last+1, v.shape, strides)
	}
	return v, nil
}

// StridesOf returns a stride for each axis. A vector or a single element may come with one stride or none.
func StridesOf(d *tensor.Dense) []int {
	if strides := d.Strides(); len(strides) != len(d.Shape()) {
		return slices.Repeat([]int{slices.Max(append([]int{1}, strides...))}, len(d.Shape()))
	}
	return d.Strides()
}

// SameExtents reports whether two shapes are equal but for axes of length 1.
func SameExtents(a, b tensor.Shape) bool {
	return slices.Equal(ir.Squeeze(a), ir.Squeeze(b))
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

func (v floatView[T]) RowMajor(scratch *driver.Buffer, mustCopy bool) driver.Buffer {
	size := v.size()
	if v.isRowMajor() && !mustCopy {
		return driver.HostBuffer(v.data[:size])
	}
	if scratch.Size() == 0 {
		*scratch = driver.HostBuffer(make([]T, size))
	}
	v.copyTo(driver.Elements[T](*scratch))
	return *scratch
}

func (v view[T]) copyTo(ordered []T) {
	v.eachRow(ordered, func(row, strided []T, stride int) {
		if stride == 1 {
			copy(row, strided)
			return
		}
		for i := range row {
			row[i] = strided[i*stride]
		}
	})
}

func (v view[T]) size() int { return max(v.shape.TotalSize(), 1) }

func (v floatView[T]) Add(ordered driver.Buffer) {
	v.eachRow(driver.Elements[T](ordered), func(row, strided []T, stride int) {
		for i, addend := range row {
			strided[i*stride] += addend
		}
	})
}

func (v floatView[T]) Set(ordered driver.Buffer) {
	v.eachRow(driver.Elements[T](ordered), func(row, strided []T, stride int) {
		for i, element := range row {
			strided[i*stride] = element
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
