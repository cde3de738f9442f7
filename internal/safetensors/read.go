package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/pkg/errors"
	"github.com/x448/float16"
)

// File is a file whose header has been checked against its length.
type File struct {
	Entries  map[string]Entry
	Metadata map[string]string
	data     *io.SectionReader
}

// Open reads the header of a file of a size. It allocates nothing on the header's word.
func Open(r io.ReaderAt, size int64) (*File, error) {
	var length uint64
	if size < lengthBytes {
		return nil, errors.Errorf("it has only %d bytes", size)
	}
	if err := binary.Read(io.NewSectionReader(r, 0, lengthBytes), binary.LittleEndian, &length); err != nil {
		return nil, errors.WithStack(err)
	}
	if length > uint64(min(size-lengthBytes, maxHeader)) {
		return nil, errors.Errorf("it has %d bytes, and claims a header of %d", size, length)
	}
	start := lengthBytes + int64(length)
	f := &File{Entries: map[string]Entry{}, data: io.NewSectionReader(r, start, size-start)}
	if err := f.decodeHeader(io.NewSectionReader(r, lengthBytes, int64(length))); err != nil {
		return nil, errors.WithMessage(err, "its header")
	}
	if err := f.checkOffsets(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) decodeHeader(r io.Reader) error {
	var header map[string]json.RawMessage
	decoder := json.NewDecoder(r)
	if err := decoder.Decode(&header); err != nil {
		return errors.WithStack(err)
	}
	if _, err := decoder.Token(); err != io.EOF || header == nil {
		return errors.New("want one JSON object, and only spaces after it")
	}
	for name, raw := range header {
		var entry Entry
		var err error
		if name == metadataKey {
			err = json.Unmarshal(raw, &f.Metadata)
		} else if err = json.Unmarshal(raw, &entry); err == nil {
			f.Entries[name], err = entry, entry.check()
		}
		if err != nil {
			return errors.Wrapf(err, "entry %q", name)
		}
	}
	return nil
}

func (e Entry) check() error {
	if len(e.Offsets) != 2 || e.Offsets[0] < 0 || e.Offsets[1] < e.Offsets[0] {
		return errors.Errorf("the offsets are %v: want a start and an end", e.Offsets)
	}
	want, isKnown := elementBytes[e.Dtype]
	for _, size := range e.Shape {
		if size < 0 || size > 0 && want > math.MaxInt64/int64(size) {
			return errors.Errorf("no tensor has the shape %v", e.Shape)
		}
		want *= int64(size)
	}
	if isKnown && want != e.bytes() {
		return errors.Errorf("%s %v takes %d bytes, and is given %d", e.Dtype, e.Shape, want, e.bytes())
	}
	return nil
}

func (e Entry) bytes() int64 { return e.Offsets[1] - e.Offsets[0] }

// checkOffsets wants the tensors to fill the rest of the file exactly, as the format demands.
func (f *File) checkOffsets() error {
	var end int64
	for _, name := range slices.SortedFunc(maps.Keys(f.Entries), func(a, b string) int {
		return cmp.Or(slices.Compare(f.Entries[a].Offsets, f.Entries[b].Offsets), cmp.Compare(a, b))
	}) {
		offsets := f.Entries[name].Offsets
		if offsets[0] != end {
			return errors.Errorf("tensor %q starts at %d, and those before it end at %d", name, offsets[0], end)
		}
		end = offsets[1]
	}
	if end != f.data.Size() {
		return errors.Errorf("its header lists %d bytes of tensors, and %d follow it", end, f.data.Size())
	}
	return nil
}

// Floats reads a tensor of floats of any width.
func Floats[T float32 | float64](f *File, e Entry) ([]T, error) {
	switch e.Dtype {
	case "F16":
		return convert(f, e, func(bits uint16) T { return T(float16.Frombits(bits).Float32()) })
	case "BF16":
		return convert(f, e, func(bits uint16) T { return T(math.Float32frombits(uint32(bits) << 16)) })
	case "F32":
		return convert(f, e, func(x float32) T { return T(x) })
	case "F64":
		return convert(f, e, func(x float64) T { return T(x) })
	}
	return nil, errors.Errorf("it is %s: want F16, BF16, F32 or F64", e.Dtype)
}

// Integers reads a tensor of the type I64.
func Integers(f *File, e Entry) ([]int64, error) {
	if e.Dtype != "I64" {
		return nil, errors.Errorf("it is %s: want I64", e.Dtype)
	}
	return convert(f, e, func(x int64) int64 { return x })
}

// convert reads a piece at a time, so that a large tensor is not in memory twice.
func convert[From, To any](f *File, e Entry, to func(From) To) ([]To, error) {
	const pieceLength = 1 << 16
	r := io.NewSectionReader(f.data, e.Offsets[0], e.bytes())
	result := make([]To, e.bytes()/elementBytes[e.Dtype])
	stored := make([]From, min(len(result), pieceLength))
	for piece := range slices.Chunk(result, pieceLength) {
		if err := binary.Read(r, binary.LittleEndian, stored[:len(piece)]); err != nil {
			return nil, errors.WithStack(err)
		}
		for i := range piece {
			piece[i] = to(stored[i])
		}
	}
	return result, nil
}
