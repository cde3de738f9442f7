//go:build unix

package find

import (
	"syscall"
	"testing"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

// A limit on the size of files stops each write halfway, as a full disk does, even for root.
func TestFullDisk(t *testing.T) {
	if !testenv.InChild() {
		testenv.Rerun(t, testenv.Self(t))
		return
	}
	d, stored, empty := newFake(), t.TempDir(), t.TempDir()
	mustFind(t, d.finder(stored), d, Request{})
	before := contents(t, stored)

	var usual syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 100, Max: usual.Max}); err != nil {
		t.Fatal(err)
	}
	defer syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)

	checkKeptInMemory(t, empty)
	expect(t, "files left", len(files(t, empty)), 0)
	expect(t, "choice", summary(mustFind(t, d.finder(stored), d, Request{Mode: findmode.Normal}).Outcome),
		"static search")
	expect(t, "the earlier record", contents(t, stored), before)
}
