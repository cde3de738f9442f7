package file

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/pkg/errors"
)

// Open reads a model. Its external data must be in its folder, which no link may lead out of.
// All that is allocated counts towards a limit, in bytes.
func Open(name string, limit int) (*Model, error) {
	folder, err := os.OpenRoot(filepath.Dir(name))
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer folder.Close()
	return open(os.DirFS(filepath.Dir(name)), filepath.Base(name), folder.FS(), limit)
}

// OpenFS is Open for a file system.
func OpenFS(fsys fs.FS, name string, limit int) (*Model, error) {
	folder, err := fs.Sub(fsys, path.Dir(name))
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return open(fsys, name, folder, limit)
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
