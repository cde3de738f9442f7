package file

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/pkg/errors"
)

// Open reads a model. Its external data must be in its folder, which no link may lead out of.
// The limit, in bytes, bounds the file, and also what is made of it.
func Open(name string, limit int) (*Model, error) {
	folder, err := os.OpenRoot(filepath.Dir(name))
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer folder.Close()
	return open(os.DirFS(filepath.Dir(name)), filepath.Base(name), folder.FS(), limit)
}

// OpenFS is Open for a file system. Its external data may not be behind a link, since that could lead anywhere.
func OpenFS(fsys fs.FS, name string, limit int) (*Model, error) {
	folder, err := fs.Sub(fsys, path.Dir(name))
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return open(fsys, name, withoutLinks{folder}, limit)
}

// withoutLinks refuses to describe a file whose path has a link in it. External data is described before it is opened.
type withoutLinks struct{ fs.FS }

func (w withoutLinks) Stat(name string) (fs.FileInfo, error) {
	for part := name; part != "."; part = path.Dir(part) {
		if info, err := fs.Lstat(w.FS, part); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return nil, errors.Errorf("%q is a link", part)
		}
	}
	return fs.Stat(w.FS, name)
}

func open(fsys fs.FS, name string, folder fs.FS, limit int) (*Model, error) {
	info, err := fs.Stat(fsys, name) // first, since opening a pipe would wait
	switch {
	case err != nil:
		return nil, errors.WithStack(err)
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a plain file")
	case info.Size() > int64(limit):
		return nil, errors.Wrapf(ErrTooLarge, "the file has %d bytes, and the limit is %d", info.Size(), limit)
	}
	data, err := fs.ReadFile(fsys, name)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return Decode(data, folder, limit)
}
