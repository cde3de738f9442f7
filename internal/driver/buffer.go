package driver

import (
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
)

// Alignment is the multiple of bytes at which allocations start.
const Alignment = 256

// Buffer is a range of a device's memory. The zero value is empty.
type Buffer struct {
	host    unsafe.Pointer
	address uintptr
	size    int
}

// HostBuffer returns a host device's view of a slice.
func HostBuffer[T conv.Float | byte](data []T) Buffer {
	bytes := Bytes(data)
	return Buffer{host: unsafe.Pointer(unsafe.SliceData(bytes)), size: len(bytes)}
}

// DeviceBuffer returns a range of a GPU's memory.
func DeviceBuffer(address uintptr, size int) Buffer { return Buffer{address: address, size: size} }

// Size returns the buffer's length in bytes.
func (b Buffer) Size() int { return b.size }

// Address returns where the buffer starts in its device's memory.
func (b Buffer) Address() uintptr { return b.address + uintptr(b.host) }

// Slice returns size bytes of the buffer from an offset. Like slicing, it panics out of range.
func (b Buffer) Slice(offset, size int) Buffer {
	switch {
	case offset < 0 || size < 0 || offset+size > b.size:
		panic("driver: buffer slice out of range")
	case size == 0:
		return Buffer{}
	case b.host != nil:
		return Buffer{host: unsafe.Add(b.host, offset), size: size}
	}
	return DeviceBuffer(b.address+uintptr(offset), size)
}

// Elements returns the contents of a host device's buffer.
func Elements[T conv.Float | byte | uint16 | uint64](b Buffer) []T {
	return unsafe.Slice((*T)(b.host), b.size/int(unsafe.Sizeof(T(0))))
}

// Bytes returns the memory of a slice.
func Bytes[T conv.Float | byte](data []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*int(unsafe.Sizeof(T(0))))
}

// Overlaps reports whether two buffers of one device share a byte.
func (b Buffer) Overlaps(other Buffer) bool {
	return b.Address() < other.Address()+uintptr(other.size) && other.Address() < b.Address()+uintptr(b.size)
}

// At returns an element of a host device's buffer.
func (b Buffer) At(t conv.Type, i int) float64 {
	if t == conv.Float32 {
		return float64(Elements[float32](b)[i])
	}
	return Elements[float64](b)[i]
}

// Set changes an element of a host device's buffer.
func (b Buffer) Set(t conv.Type, i int, v float64) {
	if t == conv.Float32 {
		Elements[float32](b)[i] = float32(v)
	} else {
		Elements[float64](b)[i] = v
	}
}
