package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/find/db"
	"golang.org/x/text/encoding/unicode"
)

func TestFleetTunesOnce(t *testing.T) {
	tuner := newShell(t).given(tinyLog)
	stdout, _ := tuner.run(exitOK, "tune", "-")
	wantCount(t, stdout, " search ", 3)
	stdout, _ = tuner.run(exitOK, "tune", "-")
	wantCount(t, stdout, " db ", 3)
	stdout, _ = tuner.with("FINDCONV_FIND_ENFORCE=DB_UPDATE").run(exitOK, "tune", "-")
	wantCount(t, stdout, " search ", 3)

	listed, _ := tuner.run(exitOK, "db", "list")
	wantCount(t, listed, "\nfind ", 3)
	wantText(t, listed, "\nperf ", "backward-data n2 c4 k4")
	path := filepath.Join(t.TempDir(), "fleet.json")
	tuner.run(exitOK, "db", "export", path)
	exported, _ := tuner.run(exitOK, "db", "export")

	bench := []string{"bench", "--duration", "1ms", "--find-mode", "fast", "-"}
	worker := newShell(t).given(tinyLog)
	stdout, _ = worker.with("FINDCONV_SYSTEM_DB="+path).run(exitOK, bench...)
	wantCount(t, stdout, " db ", 3)

	fromPowerShell, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(exported)
	worker.run(exitOK, "db", "import", worker.file("fleet.json", fromPowerShell))
	if imported, _ := worker.run(exitOK, "db", "list"); imported != listed {
		t.Errorf("imported:\n%s\nwant\n%s", imported, listed)
	}
	stdout, _ = worker.run(exitOK, bench...)
	wantCount(t, stdout, " db ", 3)

	_, stderr := worker.run(exitOK, "db", "clean")
	wantText(t, stderr, "removed 6 files")
	stdout, _ = worker.run(exitOK, bench...)
	wantCount(t, stdout, " heuristic ", 3)
}

func TestInterruptKeepsWhatWasFound(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Go cannot send Ctrl-C on Windows")
	}
	var log, stdout strings.Builder
	for channels := range 5000 {
		fmt.Fprintf(&log, "MIOpenDriver conv -n 1 -c %d -H 8 -W 8 -k 4 -F 1\n", 1+channels)
	}
	s := newShell(t).given(log.String())
	stored := func() (count int) {
		records, unread, err := db.Dir(s.cache).Records()
		if unread > 0 || err != nil {
			t.Fatalf("%d files are unreadable, error %v", unread, err)
		}
		return len(records) / 2
	}
	tune := s.command("tune", "-")
	tune.Stdout = &stdout
	if err := tune.Start(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); stored() < 3 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	if err := tune.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	err := tune.Wait()
	if tune.ProcessState.ExitCode() != exitInterrupted || stored() < 3 {
		t.Fatalf("%v, with %d problems stored", err, stored())
	}
	wantCount(t, stdout.String(), " search ", stored())
}
