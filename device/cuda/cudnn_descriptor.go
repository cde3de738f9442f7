//go:build linux && cgo

package cuda

// #include "cudnn_calls.h"
import "C"

import (
	"slices"
	"unsafe"

	"github.com/pkg/errors"
)

// descriptor is one of cuDNN's objects: it is given attributes, is finalized, and can then be read.
type descriptor uintptr

// attribute is one attribute of a descriptor, with memory for its values.
type attribute struct {
	name, kind C.int
	count      int
	values     unsafe.Pointer
}

// attributeOf takes values of the size that the kind has in C, which for an enum is that of an int32.
func attributeOf[T ~uintptr | int32 | int64 | float32 | float64](name, kind C.int, values ...T) attribute {
	return attribute{name, kind, len(values), unsafe.Pointer(unsafe.SliceData(values))}
}

func integers(name C.int, values ...int) attribute {
	wide := make([]int64, len(values))
	for i, v := range values {
		wide[i] = int64(v)
	}
	return attributeOf(name, typeInt64, wide...)
}

func descriptors(name C.int, values ...descriptor) attribute {
	return attributeOf(name, typeDescriptor, values...)
}

// scope owns descriptors. After a failure its methods do nothing, and err keeps the first.
type scope struct {
	library *cudnn
	owned   []descriptor
	err     error

	passedOver error // why an engine was last left out
}

// blank returns descriptors for cuDNN to fill.
func (s *scope) blank(kind C.int, count int) []descriptor {
	l, list := s.library, make([]descriptor, count)
	for i := 0; i < count && s.err == nil; i++ {
		var created C.object
		s.err = l.check(l.Create, C.call_Create(l.Create.Address, kind, &created))
		if s.err == nil {
			list[i] = descriptor(created)
			s.owned = append(s.owned, list[i])
		}
	}
	return list
}

// build returns a finalized descriptor.
func (s *scope) build(kind C.int, attributes ...attribute) descriptor {
	l, d := s.library, s.blank(kind, 1)[0]
	for _, a := range attributes {
		if s.err == nil {
			status := C.call_Set(l.Set.Address, C.object(d), a.name, a.kind, C.int64_t(a.count), a.values)
			s.err = errors.WithMessagef(l.check(l.Set, status), "attribute %d", a.name)
		}
	}
	if s.err == nil {
		status := C.call_Finalize(l.Finalize.Address, C.object(d))
		s.err = errors.WithMessagef(l.check(l.Finalize, status), "descriptor of type %d", kind)
	}
	return d
}

// get fills an attribute's values, and returns how many it filled. With none to fill, it returns how many there are.
func (s *scope) get(d descriptor, a attribute) int {
	if s.err != nil {
		return 0
	}
	l := s.library
	var count C.int64_t
	status := C.call_Get(l.Get.Address, C.object(d), a.name, a.kind, C.int64_t(a.count), &count, a.values)
	s.err = errors.WithMessagef(l.check(l.Get, status), "attribute %d", a.name)
	switch {
	case s.err != nil:
		return 0
	case a.count > 0:
		return min(int(count), a.count)
	}
	return int(count)
}

func (s *scope) integer(d descriptor, name C.int) int {
	value := []int64{0}
	s.get(d, attributeOf(name, typeInt64, value...))
	return int(value[0])
}

// enums reads a list of up to most values.
func (s *scope) enums(d descriptor, name, kind C.int, most int) []int32 {
	values := make([]int32, most)
	return values[:s.get(d, attributeOf(name, kind, values...))]
}

// children reads a list of up to most descriptors, of one kind.
func (s *scope) children(d descriptor, name, kind C.int, most int) []descriptor {
	if most == 0 {
		return nil
	}
	list := s.blank(kind, most)
	return list[:s.get(d, descriptors(name, list...))]
}

// close destroys the descriptors, each before those that it refers to.
func (s *scope) close() {
	for _, d := range slices.Backward(s.owned) {
		C.call_Destroy(s.library.Destroy.Address, C.object(d))
	}
	s.owned = nil
}
