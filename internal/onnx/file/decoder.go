package file

import (
	"encoding/binary"
	"io/fs"
	"iter"
	"math"

	"github.com/pkg/errors"
	"google.golang.org/protobuf/encoding/protowire"
)

// recordBytes is about what a node, an attribute or a tensor takes besides its data.
const recordBytes = 256

// decoder reports a bad file by a panic, which catch turns into an error.
type decoder struct {
	folder       fs.FS
	limit, used  int
	depth, nodes int
}

type failure struct{ error }

func (d *decoder) catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = cause.error
	default:
		panic(cause)
	}
}

func (d *decoder) require(holds bool, format string, args ...any) {
	if !holds {
		panic(failure{errors.Errorf(format, args...)})
	}
}

func (d *decoder) check(err error, format string, args ...any) {
	if err != nil {
		panic(failure{errors.Wrapf(err, format, args...)})
	}
}

// charge must come before the allocation that it counts.
func (d *decoder) charge(bytes int) {
	if bytes > d.limit-d.used {
		d.check(ErrTooLarge, "the model takes more than %d bytes", d.limit)
	}
	d.used += bytes
}

// field is one entry of a message. It has bytes or a scalar, as its wire type says.
type field struct {
	number protowire.Number
	wire   protowire.Type
	bytes  []byte
	scalar uint64
}

func (d *decoder) fields(data []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for rest := data; len(rest) > 0; {
			var f field
			var size int
			f.number, f.wire, size = protowire.ConsumeTag(rest)
			rest = d.skip(rest, size)
			switch f.wire {
			case protowire.VarintType:
				f.scalar, size = protowire.ConsumeVarint(rest)
			case protowire.Fixed64Type:
				f.scalar, size = protowire.ConsumeFixed64(rest)
			case protowire.Fixed32Type:
				var bits uint32
				bits, size = protowire.ConsumeFixed32(rest)
				f.scalar = uint64(bits)
			case protowire.BytesType:
				f.bytes, size = protowire.ConsumeBytes(rest)
			default:
				size = -1
			}
			if rest = d.skip(rest, size); !yield(f) {
				return
			}
		}
	}
}

// skip takes what package protowire has consumed, which is negative if it failed.
func (d *decoder) skip(data []byte, size int) []byte {
	d.require(size >= 0, "the file is cut short, damaged, or not an ONNX model")
	return data[size:]
}

// message follows field numbers through nested messages.
func (d *decoder) message(data []byte, path ...protowire.Number) (inner []byte, found bool) {
	for f := range d.fields(data) {
		if f.number == path[0] && len(path) == 1 {
			return f.bytes, true
		}
		if f.number == path[0] {
			return d.message(f.bytes, path[1:]...)
		}
	}
	return nil, false
}

func (d *decoder) text(f field) string {
	const header = 16
	d.charge(header + len(f.bytes))
	return string(f.bytes)
}

// appendInts takes a repeated field's entry, which holds one number or is packed with many.
func (d *decoder) appendInts(numbers []int, f field) []int {
	if f.wire != protowire.BytesType {
		d.charge(8)
		return append(numbers, int(f.scalar))
	}
	for rest := f.bytes; len(rest) > 0; {
		number, size := protowire.ConsumeVarint(rest)
		d.charge(8)
		numbers, rest = append(numbers, int(number)), d.skip(rest, size)
	}
	return numbers
}

func (d *decoder) appendFloats(numbers []float64, f field, t Type) []float64 {
	raw := d.appendRaw(nil, f, t)
	d.charge(len(raw) / t.size() * 8)
	for ; len(raw) > 0; raw = raw[t.size():] {
		numbers = append(numbers, t.Decode(raw))
	}
	return numbers
}

// appendRaw takes an entry of a repeated field of floats, as little-endian bytes.
func (d *decoder) appendRaw(raw []byte, f field, t Type) []byte {
	switch f.wire {
	case protowire.BytesType:
		d.require(len(f.bytes)%t.size() == 0, "a list of %v has %d bytes", t, len(f.bytes))
		if raw == nil {
			return f.bytes[:len(f.bytes):len(f.bytes)]
		}
		return append(raw, f.bytes...)
	case protowire.Fixed32Type:
		d.require(t == Float32, "a list of %v holds a float32", t)
		return binary.LittleEndian.AppendUint32(raw, uint32(f.scalar&math.MaxUint32))
	}
	d.require(t == Float64 && f.wire == protowire.Fixed64Type, "a list of %v holds something else", t)
	return binary.LittleEndian.AppendUint64(raw, f.scalar)
}
