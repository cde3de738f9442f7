// Package db stores what searches found: the user's records, one JSON file a key,
// and exported databases. It knows nothing of how a record is made or used.
package db

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

// Version is that of the formats which this release writes, and the newest that it reads.
const Version = 1

// Limits on a record, far above what a search writes.
const (
	maxEntries     = 256
	maxTextBytes   = 512
	maxRecordBytes = 1 << 20
)

// ErrNewer means that a later release wrote the file.
var ErrNewer = errors.New("written by a newer release of findconv")

// Kind is one of the two databases.
type Kind string

const (
	// Find records rank the solvers for a problem.
	Find Kind = "find"
	// Perf records hold each solver's tuned parameters for a problem.
	Perf Kind = "perf"
)

var kinds = []Kind{Find, Perf}

// Status is what a search learnt of a solver.
type Status string

// The statuses, from the best to the worst.
const (
	Verified   Status = "verified"    // timed, and its numbers are right
	Timed      Status = "timed"       // timed, and not checked since it lost
	OverBudget Status = "over-budget" // not run: the time was used up
	Skipped    Status = "skipped"     // not run: estimated far slower than the best
	Failed     Status = "failed"      // did not compile or run, this time
	Wrong      Status = "wrong"       // gave wrong numbers
)

var statuses = []Status{Verified, Timed, OverBudget, Skipped, Failed, Wrong}

// Record is what is known of one key.
type Record struct {
	Kind    Kind    `json:"kind"`
	Key     Key     `json:"key"`
	Entries []Entry `json:"entries"` // the timed ones first, by time
}

// Entry is what is known of one solver.
type Entry struct {
	Solver  string        `json:"solver"`
	Version int           `json:"solver_version"`
	Params  driver.Params `json:"params"`
	Status  Status        `json:"status"`
	Time    time.Duration `json:"ns,omitempty"`
	Budget  time.Duration `json:"budget_ns,omitempty"` // that ran out, for OverBudget
	Tuned   bool          `json:"tuned,omitempty"`
	Detail  string        `json:"detail,omitempty"` // why it failed or is wrong

	// Busy counts the searches in a row that ran while the device had other work.
	// The entry is to be measured again once Expires, in Unix seconds, has passed. 0 is never.
	Busy    int   `json:"busy,omitempty"`
	Expires int64 `json:"expires,omitempty"`

	// Fresh marks what this process found out itself.
	Fresh bool `json:"-"`
}

// WasTimed reports whether the entry has a time.
func (e Entry) WasTimed() bool { return e.Status == Verified || e.Status == Timed }

// Entry returns what the record holds for this version of a solver.
func (r Record) Entry(solver driver.SolverInfo) (Entry, bool) {
	i := slices.IndexFunc(r.Entries, func(e Entry) bool {
		return e.Solver == solver.Name && e.Version == solver.Version
	})
	if i < 0 {
		return Entry{}, false
	}
	return r.Entries[i], true
}

// Over returns the record completed from an older one, which may be empty. An entry
// that marks a solver as wrong is kept until that solver's version changes.
func (r Record) Over(older Record) Record {
	r.Entries = slices.Clone(r.Entries)
	for _, old := range older.Entries {
		i := slices.IndexFunc(r.Entries, func(e Entry) bool { return e.Solver == old.Solver })
		switch {
		case i < 0:
			r.Entries = append(r.Entries, old)
		case old.Status == Wrong && old.Version == r.Entries[i].Version:
			r.Entries[i] = old
		}
	}
	slices.SortStableFunc(r.Entries, func(a, b Entry) int {
		return cmp.Or(a.rank()-b.rank(), cmp.Compare(a.Time, b.Time))
	})
	r.Entries = r.Entries[:min(len(r.Entries), maxEntries)]
	return r
}

func (e Entry) rank() int {
	if e.WasTimed() {
		return 0
	}
	return slices.Index(statuses, e.Status)
}

// Detail returns as much of an error as an entry can hold: the start of its first line.
func Detail(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	line = strings.ToValidUTF8(line[:min(len(line), maxTextBytes)], "")
	return strings.Join(strings.FieldsFunc(line, unprintable), " ")
}

func unprintable(r rune) bool { return !unicode.IsPrint(r) }

// check refuses a record that no search could have written.
func (r Record) check() error {
	k, c, g := r.Key, r.Key.Conv, r.Key.GEMM
	sizes := slices.Concat([]int{c.N, c.C, c.K, c.Groups}, c.In[:], c.Filter[:], c.Out[:], c.Stride[:], c.Dilation[:])
	if c == (ConvKey{}) {
		sizes = []int{g.M, g.N, g.K, g.Batch}
	}
	switch {
	case !slices.Contains(kinds, r.Kind):
		return errors.Errorf("kind is %.40q: want one of %q", r.Kind, kinds)
	case slices.Min(sizes) < 1 || c != (ConvKey{}) && g != (GEMMKey{}):
		return errors.New("key is not one convolution or one GEMM with sizes of at least 1")
	case len(r.Entries) == 0 || len(r.Entries) > maxEntries:
		return errors.Errorf("has %d entries: want 1 to %d", len(r.Entries), maxEntries)
	}
	texts := []string{k.Device.Model, k.Device.Target, k.Type, k.Precision, c.Pass, c.Slope, k.Device.Compiler}
	for _, e := range r.Entries {
		if !slices.Contains(statuses, e.Status) {
			return errors.Errorf("status is %.40q: want one of %q", e.Status, statuses)
		}
		if e.Time < 0 {
			return errors.Errorf("time of %.40q is %d ns: want at least 0", e.Solver, e.Time)
		}
		texts = append(texts, e.Solver, string(e.Params), e.Detail)
	}
	for _, text := range texts {
		if len(text) > maxTextBytes || strings.ContainsFunc(text, unprintable) {
			return errors.Errorf("%.40q is not printable text of at most %d bytes", text, maxTextBytes)
		}
	}
	return nil
}

// header opens every file.
type header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

// decode reads a file of the given format. The header goes first and alone, since
// a later version may give the other fields other types.
func decode(data []byte, format string, file any) error {
	var h header
	if err := json.Unmarshal(data, &h); err != nil {
		return errors.Wrapf(err, "not a %s file", format)
	}
	switch {
	case h.Format != format || h.Version < 1:
		return errors.Errorf("not a %s file: its format is %.40q, version %d", format, h.Format, h.Version)
	case h.Version > Version:
		return errors.Wrapf(ErrNewer, "version %d, where this release reads up to %d", h.Version, Version)
	}
	return errors.Wrapf(json.Unmarshal(data, file), "damaged %s file", format)
}

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // the stored types hold only strings, integers and booleans
	}
	return data
}
