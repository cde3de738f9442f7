package db

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/pkg/errors"
)

const (
	recordFormat = "findconv-record"
	extentFormat = "%d-%dx%dx%d-"
)

// ourFile matches the path, within a database, of a record or of a write that was cut short.
var ourFile = regexp.MustCompile(`^[0-9a-f]{24}/\d+-\d+x\d+x\d+-[0-9a-f]{24}\.json(\.\w+\.tmp)?$`)

// ErrNoDir means that there is nowhere to keep records.
var ErrNoDir = errors.New("there is no cache directory: set FINDCONV_CACHE_DIR")

// Dir is the user's databases under a cache directory. Any number of processes may
// share one with no lock, since a file is written whole and then renamed.
type Dir string

type recordFile struct {
	header
	Record
}

// path is made of hashes and numbers alone, so that no record can name a file. A
// family shares a folder, in which a listing finds the near sizes.
func (d Dir) path(kind Kind, k Key) string {
	e := k.extent()
	name := fmt.Sprintf(extentFormat+"%s.json", e[0], e[1], e[2], e[3], k.hash())
	return filepath.Join(d.root(kind), k.family().hash(), name)
}

func (d Dir) root(kind Kind) string { return filepath.Join(string(d), string(kind)+"-db") }

// Get returns a key's record, which is empty if there is none that this release can read.
func (d Dir) Get(kind Kind, k Key) Record {
	r, _ := d.read(d.path(kind, k))
	return r
}

func (d Dir) read(path string) (Record, error) {
	if d == "" {
		return Record{}, ErrNoDir
	}
	data, err := readFile(path, maxRecordBytes)
	if err != nil {
		return Record{}, err
	}
	r, err := decodeRecord(data)
	if err == nil && d.path(r.Kind, r.Key) != path {
		return Record{}, errors.New("holds the record of another key")
	}
	return r, err
}

func decodeRecord(data []byte) (Record, error) {
	var file recordFile
	if err := decode(data, recordFormat, &file); err != nil {
		return Record{}, err
	}
	if err := file.check(); err != nil {
		return Record{}, err
	}
	return file.Record, nil
}

func readFile(path string, limit int64) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, errors.WithStack(err)
	case !info.Mode().IsRegular():
		return nil, errors.Errorf("%s is not a regular file", path)
	case info.Size() > limit:
		return nil, errors.Errorf("%s has %d bytes: the limit is %d", path, info.Size(), limit)
	}
	data, err := os.ReadFile(path)
	return data, errors.WithStack(err)
}

// Nearby is Table.Nearby.
func (d Dir) Nearby(k Key) []Record {
	folder := filepath.Dir(d.path(Find, k))
	files, _ := os.ReadDir(folder) // a folder that cannot be read is a miss
	var family []Record
	for _, file := range nearest(k, files, extentOfFile) {
		if r, err := d.read(filepath.Join(folder, file.Name())); err == nil {
			family = append(family, r)
		}
	}
	return nearby(k, family)
}

// extentOfFile returns zeros, which are near nothing, for a name that is not a record's.
func extentOfFile(file fs.DirEntry) (e extent) {
	if _, err := fmt.Sscanf(file.Name(), extentFormat, &e[0], &e[1], &e[2], &e[3]); err != nil {
		return extent{}
	}
	return e
}

// Put stores a record, over the one that is there. It replaces a torn or foreign
// file, and leaves a newer release's with ErrNewer.
func (d Dir) Put(r Record) error {
	if err := r.check(); err != nil {
		return err
	}
	path := d.path(r.Kind, r.Key)
	older, err := d.read(path)
	if errors.Is(err, ErrNewer) || errors.Is(err, ErrNoDir) {
		return err
	}
	data := encode(recordFile{header{recordFormat, Version}, r.Over(older)})
	return errors.WithStack(replaceFile(path, append(data, '\n')))
}

// replaceFile does not sync: a file that a power cut leaves torn only reads as a miss.
func replaceFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	temporary := path + "." + rand.Text() + ".tmp"
	err := os.WriteFile(temporary, data, 0o666)
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		os.Remove(temporary)
	}
	return err
}

// Delete removes a key's records from both databases, but for a newer release's.
func (d Dir) Delete(k Key) error {
	for _, kind := range kinds {
		path := d.path(kind, k)
		if _, err := d.read(path); err != nil {
			continue
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return errors.WithStack(err)
		}
	}
	return nil
}

// Records returns every record, in a fixed order, and how many files it could not read.
func (d Dir) Records() (records []Record, unread int, err error) {
	err = d.walk(func(path string) error {
		if r, err := d.read(path); err == nil {
			records = append(records, r)
		} else if filepath.Ext(path) == ".json" {
			unread++
		}
		return nil
	})
	slices.SortStableFunc(records, func(a, b Record) int {
		return cmp.Or(cmp.Compare(a.Key.Device.Model, b.Key.Device.Model),
			cmp.Compare(a.Key.Problem(), b.Key.Problem()))
	})
	return records, unread, err
}

// Clean removes both databases. It keeps a newer release's files, and any that findconv did not name.
func (d Dir) Clean() (removed, newer int, err error) {
	err = d.walk(func(path string) error {
		if _, err := d.read(path); errors.Is(err, ErrNewer) {
			newer++
			return nil
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		removed++
		os.Remove(filepath.Dir(path)) // fails until the folder is empty
		return nil
	})
	return removed, newer, err
}

func (d Dir) walk(visit func(path string) error) error {
	if d == "" {
		return ErrNoDir
	}
	for _, kind := range kinds {
		root := d.root(kind)
		err := fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return nil
			case err != nil || !ourFile.MatchString(name):
				return err
			}
			return visit(filepath.Join(root, name))
		})
		if err != nil {
			return errors.Wrap(err, root)
		}
	}
	return nil
}
