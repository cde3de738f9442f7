package ir

import (
	"cmp"
	"slices"
	"sort"

	"github.com/findconv/findconv/internal/expr"
)

// Base returns the value behind a Reshape, and any other value itself.
func (v *Value) Base() *Value {
	if v.Kind == Reshape {
		return v.Inputs[0]
	}
	return v
}

// Expands reports whether the value is a view with more elements than its input.
func (v *Value) Expands() bool { return v.Kind == View && v.Size() > v.Inputs[0].Size() }

// Reshape returns the same elements in another shape.
func (v *Value) Reshape(shape ...int) *Value {
	require(Size(shape) == v.Size(), "cannot reshape %v to %v", v, shape)
	base := v.Base()
	switch {
	case slices.Equal(shape, base.Shape):
		return base
	case v.isUniform():
		return v.uniform(shape)
	}
	return v.graph.add(Value{Kind: Reshape, Type: v.Type, Shape: shape, Inputs: []*Value{base}})
}

func (v *Value) isUniform() bool { return v.Kind == Constant || v.Kind == Scalar }

func (v *Value) uniform(shape []int) *Value {
	other := *v
	other.Shape = shape
	return v.graph.add(other)
}

// View returns a tensor of a shape whose points pick the value's elements. Two
// points may pick the same element only through a stride of 0.
func (v *Value) View(shape []int, view expr.View) *Value {
	require(len(view.Strides) == len(shape) && view.Extent(shape) <= v.Size(),
		"the view %v%v leaves %v", shape, view, v)
	base := v.Base()
	switch {
	case v.isUniform():
		return v.uniform(shape)
	case Size(shape) == v.Size() && IsContiguous(shape, view):
		return v.Reshape(shape...)
	case base.Kind == Join:
		if within := base.viewOfPart(shape, tidy(shape, view)); within != nil {
			return within
		}
	case base.Kind == View:
		if finer, composed, ok := composeFully(shape, view, base); ok {
			return base.Inputs[0].View(finer, composed).Reshape(shape...)
		}
	}
	views := []expr.View{tidy(shape, view)}
	return v.graph.add(Value{Kind: View, Type: v.Type, Shape: shape, Inputs: []*Value{base}, Views: views})
}

// viewOfPart returns a view of a join as one of a single part, or nil if it is not plainly that.
func (v *Value) viewOfPart(shape []int, view expr.View) *Value {
	after := sort.Search(len(v.Views), func(i int) bool { return v.Views[i].Offset > view.Offset })
	if after == 0 {
		return nil
	}
	part, placed := v.Inputs[after-1], v.Views[after-1]
	switch {
	case slices.Equal(part.Shape, shape) && SameView(placed, view):
		return part
	case IsContiguous(part.Shape, placed) && view.Extent(shape) <= placed.Offset+part.Size():
		view.Offset -= placed.Offset
		return part.View(shape, view)
	}
	return nil
}

// Broadcast repeats the value along its axes of size 1, and along new ones in front.
func (v *Value) Broadcast(shape []int) *Value {
	if slices.Equal(shape, v.Shape) {
		return v
	}
	require(slices.Equal(commonShape(shape, v.Shape), shape), "cannot broadcast %v to %v", v, shape)
	strides, added := make([]int, len(shape)), len(shape)-len(v.Shape)
	for axis, stride := range tidy(v.Shape, RowMajor(v.Shape)).Strides {
		require(v.Shape[axis] == 1 || v.Shape[axis] == shape[added+axis], "cannot broadcast %v to %v", v, shape)
		strides[added+axis] = stride
	}
	return v.View(shape, expr.View{Strides: strides})
}

// Repeat gives each element along an axis a number of times in a row.
func (v *Value) Repeat(axis, times int) *Value {
	repeated := slices.Clone(v.Shape)
	repeated[axis] *= times
	one, many := slices.Insert(slices.Clone(v.Shape), axis+1, 1), slices.Insert(slices.Clone(v.Shape), axis+1, times)
	return v.Reshape(one...).Broadcast(many).Reshape(repeated...)
}

// Transpose returns the tensor whose axis i is the value's axis order[i].
func (v *Value) Transpose(order ...int) *Value {
	return v.View(permute(v.Shape, order), expr.View{Strides: permute(RowMajor(v.Shape).Strides, order)})
}

// MemoryOrder returns the transpose that puts a View's axes in the order of their strides, the greatest first.
// Axes of size 1 stay where they are.
func (v *Value) MemoryOrder() []int {
	var order, long []int
	for axis, size := range v.Shape {
		order = append(order, axis)
		if size > 1 {
			long = append(long, axis)
		}
	}
	strides, sorted := v.Views[0].Strides, slices.Clone(long)
	slices.SortStableFunc(sorted, func(a, b int) int { return cmp.Compare(strides[b], strides[a]) })
	for i, axis := range long {
		order[axis] = sorted[i]
	}
	return order
}

