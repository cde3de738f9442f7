package main

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
)

// releaseDir holds what the first release's binary wrote. The script there says how.
const releaseDir = "testdata/release"

func released(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join(releaseDir, name))
	if err != nil {
		t.Fatal(err)
	}
	// Git may check text out with CRLF.
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// Opening whole means that no record or entry is lost or changed, whatever its solver's version is now.
func TestWhatTheReleaseStoredOpensWhole(t *testing.T) {
	copied, imported := newShell(t), newShell(t)
	if err := os.CopyFS(copied.cache, os.DirFS(filepath.Join(releaseDir, "cache"))); err != nil {
		t.Fatal(err)
	}
	_, stderr := imported.run(exitOK, "db", "import", filepath.Join(releaseDir, "export.json"))
	wantText(t, stderr, "imported 7 records")

	for name, s := range map[string]shell{"its cache": copied, "its export": imported} {
		if listed, stderr := s.run(exitOK, "db", "list"); listed != released(t, "list.txt") || stderr != "" {
			t.Errorf("%s is listed as\n%s%s", name, listed, stderr)
		}
		if exported, _ := s.run(exitOK, "db", "export"); exported != released(t, "export.json") {
			t.Errorf("%s is exported as\n%s", name, exported)
		}
	}
}

// A record answers as long as the solvers that it covers keep their versions. Once one is raised, the
// problem is searched again, since that solver's stored time and verdict are of other code.
func TestWhatTheReleaseStoredAnswersUnlessStale(t *testing.T) {
	records, err := db.ParseExport([]byte(released(t, "export.json")))
	if err != nil {
		t.Fatal(err)
	}
	for i := range records {
		records[i].Key.Device.Model = cpu.Open().Info().Model // they were written on another processor
	}
	s := newShell(t).with("FINDCONV_CPU_ISA=go", "GOMAXPROCS=1")
	export := s.file("export.json", string(db.Export(records)))
	source := func(s shell, flags string) string {
		s = s.given("MIOpenDriver conv -n 1 -c 16 -H 8 -W 8 -k 16 " + flags)
		stdout, stderr := s.run(exitOK, "bench", "--json", "--duration", "1ms", "-")
		return decodeResults(t, stdout)[0].Source + stderr
	}
	check := func(what, got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("%s: the source is %q, want %q", what, got, want)
		}
	}
	// The release's cpu-naive is today's. Its Winograd solvers, which apply to the second layer, are not.
	const current, stale = "-F 2", "-p 1 -q 1 -F 1 -b 1 --relu_slope 0.1"
	naive := s.with("FINDCONV_ONLY_SOLVER=cpu-naive")
	check("as the system database", source(naive.with("FINDCONV_SYSTEM_DB="+export), current), "db")

	s.run(exitOK, "db", "import", export)
	check("imported", source(naive, current), "db")
	check("stale, under FAST", source(s.with("FINDCONV_FIND_MODE=FAST"), stale), "heuristic")
	check("stale", source(s, stale), "search")
	check("searched again", source(s, stale), "db")
	_, stderr := s.run(exitOK, "db", "export")
	wantText(t, stderr, "exported 7 records")
}

func TestTheReleasesSolversKeepTheirNamesAndNumbers(t *testing.T) {
	rows := strings.Split(strings.TrimSpace(released(t, "solvers.txt")), "\n")[1:]
	for _, row := range rows {
		cells := strings.Fields(row)
		same := func(s driver.SolverInfo) bool { return strconv.Itoa(s.Number) == cells[0] && s.Name == cells[1] }
		if !slices.ContainsFunc(devices.Solvers(), same) {
			t.Errorf("there is no solver %s with the number %s", cells[1], cells[0])
		}
	}
}
