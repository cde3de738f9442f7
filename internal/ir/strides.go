package ir

import (
	"slices"

	"github.com/findconv/findconv/internal/expr"
)

// RowMajor returns the view of a dense tensor. Axes of size 1 get the stride that they would have if they grew.
func RowMajor(shape []int) expr.View {
	strides, stride := make([]int, len(shape)), 1
	for axis, size := range slices.Backward(shape) {
		strides[axis], stride = stride, stride*size
	}
	return expr.View{Strides: strides}
}

// tidy zeroes the strides of axes of size 1, which mean nothing, so that equal views look equal.
func tidy(shape []int, view expr.View) expr.View {
	view.Strides = slices.Clone(view.Strides)
	for axis, size := range shape {
		if size == 1 {
			view.Strides[axis] = 0
		}
	}
	return view
}

// SameView reports whether two views are equal.
func SameView(a, b expr.View) bool { return a.Offset == b.Offset && slices.Equal(a.Strides, b.Strides) }

// IsContiguous reports whether a view's points are consecutive elements, from its offset on.
func IsContiguous(shape []int, view expr.View) bool {
	want := 1
	for axis, size := range slices.Backward(shape) {
		if size > 1 && view.Strides[axis] != want {
			return false
		}
		want *= size
	}
	return true
}

// Split says to cut an axis in two, of which the inner has a given size. The zero value says nothing.
type Split struct{ Axis, Inner int }

// Shape returns a shape with the axis cut.
func (s Split) Shape(shape []int) []int {
	return slices.Concat(shape[:s.Axis], []int{shape[s.Axis] / s.Inner, s.Inner}, shape[s.Axis+1:])
}

// Compose follows two views in a row. The first places the points of a shape in a dense
// tensor of the middle shape, and the second places that tensor's points in a buffer.
//
// Strides can say this only if no axis of the shape runs on from one middle axis into
// the next. If one does, Compose fails, and gives the split that would help, if there is one.
func Compose(shape []int, first expr.View, middle []int, second expr.View) (composed expr.View, s Split, ok bool) {
	merged := expr.Kernel{Shape: middle, Inputs: []expr.Input{{View: second}}}.Simplify()
	middle, second = merged.Shape, merged.Inputs[0].View
	dense := RowMajor(middle).Strides

	composed = expr.View{Offset: second.Offset, Strides: make([]int, len(shape))}
	last := make([]int, len(middle)) // the greatest coordinate reached along each middle axis
	for m, size := range middle {
		last[m] = first.Offset / dense[m] % size
		composed.Offset += last[m] * second.Strides[m]
	}
	for axis, size := range shape {
		stride := first.Strides[axis]
		if size == 1 || stride == 0 {
			continue
		}
		m := slices.IndexFunc(dense, func(unit int) bool { return unit <= stride })
		if m < 0 || stride%dense[m] != 0 {
			return expr.View{}, Split{}, false
		}
		step := stride / dense[m]
		last[m] += step * (size - 1)
		if last[m] >= middle[m] {
			inner := middle[m] / step
			if middle[m]%step == 0 && inner > 1 && inner < size && size%inner == 0 {
				s = Split{axis, inner}
			}
			return expr.View{}, s, false
		}
		composed.Strides[axis] = step * second.Strides[m]
	}
	return composed, Split{}, true
}

// composeFully composes a view with that of a value of kind View, splitting axes as often as it takes.
func composeFully(shape []int, view expr.View, of *Value) (finer []int, composed expr.View, ok bool) {
	for len(Squeeze(shape)) <= expr.MaxRank {
		composed, s, ok := Compose(shape, view, of.Shape, of.Views[0])
		if ok || s == (Split{}) {
			return shape, composed, ok
		}
		view.Strides = slices.Insert(slices.Clone(view.Strides), s.Axis, view.Strides[s.Axis]*s.Inner)
		shape = s.Shape(shape)
	}
	return nil, expr.View{}, false
}
