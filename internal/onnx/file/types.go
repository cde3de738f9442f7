package file

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/x448/float16"
)

// Type is an element type, numbered as in ONNX.
type Type int

// The types that are supported.
const (
	Float32  Type = 1
	Uint8    Type = 2
	Int8     Type = 3
	Uint16   Type = 4
	Int16    Type = 5
	Int32    Type = 6
	Int64    Type = 7
	Bool     Type = 9
	Float16  Type = 10
	Float64  Type = 11
	Uint32   Type = 12
	Uint64   Type = 13
	BFloat16 Type = 16
)

var types = map[Type]struct {
	name string
	size int
}{
	Float16: {"float16", 2}, BFloat16: {"bfloat16", 2}, Float32: {"float32", 4}, Float64: {"float64", 8},
	Int8: {"int8", 1}, Int16: {"int16", 2}, Int32: {"int32", 4}, Int64: {"int64", 8},
	Uint8: {"uint8", 1}, Uint16: {"uint16", 2}, Uint32: {"uint32", 4}, Uint64: {"uint64", 8},
	Bool: {"bool", 1},
}

func (t Type) String() string {
	if t.Supported() {
		return types[t].name
	}
	if t == 0 {
		return "a sequence, a map or an optional"
	}
	return fmt.Sprintf("ONNX's type %d", int(t))
}

// Supported reports whether the type is one of the constants.
func (t Type) Supported() bool { return t.size() > 0 }

func (t Type) size() int { return types[t].size }

// IsFloat reports whether the type is a floating-point one.
func (t Type) IsFloat() bool { return t == Float32 || t == Float64 || t == Float16 || t == BFloat16 }

// Carrier returns the float type that holds the type's values, since kernels compute in no other.
// It holds them exactly, but for 64-bit integers beyond ±2⁵³.
func (t Type) Carrier() conv.Type {
	if t == Float32 || t.size() <= 2 {
		return conv.Float32
	}
	return conv.Float64
}

// Decode reads one little-endian element.
func (t Type) Decode(raw []byte) float64 {
	var padded [8]byte
	copy(padded[:], raw[:t.size()])
	return t.fromBits(binary.LittleEndian.Uint64(padded[:]))
}

func (t Type) fromBits(bits uint64) float64 {
	switch t {
	case Float16:
		return float64(float16.Frombits(uint16(bits)).Float32())
	case BFloat16:
		return float64(math.Float32frombits(uint32(bits) << 16))
	case Float32:
		return float64(math.Float32frombits(uint32(bits)))
	case Float64:
		return math.Float64frombits(bits)
	case Int8:
		return float64(int8(bits))
	case Int16:
		return float64(int16(bits))
	case Int32:
		return float64(int32(bits))
	case Int64:
		return float64(int64(bits))
	case Bool:
		return float64(min(bits, 1))
	}
	return float64(bits)
}
