package workload

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
)

// layerFields are the fields of an entry.
var layerFields = []string{
	"name", "x", "w", "pad", "pad_end", "stride", "dilation", "output_pad", "groups", "transposed", "gpu_batch",
}

var (
	// jsonStart finds the JSON after a title, a Markdown fence or "layers = ".
	jsonStart = regexp.MustCompile(`\[\s*[{\]]|\{\s*["'“‘]`)
	// wrapperStart matches an object that holds the list, as in {"layers": [{.
	wrapperStart = regexp.MustCompile(`^\{\s*"\w+"\s*:\s*\[\s*\{`)
)

// jsonReader reads layers from a list, or from a series of objects.
type jsonReader struct {
	collector
	data    []byte
	entries int

	// The line of an offset, so that each line end is counted once.
	offset, line int
}

func readJSON(data []byte) (File, error) {
	if len(data) > MaxJSONBytes {
		return File{}, tooLarge(MaxJSONBytes)
	}
	j := jsonReader{data: data, line: 1}
	start := 0
	if found := jsonStart.FindIndex(data); found != nil {
		start = found[0]
	}
	amongText := len(bytes.TrimSpace(data[:start])) > 0
	for {
		end, err := j.readValue(start)
		if err != nil {
			return File{}, err
		}
		rest := bytes.TrimLeft(data[end:], ", \t\r\n")
		start = len(data) - len(rest)
		switch {
		case len(bytes.Trim(rest, "` \t\r\n")) == 0:
			return j.file(), nil
		case amongText && rest[0] != '{' && rest[0] != '[':
			j.note(j.lineAt(start), "left out: the text after the JSON")
			return j.file(), nil
		}
	}
}

func (j *jsonReader) lineAt(offset int) int {
	j.offset, j.line = offset, j.line+countLines(j.data[j.offset:offset])
	return j.line
}

func countLines(data []byte) int { return bytes.Count(data, []byte("\n")) }

// readValue reads the entry or the list of entries at an offset, and returns where it ends.
func (j *jsonReader) readValue(start int) (end int, err error) {
	var value json.RawMessage
	if err := json.NewDecoder(bytes.NewReader(j.data[start:])).Decode(&value); err != nil {
		return 0, j.syntaxError(start, err)
	}
	end = start + len(value)
	if value[0] == '[' {
		return end, j.readList(start)
	}
	if wrapperStart.Match(value) && len(fieldsOf(value)) == 1 {
		return end, j.readList(start + bytes.IndexByte(value, '['))
	}
	return end, j.readEntry(start, value)
}

func (j *jsonReader) readList(start int) error {
	list := json.NewDecoder(bytes.NewReader(j.data[start:]))
	if _, err := list.Token(); err != nil {
		return errors.WithStack(err)
	}
	for list.More() {
		var entry json.RawMessage
		if err := list.Decode(&entry); err != nil {
			return errors.WithStack(err)
		}
		if err := j.readEntry(start+int(list.InputOffset())-len(entry), entry); err != nil {
			return err
		}
	}
	return nil
}

// syntaxError names the usual causes, which are habits from Python and JavaScript.
func (j *jsonReader) syntaxError(start int, err error) error {
	var syntax *json.SyntaxError
	if !errors.As(err, &syntax) {
		return errors.Errorf("line %d: bad JSON: it ends before its brackets close", j.lineAt(len(j.data)))
	}
	at := start + int(syntax.Offset) - 1
	before, culprit := bytes.TrimSpace(j.data[:at]), bytes.Runes(j.data[at:min(at+4, len(j.data))])[0]
	cause := ""
	switch {
	case strings.ContainsRune("]}", culprit) && bytes.HasSuffix(before, []byte(",")):
		cause = ": a comma stands before a closing bracket"
	case strings.ContainsRune("/#", culprit):
		cause = ": comments are not allowed"
	case strings.ContainsRune("'“”‘’", culprit):
		cause = ": want straight double quotes"
	case strings.ContainsRune("TF", culprit):
		cause = ": want true or false, in lower case"
	case culprit == '(':
		cause = ": want square brackets"
	case culprit == '\u00a0':
		cause = ": a no-break space stands for a plain one"
	}
	return errors.Wrapf(err, "line %d: bad JSON%s", j.lineAt(at), cause)
}

func (j *jsonReader) readEntry(offset int, entry []byte) error {
	line := j.lineAt(offset)
	if len(entry) > MaxLineBytes {
		return errors.Errorf("line %d: the entry is too long: the limit is %d MiB", line, MaxLineBytes>>20)
	}
	j.entries++
	fields := fieldsOf(entry)
	for _, note := range fieldNotes(fields) {
		j.note(line, note)
	}
	item, err := parseEntry(entry, fields)
	if err != nil {
		text := fmt.Sprintf("entry %d: %v", j.entries, err)
		j.refuse(line, sha256.Sum256([]byte(text)), text)
	} else {
		j.Items = append(j.Items, item)
	}
	return j.checkSize()
}

type field struct {
	name  string // in lower case if it is one of layerFields, since encoding/json takes any case
	value json.RawMessage
}

// fieldsOf lists the fields of valid JSON in order, repeated ones too. What is no object has none.
func fieldsOf(object []byte) (fields []field) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil
	}
	for decoder.More() {
		key, _ := decoder.Token()
		f := field{name: fmt.Sprint(key)}
		if decoder.Decode(&f.value) != nil {
			break
		}
		if lower := strings.ToLower(f.name); slices.Contains(layerFields, lower) {
			f.name = lower
		}
		fields = append(fields, f)
	}
	return fields
}

// fieldNotes warns of the fields whose values are lost.
func fieldNotes(fields []field) (notes []string) {
	seen := map[string]bool{}
	for _, f := range fields {
		switch {
		case !slices.Contains(layerFields, f.name):
			notes = append(notes, fmt.Sprintf("ignored the field %.40q%s", f.name, suggestField(f.name)))
		case seen[f.name]:
			notes = append(notes, fmt.Sprintf("the field %q is given twice: the last counts", f.name))
		}
		seen[f.name] = true
	}
	return notes
}

// suggestField knows the longer and shorter spellings of other frameworks, such as strides and group.
func suggestField(name string) string {
	name = strings.ToLower(name)
	for _, known := range slices.Backward(layerFields) { // pad_end before pad
		if min(len(name), len(known)) >= 3 && (strings.HasPrefix(name, known) || strings.HasPrefix(known, name)) {
			return fmt.Sprintf(": did you mean %q?", known)
		}
	}
	return ""
}

// checkFields refuses what encoding/json would read as zero, or as the default.
func checkFields(fields []field) error {
	for _, f := range fields {
		// The other fields hold no strings, so this word can only be a null.
		if f.name != "name" && slices.Contains(layerFields, f.name) && bytes.Contains(f.value, []byte("null")) {
			return errors.Errorf("field %s holds a null: give a value, or leave the field out", f.name)
		}
	}
	for _, name := range []string{"x", "w"} {
		if !slices.ContainsFunc(fields, func(f field) bool { return f.name == name }) {
			return errors.Errorf("has no field %s: want the input's shape in x, and the filter's in w", name)
		}
	}
	return nil
}

func parseEntry(data []byte, fields []field) (Item, error) {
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
		name := strings.TrimPrefix(mistyped.Field, "Layer.")
		return Item{}, errors.Errorf("field %s holds a %.40s: want %v", name, mistyped.Value, mistyped.Type)
	}
	if err := checkFields(fields); err != nil {
		return Item{}, err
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
