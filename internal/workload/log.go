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

// program is in lower case, and matches in any.
const program = "miopendriver"

const (
	noCommand  = "left out: no MIOpenDriver command with flags was found here"
	looseFlags = "left out: flags that belong to no command; join them to theirs with a backslash"
)

// nearLines is how far after a command a line of flags is taken for a lost part of it.
const nearLines = 5

// Bounds on logReader.begun.
const maxBegun, maxBegunBytes = 10_000, 1 << 10

var (
	// unnamedProgram matches a command whose program is left off, or is a shell's variable.
	unnamedProgram = regexp.MustCompile(`(^\s*|\$\{?\w+\}?\s+)(conv|CBAInfer)(\w*\d)?\s+-`)
	// someFlags matches what is surely part of a command if one is near, and manyFlags wherever it stands.
	someFlags = regexp.MustCompile(`(^|\W)(-F|--forw)\W+\d|(^|\W)-[a-zA-Z] \d+ -[a-zA-Z] \d`)
	manyFlags = regexp.MustCompile(`-n \d+ -c \d+ -`)
)

// logReader merges a log's repeated commands: a training run logs each at every step.
type logReader struct {
	collector
	line    int
	current *mention // which the next line may go on with

	lastCommandLine int // where a command last began or went on
	lastUsedLine    int // where a command last began
	unusedLine      int // holds a mention that is no command, and has not been reported yet

	commands map[string]*Command // by kind
	items    map[string]int      // indices in Items, by name

	// Most commands are repeats, so these save most of the time.
	begun map[string]mention // by the text after the program's name
	seen  map[digest]reading // by whole command
}

// reading is what one command has to say, beside its item.
type reading struct {
	notes   []string
	refusal string
}

func readLog(r io.Reader) (File, error) {
	l := logReader{
		commands: map[string]*Command{}, items: map[string]int{},
		begun: map[string]mention{}, seen: map[digest]reading{},
	}
	for kind := range Commands {
		flags := pflag.NewFlagSet(kind, pflag.ContinueOnError)
		flags.SetOutput(io.Discard)
		l.commands[kind] = NewCommand(kind, flags)
	}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, MaxLineBytes)
	lines.Split(splitLines)
	for l.line = 1; lines.Scan(); l.line += countLines(lines.Bytes()) {
		l.readLine(lines.Text())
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
	l.finish()
	l.reportUnused()
	return l.file(), nil
}

// splitLines keeps the line ends. It ends a line at a carriage return too, since a
// progress bar may write megabytes with nothing else.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 {
		return i + 1, data[:i+1], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

func (l *logReader) nearCommand() bool {
	return l.lastCommandLine > 0 && l.line-l.lastCommandLine <= nearLines
}

func (l *logReader) readLine(line string) {
	// Most lines of a log need no closer look. A colour code may stand inside the program's name.
	if l.current == nil && !l.nearCommand() && !strings.Contains(lowerASCII(line), "driver") &&
		!strings.Contains(line, "-n ") && !strings.Contains(line, "\x1b") && !mayHoldUnnamed(line) {
		return
	}
	for i, part := range plainLines(line) {
		if l.readCommands(part) {
			continue
		}
		if l.current != nil && l.current.extend(part, l.commands["conv"].knows) {
			l.lastCommandLine = l.line
			continue
		}
		// The rest of a record, after the line end that closed its message, does not end a command.
		if i == 0 || !strings.HasPrefix(part, `"`) {
			l.finish()
		}
		if manyFlags.MatchString(part) || l.nearCommand() && someFlags.MatchString(part) {
			l.note(l.line, looseFlags)
		}
	}
}

func mayHoldUnnamed(line string) bool {
	return strings.Contains(line, " -") && (strings.Contains(line, "conv") || strings.Contains(line, "CBAInfer"))
}

// lowerASCII keeps every byte in its place, which strings.ToLower does not.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}

// readCommands reads the commands that begin in a line, and reports whether it mentions any.
func (l *logReader) readCommands(line string) bool {
	parts := strings.Split(lowerASCII(line), program)
	if len(parts) == 1 {
		return mayHoldUnnamed(line) && l.readUnnamed(line)
	}
	end := 0
	for i, part := range parts {
		if i > 0 {
			start := end + len(program)
			text := line[start : start+len(part)]
			l.begin(line[end-len(parts[i-1]):end], strings.TrimPrefix(text, ".exe"))
			end = start
		}
		end += len(part)
	}
	return true
}

