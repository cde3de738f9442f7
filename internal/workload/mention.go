package workload

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// mention is a place where a log names MIOpenDriver, and the command that follows, if one does.
// It is collected a line at a time, since commands get wrapped.
type mention struct {
	line   int
	prefix string // the text before it on its line

	skipped []string // words between the program and the kind
	kind    string   // conv, bnorm, ...
	args    []string
	notes   []string
	refusal string

	lastLine  string
	continued bool // whether lastLine ended in a backslash or the like
	ended     bool // whether no more flags can follow
}

// maxSkipped allows for a label before the kind, as in "MIOpenDriver.exe command line: conv".
const maxSkipped = 3

var (
	convolutionKind = regexp.MustCompile(`^(conv|CBAInfer)(\w*\d)?$`)
	// wellFormedFlag is stricter than isFlag, which takes in -rw-r--r-- and -Bob.
	wellFormedFlag = regexp.MustCompile(`^(-[a-zA-Z` + flagSymbols + `](-?\d+|=.*)?|--[a-zA-Z]\w*(=.*)?)$`)
	namedValue     = regexp.MustCompile(`^(conv|trans|default|same|valid|NCD?HW|ND?HWC)$`)
)

func isValue(word string) bool { return isNumber(word) || namedValue.MatchString(word) }

func (m *mention) awaitsValue() bool {
	return len(m.args) > 0 && isFlag(m.args[len(m.args)-1]) && !holdsValue(m.args[len(m.args)-1])
}

// holdsValue reports whether a flag has its value in the same word, as -n2 and --forw=1 do.
func holdsValue(flag string) bool {
	return strings.Contains(flag, "=") || flag[1] != '-' && len(flag) > 2
}

// add takes the text that follows on one line.
func (m *mention) add(text string) {
	text, m.continued = cutContinuation(text)
	m.lastLine = text
	words, afterSoftEnd := splitWords(text), false
	for i, word := range words {
		switch {
		case m.ended:
			return
		case m.kind == "":
			m.seekKind(word)
		case word == softEnd:
			afterSoftEnd = true
			continue
		case word == hardEnd && len(m.args) == 0 && i < len(words)-1 && isFlag(words[i+1]):
			// The kind stood in a code span of its own.
		case word == hardEnd, afterSoftEnd && isFlag(word) && slices.Contains(m.args, word):
			m.ended = true
		case isFlag(word), m.awaitsValue():
			m.args = append(m.args, word)
		case i == len(words)-1 && (word == "-" || word == "--"):
			m.args = append(m.args, word) // the rest of the flag may be on the next line
		default:
			m.endAt(words[i:], afterSoftEnd)
			return
		}
		afterSoftEnd = false
	}
}

func (m *mention) seekKind(word string) {
	switch {
	case word == softEnd, word == hardEnd, strings.Trim(word, ":=-*_") == "":
	case convolutionKind.MatchString(word):
		m.kind = word
	case isFlag(word) && len(m.skipped) == 1:
		m.kind, m.args = m.skipped[0], []string{word}
	case isFlag(word), len(m.skipped) == maxSkipped:
		m.ended = true
	default:
		m.skipped = append(m.skipped, word)
	}
}

// endAt ends the flags at a word that is neither a flag nor a value. Whatever might have been
// meant as part of the command is reported, since a lost flag takes its default in silence.
func (m *mention) endAt(words []string, afterSoftEnd bool) {
	stray := words[0]
	if end := slices.IndexFunc(words, func(w string) bool { return w == softEnd || w == hardEnd }); end >= 0 {
		words = words[:end]
	}
	switch {
	case !afterSoftEnd && slices.ContainsFunc(words, isFlag):
		m.refusal = fmt.Sprintf("%.40q stands among the flags", stray)
	case strings.ContainsAny(stray[:1], "${%*") || stray == "..." || stray == "…":
		m.notes = append(m.notes, fmt.Sprintf("ignored %.40q, which may stand for more flags", stray))
	case !afterSoftEnd && isNumber(stray):
		m.notes = append(m.notes, "ignored a number after the last flag's value")
	}
	// After the end of a string come the other fields of a record, and the next record may go on.
	m.ended = !afterSoftEnd
}

// extend takes a later line if the command goes on in it, or may go on after it.
func (m *mention) extend(line string, isKnownFlag func(string) bool) bool {
	if m.ended {
		return false
	}
	text := cutPrefix(line, m.prefix)
	words := slices.DeleteFunc(splitWords(text), func(word string) bool { return word == softEnd })
	if len(words) == 0 {
		return true
	}
	first := words[0]
	switch {
	case m.continued:
	case m.mendWord(line, words, isKnownFlag):
		text = strings.TrimPrefix(text, first)
	case m.kind == "" && (len(words) == 1 || convolutionKind.MatchString(first)):
	case m.awaitsValue() && isValue(first):
	case m.kind == "" || !wellFormedFlag.MatchString(first) || slices.Contains(m.args, first):
		return false
	case len(words) > 1 && !isValue(words[1]) && !isFlag(words[1]) && !isKnownFlag(first):
		return false // a bullet, such as "-I tried this"
	}
	m.add(text)
	return true
}

// mendWord joins a word that a terminal broke at its edge, and reports whether there was one.
func (m *mention) mendWord(line string, words []string, isKnownFlag func(string) bool) bool {
	last := &m.kind
	switch {
	case len(m.args) > 0:
		last = &m.args[len(m.args)-1]
	case m.kind == "" && len(m.skipped) == 1:
		last = &m.skipped[0]
	}
	head, tail := *last, words[0]
	if head == "" || !strings.HasSuffix(m.lastLine, head) || !strings.HasPrefix(line, tail) {
		return false
	}
	whole := head + tail
	switch {
	case len(m.args) == 0 && convolutionKind.MatchString(whole):
		m.kind = whole
	case isKnownFlag(whole), namedValue.MatchString(whole):
		*last = whole
	case isNumber(head) && isNumber(whole) && len(words) > 1 && isKnownFlag(words[1]):
		*last = whole
		m.notes = append(m.notes, fmt.Sprintf("joined %.20q and %.20q across the end of a line", head, tail))
	default:
		return false
	}
	return true
}

// loggerOrder is the order in which MIOpen's logger prints the short flags of every convolution.
const loggerOrder = "-n -c -H -W -k -y -x -p -q -u -v -l -j -m -g -F -t"

// hasLoggerPrefix reports whether MIOpen's logger began the line.
func (m *mention) hasLoggerPrefix() bool { return strings.Contains(m.prefix, "Command [") }

// logged reports whether MIOpen's logger wrote the command, even if its prefix was cut off since.
func (m *mention) logged() bool {
	short := slices.DeleteFunc(slices.Clone(m.args), func(word string) bool { return !isFlag(word) || len(word) != 2 })
	return m.hasLoggerPrefix() || strings.HasPrefix(strings.Join(short, " "), loggerOrder)
}
