package file

import (
	"embed"
	"encoding/binary"
	"io"
	"io/fs"
	"math"
	"path"
	"strconv"
	"strings"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
)

const maxRank = 16

// Tensor is a constant. It never changes.
type Tensor struct {
	Name  string
	Type  Type
	Shape []int
	// Data has the elements in the type's carrier, or nothing if the type is not supported.
	Data driver.Buffer
}

// NewTensor returns a tensor with an element for each index.
func NewTensor(t Type, shape []int, element func(i int) float64) *Tensor {
	count := 1
	for _, size := range shape {
		count *= size
	}
	tensor := &Tensor{Type: t, Shape: shape}
	if t.Carrier() == conv.Float32 {
		tensor.Data = fill[float32](count, element)
	} else {
		tensor.Data = fill[float64](count, element)
	}
	return tensor
}

func fill[T conv.Float](count int, element func(i int) float64) driver.Buffer {
	data := make([]T, count)
	for i := range data {
		data[i] = T(element(i))
	}
	return driver.HostBuffer(data)
}

func (d *decoder) tensor(data []byte) *Tensor {
	d.charge(recordBytes)
	t := &Tensor{Shape: []int{}}
	var raw []byte
	var integers []int
	external := map[string]string{}
	for f := range d.fields(data) {
		switch f.number {
		case 1:
			t.Shape = d.appendInts(t.Shape, f)
		case 2:
			t.Type = Type(f.scalar)
		case 4:
			raw = d.appendRaw(raw, f, Float32)
		case 10:
			raw = d.appendRaw(raw, f, Float64)
		case 5, 7, 11:
			integers = d.appendInts(integers, f)
		case 8:
			t.Name = d.text(f)
		case 9:
			raw = f.bytes[:len(f.bytes):len(f.bytes)]
		case 13:
			key, _ := d.message(f.bytes, 1)
			value, _ := d.message(f.bytes, 2)
			external[d.text(field{bytes: key})] = d.text(field{bytes: value})
		}
	}
	count := d.count(t)
	if !t.Type.Supported() { // which is an error only if it is used
		return t
	}
	if external["location"] != "" {
		raw = d.external(t, count*t.Type.size(), external)
	}

	size := t.Type.size()
	given, element := len(raw)/size, func(i int) float64 { return t.Type.Decode(raw[i*size:]) }
	switch {
	case len(integers) > 0:
		given, element = len(integers), func(i int) float64 { return t.Type.fromBits(uint64(integers[i])) }
	case t.Type == Float32: // nearly all weights, so it has a short path
		element = func(i int) float64 { return float64(math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:]))) }
	}
	d.require(given == count && len(raw)%size == 0,
		"tensor %q has %d elements: want %d for its shape %v", t.Name, given, count, t.Shape)
	d.charge(count * t.Type.Carrier().Size())
	t.Data = NewTensor(t.Type, t.Shape, element).Data
	return t
}

// count returns a tensor's elements, having checked that they cannot overflow.
func (d *decoder) count(t *Tensor) int {
	d.require(len(t.Shape) <= maxRank, "tensor %q has %d axes: the limit is %d", t.Name, len(t.Shape), maxRank)
	count, bound := 1, 1
	for _, size := range t.Shape {
		d.require(size >= 0 && size <= conv.MaxElements/bound, "tensor %q has the impossible shape %v", t.Name, t.Shape)
		count, bound = count*size, bound*max(size, 1)
	}
	return count
}

// external reads a tensor's bytes from another file of the model's folder.
func (d *decoder) external(t *Tensor, bytes int, entries map[string]string) []byte {
	name := path.Clean(strings.ReplaceAll(entries["location"], `\`, "/"))
	d.require(fs.ValidPath(name) && !strings.Contains(name, ":"),
		"tensor %q keeps its data in %q, which is outside the model's folder", t.Name, entries["location"])
	number := func(key string, missing int) int {
		if entries[key] == "" {
			return missing
		}
		n, err := strconv.Atoi(entries[key])
		d.require(err == nil && n >= 0, "tensor %q has the %s %q: want a number of bytes", t.Name, key, entries[key])
		return n
	}
	offset, length := number("offset", 0), number("length", bytes)
	d.require(length == bytes,
		"tensor %q has %d bytes in %q: want %d for its shape %v", t.Name, length, name, bytes, t.Shape)

	info, err := fs.Stat(d.folder, name)
	d.check(err, "tensor %q keeps its data in %q, which must be in the model's folder", t.Name, name)
	d.require(info.Mode().IsRegular(), "tensor %q keeps its data in %q, which is not a plain file", t.Name, name)
	d.require(int64(offset) <= info.Size()-int64(length),
		"tensor %q needs %d bytes at %d of %q, which has %d: it is cut short, or a Git LFS pointer",
		t.Name, length, offset, name, info.Size())
	d.charge(length)
	defer func() { d.used -= length }() // the bytes are dropped once they are decoded

	f, err := d.folder.Open(name)
	d.check(err, "reading tensor %q", t.Name)
	defer f.Close()
	if seeker, ok := f.(io.Seeker); ok {
		_, err = seeker.Seek(int64(offset), io.SeekStart)
	} else {
		_, err = io.CopyN(io.Discard, f, int64(offset))
	}
	d.check(err, "reading tensor %q", t.Name)
	raw := make([]byte, length)
	_, err = io.ReadFull(f, raw)
	d.check(err, "reading tensor %q", t.Name)
	return raw
}

// DecodeTensor reads the bytes of a file that holds one tensor, as ONNX's test data does.
func DecodeTensor(data []byte, limit int) (t *Tensor, err error) {
	d := &decoder{folder: embed.FS{}, limit: limit}
	defer d.catch(&err)
	return d.tensor(data), nil
}