func (l *logReader) readUnnamed(line string) bool {
	match := unnamedProgram.FindStringSubmatchIndex(line)
	if match == nil {
		return false
	}
	start := match[3]
	// A line that was wrapped before the kind, or between -m and conv, belongs to the command above.
	m := l.current
	incomplete := m != nil && !m.ended && (m.kind == "" || m.awaitsValue())
	if incomplete && !strings.Contains(line[:start], "$") {
		return false
	}
	l.begin(line[:start], line[start:])
	return true
}

func (l *logReader) begin(prefix, text string) {
	l.finish()
	m, ok := l.begun[text]
	if !ok {
		text = strings.Clone(text) // not to keep the whole line
		m.add(text)
		if len(l.begun) < maxBegun && len(text) < maxBegunBytes {
			l.begun[text] = m
		}
	}
	m.line, m.prefix = l.line, prefix
	m.skipped, m.args, m.notes = slices.Clip(m.skipped), slices.Clone(m.args), slices.Clip(m.notes)
	l.current, l.lastCommandLine = &m, l.line
}

// finish takes in the current mention, to which nothing more can be added.
func (l *logReader) finish() {
	m := l.current
	if m == nil {
		return
	}
	l.current = nil
	if m.line != l.unusedLine {
		l.reportUnused()
	}
	if last := len(m.args) - 1; last > 0 && strings.Trim(m.args[last], "-") == "" {
		m.args = m.args[:last]
		m.notes = append(m.notes, "the command may be cut short: it ends in a hyphen")
	}
	for _, note := range m.notes {
		l.note(m.line, note)
	}
	asksForHelp := slices.Contains(m.args, "--help") || slices.Contains(m.args, "-h")
	if asksForHelp || len(m.args) == 0 && m.refusal == "" {
		if m.line != l.lastUsedLine {
			l.unusedLine = m.line
		}
		return
	}
	l.unusedLine, l.lastUsedLine = 0, m.line

	subject := fmt.Sprint(m.kind, " ", m.hasLoggerPrefix(), " ", m.refusal, " ", strings.Join(m.args, " "))
	key := sha256.Sum256([]byte(subject))
	r, ok := l.seen[key]
	if !ok {
		r = l.read(m)
		if len(l.seen) < MaxItems {
			l.seen[key] = r
		}
	}
	if r.refusal != "" {
		l.refuse(m.line, key, r.refusal)
	}
	for _, note := range r.notes {
		l.note(m.line, note)
	}
}

func (l *logReader) reportUnused() {
	if l.unusedLine != 0 {
		l.note(l.unusedLine, noCommand)
		l.unusedLine = 0
	}
}

// read adds a command's layer to the items.
func (l *logReader) read(m *mention) reading {
	command := l.commands[m.kind]
	mayBeConvolution := strings.HasPrefix(m.kind, "conv") || strings.HasPrefix(m.kind, "CBAInfer") ||
		strings.ContainsAny(m.kind, "${%")
	switch {
	case !mayBeConvolution:
		return reading{notes: []string{fmt.Sprintf("left out: %.40q is not a convolution", m.kind)}}
	case m.refusal != "":
		return reading{refusal: m.refusal}
	case command == nil:
		return reading{refusal: fmt.Sprintf("%.40q is not supported: want conv, convfp16 or convbfp16", m.kind)}
	}
	args, notes := DropUnknownFlags(command.flags, m.args)
	if len(args) == 0 {
		return reading{refusal: "none of its flags is known", notes: notes}
	}
	if err := command.parse(args); err != nil {
		return reading{refusal: err.Error(), notes: notes}
	}
	command.logged = m.logged()
	item, more, err := command.Item()
	switch {
	case errors.Is(err, errNoConvolution):
		return reading{notes: []string{"left out: " + err.Error()}}
	case err != nil:
		return reading{refusal: err.Error(), notes: notes}
	case m.hasLoggerPrefix() && command.fusion == nil && !command.flags.Changed("forw"):
		notes = append(notes, "the command may be cut short: MIOpen logs a -F, and without one all passes run")
	}
	l.add(item)
	return reading{notes: append(notes, more...)}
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
