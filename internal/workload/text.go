package workload

import (
	"io"
	"io/fs"

	"github.com/pkg/errors"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns a user's file as UTF-8, by its byte-order mark. Reading fails past
// the limit, and at once if the file tells its size.
func Text(r io.Reader, limit int64) io.Reader {
	l := &limited{source: r, limit: limit}
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > limit {
			l.read = info.Size()
		}
	}
	return transform.NewReader(l, unicode.BOMOverride(transform.Nop))
}

type limited struct {
	source      io.Reader
	read, limit int64
}

func (l *limited) Read(p []byte) (int, error) {
	if l.read > l.limit {
		return 0, tooLarge(l.limit)
	}
	n, err := l.source.Read(p)
	l.read += int64(n)
	return n, err
}

func tooLarge(limit int64) error {
	return errors.Errorf("is too large: the limit is %d MiB", limit>>20)
}
