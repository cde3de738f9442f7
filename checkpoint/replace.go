package checkpoint

import (
	"cmp"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"

	"github.com/pkg/errors"
)

// replaceFile writes a file beside a path, and renames it once it is on the disk.
// It follows a symbolic link, and keeps an old file's permissions.
func replaceFile(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.Stat(path)
	exists := err == nil
	if exists && !old.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	f, err := os.OpenFile(path+"."+rand.Text()+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return errors.WithStack(err)
	}
	defer os.Remove(f.Name())
	if exists {
		_ = f.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	if err := cmp.Or(write(f), f.Sync(), f.Close()); err != nil {
		return errors.WithStack(err)
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return errors.WithStack(err)
	}
	// Not every system can sync a directory. Without it, a power cut may bring back the old file, but whole.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
	return nil
}
