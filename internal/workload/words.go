package workload

import (
	"html"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Two marks that splitWords puts among the words.
const (
	// softEnd is the end of a string, a list or a sentence. Only a new flag can go on after it.
	softEnd = `"`
	// hardEnd is a shell's operator, or the end of a code span.
	hardEnd = ";"
)

var (
	// terminalCode matches an escape sequence, as it is or as logs and editors spell it out.
	terminalCode = regexp.MustCompile(`(\x1b|\\+(u001[bB]|x1[bB]|033|e)|#033|\^\[|␛|\x{fffd})(\[[0-9;?]*[a-zA-Z]|\(B)`)
	stringEscape = regexp.MustCompile(`\\+([nrt]|u[0-9a-fA-F]{4})`)
	htmlTag      = regexp.MustCompile(`</?(b|i|p|em|tt|pre|div|code|span|strong)( [^<>]*)?>`)
	htmlBreak    = regexp.MustCompile(`<br ?/?>`)
	// quotedWord allows for Python's prefixes, as in b'-n'.
	quotedWord = regexp.MustCompile(`(?:\b[bfru])?(?:"([^\s"',]+)"|'([^\s"',]+)')`)
	openQuote  = regexp.MustCompile(`\b[bfru](["'])`)
	typography = strings.NewReplacer(
		"“", `"`, "”", `"`, "„", `"`, "‘", "'", "’", "'", `\"`, `"`, `\'`, "'",
		"**", "", "│", " ", "\u200b", "", "\u2060", "", "\ufeff", "", "\u00ad", "",
		"‐", "-", "‑", "-", "‒", "-", "−", "-",
	)
	// dashedFlag matches what word processors make of one hyphen, or of two.
	dashedFlag = regexp.MustCompile(`(^|[\s"'])[–—]([a-zA-Z]\w*)`)
)

// plainLines undoes what terminals, string literals, markup and word processors do to a line.
// The line ends that it held in escaped form make it several.
func plainLines(line string) []string {
	line = strings.TrimRight(line, "\r\n")
	if isPlain(line) {
		return []string{line}
	}
	replace := func(trigger string, pattern *regexp.Regexp, with string) {
		if strings.ContainsAny(line, trigger) { // far cheaper than the pattern
			line = pattern.ReplaceAllString(line, with)
		}
	}
	replace("\x1b\\#^␛\ufffd", terminalCode, "")
	if strings.Contains(line, `\`) && strings.ContainsAny(line, `"'`) {
		line = stringEscape.ReplaceAllStringFunc(line, unescape)
	}
	replace("<", htmlBreak, "\n")
	replace("<", htmlTag, "")
	line = typography.Replace(html.UnescapeString(line))
	if strings.ContainsAny(line, "–—") {
		line = dashedFlag.ReplaceAllStringFunc(line, restoreHyphens)
	}
	replace(`"'`, quotedWord, "$1$2")
	replace(`"'`, openQuote, "$1")
	return strings.Split(strings.TrimRight(line, "\r\n"), "\n")
}

// isPlain reports whether a line surely has nothing for plainLines to undo, as most have not.
func isPlain(line string) bool {
	for i := range len(line) {
		switch line[i] {
		case '\x1b', '\\', '#', '^', '<', '&', '*', '"', '\'':
			return false
		}
		if line[i] > unicode.MaxASCII {
			return false
		}
	}
	return true
}

func unescape(escape string) string {
	text, err := strconv.Unquote(`"\` + strings.TrimLeft(escape, `\`) + `"`)
	if err != nil { // half of a surrogate pair
		return " "
	}
	return text
}

func restoreHyphens(flag string) string {
	parts := dashedFlag.FindStringSubmatch(flag)
	before, name := parts[1], parts[2]
	if len(name) == 1 {
		return before + "-" + name
	}
	return before + "--" + name
}

// flagSymbols are the short flags of MIOpenDriver that are not letters.
const flagSymbols = "!@$#^%_~&"

// isFlag reports whether a word is a flag, and not a value such as -1.
func isFlag(word string) bool {
	name := strings.TrimLeft(word, "-")
	hyphens := len(word) - len(name)
	if name == "" || hyphens == 0 || hyphens > 2 {
		return false
	}
	return name[0] < unicode.MaxASCII && unicode.IsLetter(rune(name[0])) ||
		hyphens == 1 && strings.Contains(flagSymbols, name[:1])
}

// cutContinuation removes the mark by which sh, cmd.exe or PowerShell goes on to the next line.
func cutContinuation(line string) (string, bool) {
	trimmed := strings.TrimRightFunc(line, unicode.IsSpace)
	for _, mark := range []string{`\`, " ^", " `"} {
		if before, found := strings.CutSuffix(trimmed, mark); found {
			return before, true
		}
	}
	return line, false
}

// groupedDigits matches the comma in 1,000, which must not pass for the end of the number 1.
var groupedDigits = regexp.MustCompile(`^,\d{3}($|[^\d.])`)

// splitWords splits a plain line into words, softEnd and hardEnd. It drops a trailing comment.
func splitWords(line string) []string {
	line = strings.ReplaceAll(line, `\`, "") // left by a shell's or Markdown's escapes
	words, start := make([]string, 0, len(line)/2), 0
	for i, r := range line + " " {
		word, mark := line[start:i], ""
		switch {
		case word == "-" && strings.ContainsRune(flagSymbols, r):
			continue
		case r == '#' && word == "":
			return words
		case r == '}' && strings.Contains(word, "{"):
			continue
		case r == ',' && isNumber(word) && groupedDigits.MatchString(line[i:]):
			continue
		case strings.ContainsRune(`"')]}`, r):
			mark = softEnd
		case strings.ContainsRune("|;&<>(`", r):
			mark = hardEnd
		case r != ',' && r != '[' && !unicode.IsSpace(r):
			continue
		}
		start = min(i+len(string(r)), len(line))
		if r != '>' || !isNumber(word) || len(words) > 0 && isFlag(words[len(words)-1]) { // not the 2 of 2>
			words = appendWord(words, word)
		}
		if mark != "" {
			words = append(words, mark)
		}
	}
	return words
}

// appendWord drops the operators that join strings and lists, and takes punctuation off a word's end.
func appendWord(words []string, word string) []string {
	bare := strings.TrimRight(word, ".:?!*_")
	switch {
	case word == "" || word == "+" || word == "*":
		return words
	case bare == word || bare == "" || bare == "-" || strings.HasPrefix(word, "-") || strings.HasSuffix(word, "..."):
		return append(words, word)
	}
	return append(words, bare, softEnd)
}

func isNumber(word string) bool {
	digits := strings.TrimPrefix(word, "-")
	return digits != "" && digits[0] != '.' && strings.Trim(digits, "0123456789.") == ""
}

var (
	prefixField = regexp.MustCompile(`^\s*([^\s:\]">|]+[:\]">|]?|\S)`)
	digitRun    = regexp.MustCompile(`\d+`)
	// margin matches the marks of a quoted mail, a diff, a list or Python's prompt.
	margin = regexp.MustCompile(`^([\s>|+"']|[-*•]\s|\.\.\.\s)*`)
)

// cutPrefix removes from a line what it shares with the text before a command, apart from
// the numbers in it: a timestamp, a rank or a comment's mark.
func cutPrefix(line, prefix string) string {
	shape := func(field string) string { return digitRun.ReplaceAllString(strings.TrimSpace(field), "0") }
	rest := line
	for {
		ours, theirs := prefixField.FindString(rest), prefixField.FindString(prefix)
		if ours == "" || shape(ours) != shape(theirs) {
			break
		}
		rest, prefix = rest[len(ours):], prefix[len(theirs):]
		if next, _, _ := strings.Cut(strings.TrimSpace(rest), " "); isFlag(next) {
			break
		}
	}
	// Bare words are no prefix, but another use of the same launcher, such as srun.
	if !strings.ContainsAny(line[:len(line)-len(rest)], `0123456789:]|#/"`) {
		rest = line
	}
	return rest[len(margin.FindString(rest)):]
}