func permute(numbers, order []int) []int {
	permuted := make([]int, len(order))
	for i, axis := range order {
		permuted[i] = numbers[axis]
	}
	return permuted
}

// Slice returns count elements along an axis, from start and step apart.
func (v *Value) Slice(axis, start, count, step int) *Value {
	require(start >= 0 && count > 0 && step > 0 && start+(count-1)*step < v.Shape[axis], "the slice leaves %v", v)
	shape, view := slices.Clone(v.Shape), RowMajor(v.Shape)
	view.Offset = start * view.Strides[axis]
	shape[axis], view.Strides[axis] = count, step*view.Strides[axis]
	return v.View(shape, view)
}

// Concat joins values along an axis.
func Concat(axis int, parts ...*Value) *Value {
	shape := slices.Clone(parts[0].Shape)
	for _, part := range parts[1:] {
		shape[axis] += part.Shape[axis]
	}
	whole := RowMajor(shape)
	var views []expr.View
	for _, part := range parts {
		fits := slices.Equal(part.Shape[:axis], shape[:axis]) && slices.Equal(part.Shape[axis+1:], shape[axis+1:])
		require(fits && part.Type == parts[0].Type, "cannot join %v to %v along axis %d", part, parts[0], axis)
		views = append(views, tidy(part.Shape, whole))
		whole.Offset += part.Shape[axis] * whole.Strides[axis]
	}
	return join(shape, parts, views)
}

// Pad surrounds the value with a number: so many times before it and after it along each axis.
func (v *Value) Pad(before, after []int, number float64) *Value {
	shape := slices.Clone(v.Shape)
	for axis := range shape {
		shape[axis] += before[axis] + after[axis]
	}
	var parts []*Value
	var views []expr.View
	// Each axis in turn cuts a slab off either end of what the axes before it have left.
	left, view := slices.Clone(shape), RowMajor(shape)
	for axis, size := range v.Shape {
		for _, slab := range []struct{ start, size int }{{0, before[axis]}, {before[axis] + size, after[axis]}} {
			if slab.size > 0 {
				left[axis] = slab.size
				at := expr.View{Offset: view.Offset + slab.start*view.Strides[axis], Strides: view.Strides}
				parts, views = place(parts, views, v.graph.Constant(number, v.Type, left), at)
			}
		}
		left[axis] = size
		view.Offset += before[axis] * view.Strides[axis]
	}
	parts, views = place(parts, views, v, view)
	return join(shape, parts, views)
}

// JoinTransposed returns the transpose of a join like v, but of the given parts, as a join of their transposes.
// It returns nil unless each part fills a box of the join, as those of Concat and Pad do.
func (v *Value) JoinTransposed(order []int, parts []*Value) *Value {
	dense, shape := RowMajor(v.Shape), permute(v.Shape, order)
	var moved []*Value
	var views []expr.View
	for i, part := range parts {
		if len(part.Shape) != len(v.Shape) || !slices.Equal(v.Views[i].Strides, tidy(part.Shape, dense).Strides) {
			return nil
		}
		view := RowMajor(shape)
		for to, axis := range order {
			start := v.Views[i].Offset / dense.Strides[axis] % v.Shape[axis]
			if start+part.Shape[axis] > v.Shape[axis] {
				return nil
			}
			view.Offset += start * view.Strides[to]
		}
		moved, views = place(moved, views, part.Transpose(order...), view)
	}
	return join(shape, moved, views)
}

// place adds a part to those of a join, in the order of their offsets, which viewOfPart relies on.
func place(parts []*Value, views []expr.View, part *Value, view expr.View) ([]*Value, []expr.View) {
	at := sort.Search(len(views), func(i int) bool { return views[i].Offset > view.Offset })
	return slices.Insert(parts, at, part), slices.Insert(views, at, tidy(part.Shape, view))
}

func join(shape []int, parts []*Value, views []expr.View) *Value {
	first := parts[0]
	if first.Size() == Size(shape) && IsContiguous(first.Shape, views[0]) {
		return first.Reshape(shape...)
	}
	return first.graph.add(Value{Kind: Join, Type: first.Type, Shape: shape, Inputs: slices.Clone(parts), Views: views})
}

// Scatter is the transpose of View: it adds each of the value's elements to the one
// that its point picks in a tensor of zeros.
func (v *Value) Scatter(shape []int, view expr.View) *Value {
	var repeated, order []int
	for axis, stride := range view.Strides {
		if stride == 0 {
			repeated = append(repeated, axis)
		}
		order = append(order, axis)
	}
	// In the order of the strides, a transpose's gradient is a plain reshape.
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(view.Strides[b], view.Strides[a]) })
	part := v.Reduce(expr.Sum, repeated...).Transpose(order...)
	placed := expr.View{Offset: view.Offset, Strides: permute(view.Strides, order)}
	return join(shape, []*Value{part}, []expr.View{tidy(part.Shape, placed)})
}
