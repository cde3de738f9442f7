// Package workload reads the problems that users hand to the command line: a JSON
// list of layers, a log that holds MIOpenDriver commands, or one such command.
package workload

import (
	"bufio"
	"fmt"
	"io"
	"regexp"

	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
)

// Limits on a file.
const (
	MaxLogBytes  = 1 << 30
	MaxJSONBytes = 64 << 20
	MaxLineBytes = 1 << 20 // also of one entry of a JSON list
	MaxItems     = 100_000 // distinct layers, with those that cannot run
)

// Item is a layer, which has passed its checks, and the passes to run.
type Item struct {
	Name     string
	Layer    conv.Layer
	Passes   []conv.Pass
	GPUBatch int // replaces the batch in a benchmark on a GPU, unless 0
}

// Remark is about a line of a file, and later lines like it.
type Remark struct {
	Line    int
	Repeats int
	Text    string
}

func (r Remark) String() string {
	if r.Repeats > 0 {
		return fmt.Sprintf("line %d (and %d more): %s", r.Line, r.Repeats, r.Text)
	}
	return fmt.Sprintf("line %d: %s", r.Line, r.Text)
}

// File is what a file holds.
type File struct {
	Items   []Item
	Refused []Remark // convolutions that cannot run
	Notes   []Remark
}

func (f *File) checkSize() error {
	if len(f.Items)+len(f.Refused)+len(f.Notes) > MaxItems {
		return errors.Errorf("holds too many problems: the limit is %d", MaxItems)
	}
	return nil
}

// listOfObjects tells JSON from a log, which may open with a bracket too.
var listOfObjects = regexp.MustCompile(`^\s*\[\s*[{\]]`)

// Read reads a JSON list or a log. One bad problem is a remark, and not an error.
func Read(r io.Reader) (File, error) {
	text := bufio.NewReader(Text(r, MaxLogBytes))
	start, _ := text.Peek(text.Size()) // a failure comes again at the next read
	if listOfObjects.Match(start) {
		return readJSON(text)
	}
	return readLog(text)
}
