package checkpoint_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/findconv/findconv/checkpoint"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

// A limit on the size of files stands in for a full disk. It holds for the whole process.
func TestAWriteThatFailsLeavesTheLastGoodFile(t *testing.T) {
	if !testenv.InChild() {
		testenv.Rerun(t, testenv.Self(t))
		return
	}
	path, weights := newPath(t), newModel(t, 2, 2).weights
	succeed(t, checkpoint.Save(path, newModel(t, 1, 2).weights))
	good := must(os.ReadFile(path))

	var limit syscall.Rlimit
	succeed(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	succeed(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(len(good) - 1), Max: limit.Max}))
	err := checkpoint.Save(path, weights)
	succeed(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if !errors.Is(err, syscall.EFBIG) {
		t.Errorf("the error is %v", err)
	}
	wantEqual(t, "the file", must(os.ReadFile(path)), good)
	wantEqual(t, "the number of files", len(must(os.ReadDir(filepath.Dir(path)))), 1)
}

func TestSaveFollowsALinkAndKeepsPermissions(t *testing.T) {
	link, target, weights := newPath(t), newPath(t), newModel(t, 1, 2).weights
	succeed(t, os.WriteFile(target, nil, 0o600))
	succeed(t, os.Symlink(target, link))
	succeed(t, checkpoint.Save(link, weights))
	succeed(t, checkpoint.Load(target, weights))
	wantEqual(t, "the permissions", must(os.Stat(target)).Mode().Perm(), os.FileMode(0o600))
}
