package find

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/find/db"
)

const (
	modeVar    = "FINDCONV_FIND_MODE"
	enforceVar = "FINDCONV_FIND_ENFORCE"
	onlyVar    = "FINDCONV_ONLY_SOLVER"
	systemVar  = "FINDCONV_SYSTEM_DB"

	dynamicSolvers = "hopeful steady"
	allSolvers     = "hopeful static steady"
	allSettings    = "hopeful static steady steady/tile=2 steady/tile=4"
)

// step is one process's request for the problem layer.
type step struct {
	Env    []string
	Option findmode.Mode
	Tune   bool
}

// result is what a step chose, and what it ran to choose.
type result struct {
	Choice, Ran string
	Mode        findmode.Mode
}

func (s step) run(t *testing.T, dir string) result {
	d := newFake()
	return resultOf(d, mustFind(t, d.finder(dir, s.Env...), d, Request{Mode: s.Option, Tune: s.Tune}))
}

func resultOf(d *fakeDevice, c Choice) result { return result{summary(c.Outcome), d.ran(), c.Mode} }

func inMode(m findmode.Mode) step { return step{Env: []string{modeVar, m.String()}} }

func enforced(value string, tune bool) step {
	return step{Env: []string{enforceVar, value}, Tune: tune}
}

var (
	searched = []step{inMode(findmode.Hybrid)}
	partly   = []step{inMode(findmode.DynamicHybrid)}
	tuned    = []step{{Option: findmode.Hybrid, Tune: true}}
)

// policyTable holds the modes, the enforce values and the order of precedence.
var policyTable = []struct {
	name   string
	before []step
	step   step
	want   result
	files  int // in the cache afterwards
}{
	{"NORMAL miss", nil, inMode(1), result{"static search", allSolvers, 1}, 1},
	{"NORMAL hit", searched, inMode(1), result{"static search", allSolvers, 1}, 1},
	{"FAST miss", nil, inMode(2), result{"hopeful heuristic", "", 2}, 0},
	{"FAST hit", searched, inMode(2), result{"static db", "", 2}, 1},
	{"FAST after a partial search", partly, inMode(2), result{"steady db", "", 2}, 1},
	{"HYBRID miss", nil, inMode(3), result{"static search", allSolvers, 3}, 1},
	{"HYBRID hit", searched, inMode(3), result{"static db", "", 3}, 1},
	{"HYBRID after a partial search", partly, inMode(3), result{"static search", allSolvers, 3}, 1},
	{"reserved", searched, step{Env: []string{modeVar, "4"}}, result{"static search", allSolvers, 1}, 1},
	{"DYNAMIC_HYBRID miss", nil, inMode(5), result{"steady search", dynamicSolvers, 5}, 1},
	{"DYNAMIC_HYBRID hit", partly, inMode(5), result{"steady db", "", 5}, 1},
	{"DYNAMIC_HYBRID after a full search", searched, inMode(5), result{"static db", "", 5}, 1},
	{"TRUST_VERIFY miss", nil, inMode(6), result{"steady search", dynamicSolvers, 6}, 1},
	{"TRUST_VERIFY user hit", partly, inMode(6), result{"steady db", "", 6}, 1},
	{"TRUST_VERIFY_FULL miss", nil, inMode(7), result{"static search", allSolvers, 7}, 1},
	{"TRUST_VERIFY_FULL user hit", searched, inMode(7), result{"static db", "", 7}, 1},

	{"NONE tunes when asked", nil, tuned[0], result{"static search", allSettings, 3}, 2},
	{"NONE tunes after a search", searched, tuned[0], result{"static search", allSettings, 3}, 2},
	{"NONE does not tune again", tuned, tuned[0], result{"static db", "", 3}, 2},
	{"NONE uses stored parameters", tuned, inMode(1), result{"static search", "hopeful static steady/tile=4", 1}, 2},
	{"DB_UPDATE unasked", nil, enforced("DB_UPDATE", false), result{"static search", allSolvers, 1}, 1},
	{"DB_UPDATE asked", tuned, enforced("db_update", true), result{"static search", allSettings, 1}, 2},
	{"SEARCH with none stored", nil, enforced("SEARCH", false), result{"static search", allSettings, 1}, 2},
	{
		"SEARCH with some stored", tuned, enforced("3", true),
		result{"static search", "hopeful static steady/tile=4", 1}, 2,
	},
	{"SEARCH_DB_UPDATE", tuned, enforced("SEARCH_DB_UPDATE", false), result{"static search", allSettings, 1}, 2},
	{"DB_CLEAN", tuned, enforced("DB_CLEAN", false), result{"static search", allSolvers, 1}, 0},

	{"the default", nil, step{}, result{"steady search", dynamicSolvers, 5}, 1},
	{"a wrong mode", nil, step{Env: []string{modeVar, "QUICK"}}, result{"steady search", dynamicSolvers, 5}, 1},
	{"MIOpen's variable", nil, step{Env: []string{"MIOPEN_FIND_MODE", "fast"}}, result{"hopeful heuristic", "", 2}, 0},
	{
		"ours over MIOpen's", nil, step{Env: []string{"MIOPEN_FIND_MODE", "2", modeVar, "3"}},
		result{"static search", allSolvers, 3}, 1,
	},
	{"option over variable", nil, step{Env: []string{modeVar, "1"}, Option: 2}, result{"hopeful heuristic", "", 2}, 0},
	{
		"enforce over option", nil, step{Env: []string{"MIOPEN_FIND_ENFORCE", "2"}, Option: 2},
		result{"static search", allSolvers, 1}, 1,
	},
	{
		"enforce NONE under option", nil, step{Env: []string{enforceVar, "NONE"}, Option: 2},
		result{"hopeful heuristic", "", 2}, 0,
	},

	{"only by name", searched, step{Env: []string{onlyVar, "Hopeful"}}, result{"hopeful search", "hopeful", 5}, 1},
	{
		"only by numbers", nil, step{Env: []string{"MIOPEN_DEBUG_FIND_ONLY_SOLVER", "2; 3;101"}},
		result{"steady search", dynamicSolvers, 5}, 1,
	},
	{"only a static solver", nil, step{Env: []string{onlyVar, "static"}}, result{"static search", "static", 5}, 1},
	{
		"only under FAST", searched, step{Env: []string{onlyVar, "naive"}, Option: 2}, result{"naive heuristic", "", 2},
		1,
	},
	{
		"only does not outlast its process", []step{{Env: []string{onlyVar, "naive"}}}, step{},
		result{"steady search", dynamicSolvers, 5}, 1,
	},
	{
		"only does not spoil a record", []step{{}, {Env: []string{onlyVar, "naive"}}}, step{},
		result{"steady db", "", 5}, 1,
	},
	{
		"only with stored parameters", tuned, step{Env: []string{onlyVar, "steady"}, Option: 2},
		result{"steady/tile=4 db", "", 2}, 2,
	},
}

