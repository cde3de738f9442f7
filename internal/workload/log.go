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

	"github.com/pkg/errors"
	"github.com/spf13/pflag"
)

const program = "MIOpenDriver"

var (
	colour       = regexp.MustCompile("\x1b\\[[0-9;]*[mK]")
	continuation = regexp.MustCompile(`\\(\r?\n|\r)`)
	// flagLike takes in the dashes that word processors put for a hyphen, so that they are refused.
	flagLike   = regexp.MustCompile(`^(\p{Pd}{1,2}[a-zA-Z]|-[!@$#^%_])`)
	quotedWord = regexp.MustCompile(`\s["']([\w./-]+)["']`)
	// commandEnd is a shell's syntax, or the end of the string or sentence that the command stands in.
	commandEnd = regexp.MustCompile(`\s(#|\d>)|[|;&<>"')\]}\x60]|\\[nr]|\.(\s|$)|,\s*$`)
)

// logReader merges a log's repeated commands: a training run logs each at every step.
type logReader struct {
	File
	line    int
	command *Command
	items   map[string]int     // by name
	remarks map[digest]int     // by subject, in Refused or in Notes
	seen    map[digest]reading // by text, which saves most of the time
}

type digest [sha256.Size]byte

// reading is what one command has to say, beside its item.
type reading struct {
	notes   []string
	refusal string
	subject digest // of the refusal: the command without the text around it
}

func readLog(r io.Reader) (File, error) {
	flags := pflag.NewFlagSet(program, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	l := logReader{command: NewCommand(flags), items: map[string]int{}, remarks: map[digest]int{}, seen: map[digest]reading{}}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, MaxLineBytes)
	lines.Split(splitLines)
	for l.line = 1; lines.Scan(); l.line += countLines(lines.Bytes()) {
		if !bytes.Contains(lines.Bytes(), []byte(program)) {
			continue
		}
		for _, rest := range bytes.Split(lines.Bytes(), []byte(program))[1:] {
			l.take(rest)
		}
		if err := l.checkSize(); err != nil {
			return File{}, err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return File{}, errors.Errorf("line %d is too long: the limit is %d MiB", l.line, MaxLineBytes>>20)
	}
	if err := lines.Err(); err != nil {
		return File{}, err
	}
	return l.File, nil
}

// splitLines keeps the line ends. It ends a line at a carriage return too, which a
// progress bar writes without number, and not after a backslash, as a shell does not.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for end := 0; ; {
		i := bytes.IndexAny(data[end:], "\r\n")
		if i < 0 {
			break
		}
		end += i + 1
		if before := data[:end-1]; !bytes.HasSuffix(before, []byte(`\`)) && !bytes.HasSuffix(data[:end], []byte("\\\r\n")) {
			return end, data[:end], nil
		}
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// take reads what follows the program's name.
func (l *logReader) take(text []byte) {
	key := sha256.Sum256(text)
	r, ok := l.seen[key]
	if !ok {
		r = l.parse(split(string(text)))
		if len(l.seen) < MaxItems {
			l.seen[key] = r
		}
	}
	if r.refusal != "" {
		l.remark(&l.Refused, r.subject, r.refusal)
	}
	for _, note := range r.notes {
		l.remark(&l.Notes, sha256.Sum256([]byte(note)), note)
	}
}

// split returns the words of a command, and perhaps of some text after it.
func split(text string) []string {
	text = continuation.ReplaceAllString(colour.ReplaceAllString(text, ""), " ")
	text = quotedWord.ReplaceAllString(strings.TrimLeft(strings.TrimPrefix(text, ".exe"), `"'`), " $1")
	if end := commandEnd.FindStringIndex(text); end != nil {
		text = text[:end[0]]
	}
	return strings.Fields(text)
}

func (l *logReader) parse(words []string) (r reading) {
	if len(words) == 0 || !slices.ContainsFunc(words[1:], flagLike.MatchString) {
		return r // prose
	}
	kind, words := words[0], words[1:]
	if !strings.HasPrefix(kind, "conv") {
		return reading{notes: []string{fmt.Sprintf("left out: %.40q is not a convolution", kind)}}
	}
	args, err := arguments(words)
	if err == nil {
		r.notes, err = l.convolution(kind, args)
	}
	if err != nil {
		r.refusal, r.subject = err.Error(), sha256.Sum256(fmt.Append(nil, kind, args, err))
	}
	return r
}

// arguments returns the flags with their values, without the text that follows them.
func arguments(words []string) ([]string, error) {
	var args []string
	for len(words) > 0 && flagLike.MatchString(words[0]) {
		if !strings.HasPrefix(words[0], "-") {
			return nil, errors.Errorf("%.40q starts with a dash: want a hyphen", words[0])
		}
		count := min(2, len(words))
		if strings.Contains(words[0], "=") {
			count = 1
		}
		args, words = append(args, words[:count]...), words[count:]
	}
	// Flags after a stray word would be lost, and their defaults taken in silence.
	if slices.ContainsFunc(words, flagLike.MatchString) {
		return nil, errors.Errorf("%.40q stands among the flags", words[0])
	}
	return args, nil
}

func (l *logReader) convolution(kind string, args []string) (notes []string, err error) {
	precision, ok := Commands[kind]
	if !ok {
		return nil, errors.Errorf("%.40q is not supported: want conv, convfp16 or convbfp16", kind)
	}
	if err := l.command.parse(args); err != nil {
		return nil, err
	}
	item, notes, err := l.command.Item(precision)
	if err != nil {
		return nil, err
	}
	l.add(item)
	return notes, nil
}

func (l *logReader) add(item Item) {
	i, ok := l.items[item.Name]
	if !ok {
		l.items[item.Name] = len(l.Items)
		l.Items = append(l.Items, item)
		return
	}
	passes := append(l.Items[i].Passes, item.Passes...)
	slices.Sort(passes)
	l.Items[i].Passes = slices.Compact(passes)
}

func (l *logReader) remark(list *[]Remark, subject digest, text string) {
	if i, ok := l.remarks[subject]; ok {
		(*list)[i].Repeats++
		return
	}
	l.remarks[subject] = len(*list)
	*list = append(*list, Remark{Line: l.line, Text: text})
}
