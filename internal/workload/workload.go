// Package workload reads the problems that users hand to the command line: a JSON
// list of layers, a log that holds MIOpenDriver commands, or one such command.
package workload

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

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

type digest [sha256.Size]byte

// collector builds a File, in which a remark that repeats stands once.
type collector struct {
	File
	remarks map[digest]int // indices in Refused or in Notes, by subject
}

func (c *collector) note(line int, text string) {
	c.remark(&c.Notes, line, sha256.Sum256([]byte(text)), text)
}

// refuse counts one problem for each subject, even if their reasons read alike.
func (c *collector) refuse(line int, subject digest, reason string) {
	c.remark(&c.Refused, line, subject, reason)
}

func (c *collector) remark(list *[]Remark, line int, subject digest, text string) {
	if i, ok := c.remarks[subject]; ok {
		(*list)[i].Repeats++
		return
	}
	if c.remarks == nil {
		c.remarks = map[digest]int{}
	}
	c.remarks[subject] = len(*list)
	*list = append(*list, Remark{Line: line, Text: text})
}

func (c *collector) checkSize() error {
	if len(c.Items)+len(c.Refused)+len(c.Notes) > MaxItems {
		return errors.Errorf("holds too many problems: the limit is %d", MaxItems)
	}
	return nil
}

func (c *collector) file() File {
	slices.SortStableFunc(c.Notes, func(a, b Remark) int { return a.Line - b.Line })
	return c.File
}

var (
	// listOfObjects tells JSON from a log, which may open with a bracket too.
	listOfObjects = regexp.MustCompile(`^\s*\[\s*[{\]]`)
	// shapeField finds layers in other forms: one object, one a line, or a list among text.
	shapeField = regexp.MustCompile(`["'“‘][xw]["'”’]\s*:\s*[\[(]`)
)

// Read reads JSON layers or a log. One bad problem is a remark, and not an error.
func Read(r io.Reader) (File, error) {
	text := bufio.NewReader(Text(r, MaxLogBytes))
	start, _ := text.Peek(text.Size()) // a failure comes again at the next read
	isList := listOfObjects.Match(start)
	if !isList && !shapeField.Match(start) {
		return readLog(text)
	}
	data, err := io.ReadAll(io.LimitReader(text, MaxJSONBytes+1))
	if err != nil {
		return File{}, err
	}
	// A log may hold JSON, or be JSON itself, and a layer may be named after its command.
	f, err := readJSON(data)
	if isList && shapeField.Match(start) && err != nil || isList && len(f.Items) > 0 {
		return f, err
	}
	mayBeLog := strings.Contains(lowerASCII(string(data)), program) || !isList && len(data) > MaxJSONBytes
	if !mayBeLog {
		return f, err
	}
	log, logErr := readLog(io.MultiReader(bytes.NewReader(data), text))
	if len(log.Items)+len(log.Refused) == 0 && logErr == nil {
		return f, err
	}
	return log, logErr
}
