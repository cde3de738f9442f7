package workload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
)

func readJSON(r io.Reader) (File, error) {
	data, err := io.ReadAll(&limited{source: r, limit: MaxJSONBytes})
	if err != nil {
		return File{}, err
	}
	var syntax *json.SyntaxError
	if err := json.Unmarshal(data, new(json.RawMessage)); errors.As(err, &syntax) {
		return File{}, errors.Wrapf(err, "line %d: bad JSON", 1+countLines(data[:syntax.Offset]))
	}
	list := json.NewDecoder(bytes.NewReader(data))
	if _, err := list.Token(); err != nil {
		return File{}, errors.WithStack(err)
	}
	var f File
	line, counted := 1, 0
	for list.More() {
		var entry json.RawMessage
		if err := list.Decode(&entry); err != nil {
			return File{}, errors.WithStack(err)
		}
		start := int(list.InputOffset()) - len(entry)
		line, counted = line+countLines(data[counted:start]), start
		if len(entry) > MaxLineBytes {
			return File{}, errors.Errorf("line %d: the entry is too long: the limit is %d MiB", line, MaxLineBytes>>20)
		}
		if item, err := parseEntry(entry); err != nil {
			err = errors.Wrapf(err, "entry %d", len(f.Items)+len(f.Refused)+1)
			f.Refused = append(f.Refused, Remark{Line: line, Text: err.Error()})
		} else {
			f.Items = append(f.Items, item)
		}
		if err := f.checkSize(); err != nil {
			return File{}, err
		}
	}
	return f, nil
}

func countLines(data []byte) int { return bytes.Count(data, []byte("\n")) }

func parseEntry(data []byte) (Item, error) {
	entry := struct {
		Name string `json:"name"`
		conv.Layer
		GPUBatch int `json:"gpu_batch"`
	}{Layer: conv.Layer{Groups: 1}}
	var mistyped *json.UnmarshalTypeError
	if err := json.Unmarshal(data, &entry); errors.As(err, &mistyped) {
		if mistyped.Field == "" {
			return Item{}, errors.Errorf("is a %s: want an object with x and w", mistyped.Value)
		}
		return Item{}, errors.Errorf("field %s holds a %.40s: want %v", strings.TrimPrefix(mistyped.Field, "Layer."), mistyped.Value, mistyped.Type)
	}
	if _, err := entry.Problem(conv.Forward); err != nil {
		return Item{}, err
	}
	item := Item{cmp.Or(entry.Name, nameOf(entry.Layer)), entry.Layer, slices.Clone(conv.Passes[:]), entry.GPUBatch}
	if _, err := item.OnGPU().Layer.Problem(conv.Forward); err != nil {
		return Item{}, errors.Wrap(err, "with gpu_batch")
	}
	return item, nil
}

// OnGPU returns the item with the batch that it has in a benchmark on a GPU.
func (item Item) OnGPU() Item {
	item.Layer.X = slices.Clone(item.Layer.X)
	item.Layer.X[0] = cmp.Or(item.GPUBatch, item.Layer.X[0])
	return item
}
