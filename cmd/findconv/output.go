package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// tell writes a line for people to standard error.
func tell(cmd *cobra.Command, format string, values ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), "findconv:", plain(fmt.Sprintf(format, values...)))
}

// plain escapes what a terminal or a table would act on.
func plain(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return text
	}
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// table lines up columns. Nothing is written until Flush.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer, headings ...any) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	t.row(headings...)
	return t
}

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = plain(fmt.Sprint(cell))
	}
	fmt.Fprintln(t, strings.TrimRight(strings.Join(texts, "\t"), "\t"))
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// newProgress returns a bar on standard error, which shows only on a terminal that no lines of JSON go to.
func newProgress(cmd *cobra.Command, steps int) *progressbar.ProgressBar {
	if !isTerminal(cmd.ErrOrStderr()) || cmd.Flags().Changed("json") && isTerminal(cmd.OutOrStdout()) {
		return progressbar.DefaultSilent(int64(steps))
	}
	return progressbar.NewOptions(steps, progressbar.OptionSetWriter(cmd.ErrOrStderr()), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20), progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionClearOnFinish())
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