func TestPolicy(t *testing.T) {
	captureLog(t)
	testPolicy(t, 1, step.run)
}

func testPolicy(t *testing.T, stride int, run func(s step, t *testing.T, dir string) result) {
	for i := 0; i < len(policyTable); i += stride {
		row := policyTable[i]
		t.Run(row.name, func(t *testing.T) {
			dir := t.TempDir()
			for _, s := range row.before {
				run(s, t, dir)
			}
			before := contents(t, dir)
			expect(t, "result", run(row.step, t, dir), row.want)
			expect(t, "files", len(files(t, dir)), row.files)
			if row.want.Ran == "" {
				expect(t, "the cache, though nothing ran", contents(t, dir), before)
			}
		})
	}
}

func TestSystemDatabase(t *testing.T) {
	for _, row := range []struct {
		name   string
		mode   findmode.Mode
		static time.Duration // recorded as 2 ms
		want   result
		again  string // what the next process runs
	}{
		{"FAST", 2, 9 * ms, result{"static db", "", 2}, ""},
		{"the default", 5, 9 * ms, result{"static db", "", 5}, ""},
		{
			"NORMAL takes its parameters", 1, 9 * ms, result{"steady/tile=4 search", "hopeful static steady/tile=4", 1},
			"hopeful static steady/tile=4",
		},
		{"14% slower", 6, 2280 * time.Microsecond, result{"static db", "static", 6}, ""},
		{
			"16% slower", 6, 2320 * time.Microsecond, result{"steady/tile=4 search", "hopeful static steady/tile=4", 6},
			"",
		},
		{"14% slower, in full", 7, 2280 * time.Microsecond, result{"static db", "static", 7}, ""},
		{
			"16% slower, in full", 7, 2320 * time.Microsecond,
			result{"static search", "hopeful static steady/tile=4", 7}, "",
		},
	} {
		t.Run(row.name, func(t *testing.T) {
			system, dir := exported(t, tuned[0]), t.TempDir()
			before := contents(t, filepath.Dir(system))
			d := newFake()
			d.solver("static").takes = row.static
			expect(t, "result", resultOf(d, mustFind(t, d.finder(dir, systemVar, system), d, Request{Mode: row.mode})),
				row.want)
			mustFind(t, d.finder(dir, systemVar, system), d, Request{Mode: row.mode})
			expect(t, "the next process ran", d.ran(), row.again)
			expect(t, "the system database", contents(t, filepath.Dir(system)), before)
		})
	}
}

func TestUserRecordsWinOverTheSystems(t *testing.T) {
	system, dir := exported(t, tuned[0]), t.TempDir()
	d := newFake()
	d.solver("hopeful").takes = ms
	mustFind(t, d.finder(dir), d, Request{})
	expect(t, "choice", summary(mustFind(t, d.finder(dir, systemVar, system), d, Request{}).Outcome), "hopeful db")
}

func TestBudgetOfTrustVerifyFull(t *testing.T) {
	d, dir := newFake(), t.TempDir()
	short := mustFind(t, d.finder(dir), d, Request{Mode: findmode.Hybrid, Budget: ms})
	expect(t, "under a short budget", resultOf(d, short), result{"hopeful search", "hopeful", 3})
	full := mustFind(t, d.finder(dir), d, Request{Mode: findmode.TrustVerifyFull, Budget: ms})
	expect(t, "with none", resultOf(d, full), result{"static search", allSolvers, 7})
}

// exported returns the path of the database that a step leaves.
func exported(t *testing.T, s step) string {
	dir := t.TempDir()
	s.run(t, dir)
	path := filepath.Join(t.TempDir(), "system.json")
	write(t, path, db.Export(records(t, dir)))
	return path
}

func records(t *testing.T, dir string) []db.Record {
	t.Helper()
	records, unread, err := db.Dir(dir).Records()
	if err != nil || unread > 0 {
		t.Fatalf("%d files are unreadable, error %v", unread, err)
	}
	return records
}

func files(t *testing.T, dir string) (paths []string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

// contents returns a digest of the names and bytes of a directory's files.
func contents(t *testing.T, dir string) string {
	hash := sha256.New()
	for _, path := range files(t, dir) {
		fmt.Fprintln(hash, path, read(t, path))
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
}
