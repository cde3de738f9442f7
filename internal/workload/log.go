package workload

import (
	"bufio"
	"bytes"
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
	items   map[string]int      // by name
	remarks map[string]int      // by subject, in Refused or in Notes
	seen    map[string][]string // the notes on commands that need no parsing again
}

func readLog(r io.Reader) (File, error) {
	l := logReader{items: map[string]int{}, remarks: map[string]int{}, seen: map[string][]string{}}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, MaxLineBytes)
	lines.Split(splitLines)
	number := 1
	for lines.Scan() {
		l.line = number
		number += countLines(lines.Bytes())
		if !bytes.Contains(lines.Bytes(), []byte(program)) {
			continue
		}
		text := continuation.ReplaceAllString(colour.ReplaceAllString(lines.Text(), ""), " ")
		for _, rest := range strings.Split(text, program)[1:] {
			l.command(rest)
		}
		if err := l.checkSize(); err != nil {
			return File{}, err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return File{}, errors.Errorf("line %d is too long: the limit is %d MiB", number, MaxLineBytes>>20)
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

// command reads what follows the program's name.
func (l *logReader) command(text string) {
	text = quotedWord.ReplaceAllString(strings.TrimLeft(strings.TrimPrefix(text, ".exe"), `"'`), " $1")
	if end := commandEnd.FindStringIndex(text); end != nil {
		text = text[:end[0]]
	}
	words := strings.Fields(text)
	if len(words) == 0 {
		return
	}
	kind, words := words[0], words[1:]
	_, known := Commands[kind]
	if !slices.ContainsFunc(words, flagLike.MatchString) && !(known && len(words) == 0) {
		return // prose
	}
	if !strings.HasPrefix(kind, "conv") {
		l.remark(&l.Notes, "kind "+kind, fmt.Sprintf("left out: %.40q is not a convolution", kind))
		return
	}
	args, err := arguments(words)
	key := kind + " " + strings.Join(args, " ")
	notes, seen := l.seen[key]
	if err == nil && !seen {
		notes, err = l.convolution(kind, args)
	}
	if err != nil {
		l.remark(&l.Refused, "command "+key+err.Error(), err.Error())
		return
	}
	if len(l.seen) < MaxItems {
		l.seen[key] = notes
	}
	for _, note := range notes {
		l.remark(&l.Notes, "note "+note, note)
	}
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
	flags := pflag.NewFlagSet(kind, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	command := NewCommand(flags)
	if err := flags.Parse(args); err != nil {
		return nil, errors.Errorf("%.200s", err)
	}
	if flags.NArg() > 0 {
		return nil, errors.Errorf("%.40q stands among the flags", flags.Arg(0))
	}
	item, notes, err := command.Item(precision)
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

func (l *logReader) remark(list *[]Remark, subject, text string) {
	if i, ok := l.remarks[subject]; ok {
		(*list)[i].Repeats++
		return
	}
	l.remarks[subject] = len(*list)
	*list = append(*list, Remark{Line: l.line, Text: text})
}
