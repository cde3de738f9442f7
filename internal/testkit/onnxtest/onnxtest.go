// Package onnxtest writes ONNX files for tests, sound or not. A message is the concatenation of its fields.
package onnxtest

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/onnx/file"
	"google.golang.org/protobuf/encoding/protowire"
)

// Field is a field that holds a message or bytes.
func Field(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

// Texts is a field of strings.
func Texts(number protowire.Number, texts ...string) (fields []byte) {
	for _, text := range texts {
		fields = append(fields, Field(number, []byte(text))...)
	}
	return fields
}

// Numbers is a field of integers.
func Numbers(number protowire.Number, values ...int) (fields []byte) {
	for _, value := range values {
		fields = protowire.AppendVarint(protowire.AppendTag(fields, number, protowire.VarintType), uint64(value))
	}
	return fields
}

// Model is a file of opset 17, whose graph has the given nodes, tensors, inputs and outputs.
func Model(graph ...[]byte) []byte {
	return slices.Concat(Field(7, graph...), Field(8, Numbers(2, 17)))
}

// Input is a graph's float32 input. A size of −1 is free.
func Input(name string, shape ...int) []byte {
	var axes []byte
	for _, size := range shape {
		axes = append(axes, Field(1, Numbers(1, size))...)
	}
	return Field(11, Texts(1, name), Field(2, Field(1, Numbers(1, int(file.Float32)), Field(2, axes))))
}

// Output is a graph's float32 output, of any shape.
func Output(name string) []byte {
	return Field(12, Texts(1, name), Field(2, Field(1, Numbers(1, int(file.Float32)))))
}

// Node is a graph's node with one output.
func Node(output, op string, inputs []string, attributes ...[]byte) []byte {
	return Field(1, Texts(1, inputs...), Texts(2, output), Texts(4, op), slices.Concat(attributes...))
}

// Attribute is a node's. Its value is one or more integers, a float, a string, or the bytes of a graph.
func Attribute(name string, value any) []byte {
	var field []byte
	switch v := value.(type) {
	case int:
		field = Numbers(3, v)
	case []int:
		field = Numbers(8, v...)
	case float64:
		field = Field(7, binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(v))))
	case string:
		field = Texts(4, v)
	case []byte:
		field = Field(6, v)
	default:
		panic(fmt.Sprintf("an attribute cannot be a %T", value))
	}
	return Field(5, Texts(1, name), field)
}

// Tensor is a graph's constant, with the given fields for its data.
func Tensor(name string, t file.Type, shape []int, data ...[]byte) []byte {
	return Field(5, Numbers(1, shape...), Numbers(2, int(t)), Texts(8, name), slices.Concat(data...))
}

// Floats is a float32 constant.
func Floats(name string, shape []int, elements ...float32) []byte {
	raw, _ := binary.Append(nil, binary.LittleEndian, elements)
	return Tensor(name, file.Float32, shape, Field(9, raw))
}

// Weight is a float32 constant of seeded numbers.
func Weight(name string, shape ...int) []byte {
	return Floats(name, shape, conv.SeededSlice[float32](1, ir.Size(shape))...)
}

// Ints is a constant list of int64.
func Ints(name string, elements ...int) []byte {
	return Tensor(name, file.Int64, []int{len(elements)}, Numbers(7, elements...))
}

// External is the field of a tensor's that gives its data's "location", "offset" or "length".
func External(key, value string) []byte { return Field(13, Texts(1, key), Texts(2, value)) }
