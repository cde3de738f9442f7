// Package safetensors reads and writes files of named tensors, as https://github.com/huggingface/safetensors
// describes them: the length of a header, the header in JSON, and then the elements, little-endian and row-major.
package safetensors

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/pkg/errors"
)

const (
	metadataKey = "__metadata__"
	lengthBytes = 8
	maxHeader   = 100_000_000 // as in the reference implementation
)

// Entry is what the header says of one tensor.
type Entry struct {
	Dtype   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

// elementBytes lacks the types that pack several elements into a byte.
var elementBytes = map[string]int64{
	"BOOL": 1, "U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E5M2": 1,
	"U16": 2, "I16": 2, "F16": 2, "BF16": 2,
	"U32": 4, "I32": 4, "F32": 4,
	"U64": 8, "I64": 8, "F64": 8,
}

// Tensor is a tensor to write.
type Tensor struct {
	Name  string
	Shape []int
	Data  any // a []float32, []float64 or []int64
}

func (t Tensor) dtype() string {
	switch t.Data.(type) {
	case []float32:
		return "F32"
	case []float64:
		return "F64"
	}
	return "I64"
}

// Write writes a whole file. Equal arguments give equal bytes.
func Write(w io.Writer, tensors []Tensor, metadata map[string]string) error {
	// With the widest first, each tensor is aligned for a reader that maps the file.
	tensors = slices.SortedStableFunc(slices.Values(tensors), func(a, b Tensor) int {
		return cmp.Compare(elementBytes[b.dtype()], elementBytes[a.dtype()])
	})
	header, err := encodeHeader(tensors, metadata)
	if err != nil {
		return err
	}
	parts := []any{uint64(len(header)), header}
	for _, t := range tensors {
		parts = append(parts, t.Data)
	}
	buffered := bufio.NewWriter(w)
	for _, part := range parts {
		if err := binary.Write(buffered, binary.LittleEndian, part); err != nil {
			return errors.WithStack(err)
		}
	}
	return errors.WithStack(buffered.Flush())
}

func encodeHeader(tensors []Tensor, metadata map[string]string) ([]byte, error) {
	// JSON would quietly replace bytes that are not UTF-8.
	for key, value := range metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return nil, errors.Errorf("the metadata under %q is not UTF-8", key)
		}
	}
	entries := map[string]any{metadataKey: metadata}
	var offset int64
	for _, t := range tensors {
		if _, isTaken := entries[t.Name]; isTaken || !utf8.ValidString(t.Name) {
			return nil, errors.Errorf("the name %q is taken, or is not UTF-8", t.Name)
		}
		end := offset + int64(binary.Size(t.Data))
		entries[t.Name], offset = Entry{t.dtype(), append([]int{}, t.Shape...), []int64{offset, end}}, end
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	for len(header)%8 != 0 {
		header = append(header, ' ')
	}
	if len(header) > maxHeader {
		return nil, errors.Errorf("the names and metadata take %d bytes: want at most %d", len(header), maxHeader)
	}
	return header, nil
}
